//! Which Pods are rolled right after they are adopted.

use super::*;

/// Requires `words` in the plan's first note, and returns whether the Pods are adopted as outdated.
#[track_caller]
fn is_rolled(fixture: &Fixture, words: &str) -> bool {
    let plan = fixture.accepted();
    assert!(plan.notes[0].contains(words), "{}", plan.notes[0]);
    let member: quorate_core::EtcdMember = typed(&fixture.created("EtcdMember")[0]);
    for pod in ["db-0", "db-1", "db-2"] {
        let patch = json!(plan.steps[position(&plan.steps, &format!("Mark Pod {pod}"))])["patch"].take();
        let is_current =
            patch["metadata"]["annotations"]["quorate.io/revision"] == member.spec.template.revision();
        assert_eq!(is_current, !plan.restarts_pods);
    }
    plan.restarts_pods
}

fn bitnami() -> Fixture {
    let fixture = Fixture::new().set_field("command", Value::Null).variable("ETCD_ON_K8S", "yes");
    fixture
        .set_field("image", "docker.io/bitnami/etcd:3.5.9".into())
        .each_probe(|it| it.status.version = "3.5.9".parse().ok())
}

#[test]
fn bitnamis_pods_are_rolled_if_their_script_can_delete_the_data() {
    let older = || bitnami().variable("ETCD_INITIAL_CLUSTER_STATE", "new");
    assert!(!is_rolled(&older().variable("ETCD_DISASTER_RECOVERY", "no"), "No Pod restarts"));
    assert!(is_rolled(&older().variable("ETCD_DISASTER_RECOVERY", "yes"), "disaster recovery"));
    assert!(is_rolled(&bitnami(), "trial start"));
    assert!(is_rolled(&older().each_probe(|it| it.status.version = "3.5.21".parse().ok()), "trial start"));
    assert!(!is_rolled(&bitnami().set_field("command", json!(["etcd"])), "No Pod restarts"));
}

#[test]
fn other_pods_are_rolled_if_a_script_can_delete_the_data() {
    let running = |script: &str| {
        Fixture::new()
            .set_field("command", json!(["sh", "-c", format!("{script}\nexec etcd --data-dir=/data/db")]))
    };
    assert!(!is_rolled(&Fixture::new(), "No Pod restarts"));
    assert!(!is_rolled(&running("# rm -rf /data\nrm -rf /data/lost+found; rm /tmp/x"), "No Pod restarts"));
    assert!(is_rolled(&running("check || rm -rf /data/db"), "`rm -r`"));
    let mounted =
        running("/scripts/start").mount("ConfigMap", "scripts", &[("start", "etcdutl snapshot restore x")]);
    assert!(is_rolled(&mounted, "`snapshot restore`"));
    let init = json!([{"name": "clean", "command": ["/bin/rm", "-fr", "/data/db"]}]);
    assert!(is_rolled(
        &Fixture::new().each_pod(|pod| pod["spec"]["initContainers"] = init.clone()),
        "container clean"
    ));
}
