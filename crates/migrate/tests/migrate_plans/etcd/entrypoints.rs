//! Which Pods are rolled straight after their adoption.

use super::*;

/// Requires that `plan` says these words first, and returns whether the Pods are left out of date.
#[track_caller]
fn is_rolled(rig: &Rig, words: &str) -> bool {
    let plan = rig.accepted();
    assert!(plan.notes[0].contains(words), "{}", plan.notes[0]);
    let member: quorate_core::EtcdMember = typed(&rig.created("EtcdMember")[0]);
    for pod in ["db-0", "db-1", "db-2"] {
        let patch = json!(plan.steps[position(&plan.steps, &format!("Mark Pod {pod}"))])["patch"].take();
        let is_current =
            patch["metadata"]["annotations"]["quorate.io/revision"] == member.spec.template.revision();
        assert_eq!(is_current, !plan.restarts_pods);
    }
    plan.restarts_pods
}

fn bitnami() -> Rig {
    let rig = Rig::new().setting("command", Value::Null).variable("ETCD_ON_K8S", "yes");
    rig.setting("image", "docker.io/bitnami/etcd:3.5.9".into())
        .each_answer(|it| it.status.version = "3.5.9".parse().ok())
}

#[test]
fn bitnamis_pods_are_rolled_if_their_script_can_delete_the_data() {
    let older = || bitnami().variable("ETCD_INITIAL_CLUSTER_STATE", "new");
    assert!(!is_rolled(&older().variable("ETCD_DISASTER_RECOVERY", "no"), "No Pod restarts"));
    assert!(is_rolled(&older().variable("ETCD_DISASTER_RECOVERY", "yes"), "disaster recovery"));
    assert!(is_rolled(&bitnami(), "on trial"));
    assert!(is_rolled(&older().each_answer(|it| it.status.version = "3.5.21".parse().ok()), "on trial"));
    assert!(!is_rolled(&bitnami().setting("command", json!(["etcd"])), "No Pod restarts"));
}

#[test]
fn other_pods_are_rolled_if_a_script_of_theirs_can() {
    let running = |script: &str| {
        Rig::new().setting("command", json!(["sh", "-c", format!("{script}\nexec etcd --data-dir=/data/db")]))
    };
    assert!(!is_rolled(&Rig::new(), "No Pod restarts"));
    assert!(!is_rolled(&running("# rm -rf /data\nrm -rf /data/lost+found; rm /tmp/x"), "No Pod restarts"));
    assert!(is_rolled(&running("check || rm -rf /data/db"), "`rm -r`"));
    let mounted = running("/scripts/start").mounting(
        "ConfigMap",
        "scripts",
        &[("start", "etcdutl snapshot restore x")],
    );
    assert!(is_rolled(&mounted, "`snapshot restore`"));
    let init = json!([{"name": "clean", "command": ["/bin/rm", "-fr", "/data/db"]}]);
    assert!(is_rolled(
        &Rig::new().each_pod(|pod| pod["spec"]["initContainers"] = init.clone()),
        "container clean"
    ));
}
