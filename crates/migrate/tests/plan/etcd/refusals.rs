use quorate_etcd::Alarm;
use quorate_migrate::facts::operator_state;

use super::*;

#[test]
fn an_unhealthy_source_is_refused() {
    let unready =
        Fixture::new().with(|fixture| fixture.pods[1]["status"]["conditions"][0]["status"] = "False".into());
    unready.refused("Unhealthy", "db-1 is not ready");
    let silent =
        Fixture::new().with(|fixture| fixture.probes[2] = Err(ProbeError::Other("no leader".into())));
    silent.refused("Unhealthy", "db-2 cannot serve reads: no leader");
    Fixture::new().each_probe(|it| it.status.alarms.push(Alarm::NoSpace)).refused("Unhealthy", "NoSpace");
    Fixture::new()
        .with(|fixture| drop(fixture.services.remove(0)))
        .refused("Unhealthy", "No headless Service hl");
}

#[test]
fn a_source_in_mid_rollout_is_refused() {
    let old = Fixture::new()
        .with(|fixture| fixture.pods[0]["metadata"]["labels"]["controller-revision-hash"] = "z".into());
    old.refused("MidRollout", "db-0 does not have");
    Fixture::new()
        .with(|fixture| fixture.set["metadata"]["generation"] = 2.into())
        .refused("MidRollout", "not rolled out yet");
    Fixture::new().with(|fixture| fixture.set["spec"]["replicas"] = 5.into()).refused("MidRollout", "3 of 5");
    let mixed = Fixture::new()
        .with(|fixture| fixture.probes[0].as_mut().unwrap().status.version = "3.6.4".parse().ok());
    mixed.refused("MidRollout", "different etcd versions");
}

#[test]
fn a_learner_is_refused_whether_or_not_it_has_a_pod() {
    let learning = Fixture::new().each_probe(|it| it.members[2].learner = true);
    learning.refused("Learner", "Promote it");
    learning
        .with(|fixture| fixture.probes[2] = Err(ProbeError::Other("not for learners".into())))
        .refused("Learner", "Promote it");
}

#[test]
fn members_must_match_the_pods() {
    let extra =
        Fixture::new().each_probe(|it| it.members.push(Peer { id: MemberId(0xff), ..it.members[0].clone() }));
    extra.refused("MembersMismatch", "none of the Pods: ff");
    let apart =
        Fixture::new().with(|fixture| fixture.probes[1].as_mut().unwrap().status.cluster = ClusterId(9));
    apart.refused("MembersMismatch", "one etcd cluster");
    for url in
        ["http://10.1.2.3:2380", "http://db-0:2380", "http://db-0.hl.other.svc:2380", "http://db-0.hl:7001"]
    {
        Fixture::new().each_probe(|it| it.members[0].urls = vec![url.into()]).refused("MembersMismatch", url);
    }
    for url in ["http://db-0.hl:2380", "http://db-0.hl.ns:2380", "http://db-0.hl.ns.svc.corp.example.:2380"] {
        Fixture::new().each_probe(|it| it.members[0].urls = vec![url.into()]).accepted();
    }
}

#[test]
fn each_member_needs_a_claim_of_its_own() {
    let in_memory =
        Fixture::new().each_pod(|pod| pod["spec"]["volumes"] = json!([{"name": "data", "emptyDir": {}}]));
    in_memory.refused("NoPersistentVolume", "bootstrap.restore");
    Fixture::new()
        .set_field("args", json!(["--data-dir=/database"]))
        .refused("NoPersistentVolume", "/database");
    let shared = Fixture::new()
        .each_pod(|pod| pod["spec"]["volumes"][0]["persistentVolumeClaim"]["claimName"] = "data-db-0".into());
    shared.refused("NoPersistentVolume", "share a claim");
}

#[test]
fn claims_that_would_be_deleted_are_refused() {
    let policy = Fixture::new().with(|fixture| {
        fixture.set["spec"]["persistentVolumeClaimRetentionPolicy"] = json!({"whenDeleted": "Delete"})
    });
    policy.refused("ClaimsWouldBeDeleted", "kubectl patch statefulset db");
    let owner = json!([{"apiVersion": "v1", "kind": "Pod", "name": "db-1", "uid": "pod-1"}]);
    Fixture::new()
        .with(|fixture| fixture.claims[1]["metadata"]["ownerReferences"] = owner)
        .refused("ClaimsWouldBeDeleted", "Retain");
    let deleted = Fixture::new()
        .with(|fixture| fixture.claims[1]["metadata"]["deletionTimestamp"] = "2030-01-01T00:00:00Z".into());
    deleted.refused("ClaimsWouldBeDeleted", "data-db-1 has been deleted");
}

#[test]
fn a_hook_that_removes_the_member_is_refused_with_a_safe_remedy() {
    let hook = |fixture: Fixture, command: Value| {
        fixture.set_field("lifecycle", json!({"preStop": {"exec": {"command": command}}}))
    };
    let bitnami = hook(Fixture::new(), json!(["/opt/bitnami/scripts/etcd/prestop.sh"]));
    bitnami.refused("PreStopRemovesMember", "removeMemberOnContainerTermination=false");
    bitnami.refused("PreStopRemovesMember", "one at a time");
    hook(Fixture::new(), json!(["sh", "-c", "etcdctl member  remove $ID"]))
        .refused("PreStopRemovesMember", "OnDelete");
    let script = Fixture::new().mount("ConfigMap", "scripts", &[("bye", "etcdctl member remove $ID")]);
    hook(script, json!(["sh", "/scripts/bye"])).refused("PreStopRemovesMember", "OnDelete");
    hook(Fixture::new(), json!(["sleep", "5"])).accepted();
}

#[test]
fn an_operator_has_stopped_only_if_it_is_found_with_no_pods() {
    let state_of = |spec: u8, status: Value| {
        let spec = json!({"replicas": spec, "selector": {}, "template": {}});
        operator_state(&[typed(
            &json!({"metadata": {"name": "op", "namespace": "sys"}, "spec": spec, "status": status}),
        )])
        .unwrap()
    };
    assert_eq!((operator_state(&[]), state_of(0, json!({}))), (None, Operator::Stopped));
    let missing =
        Operator::NotFound { owner: Ref::new("a/v1", "EtcdCluster", "db"), why: "forbidden".into() };
    for (operator, reason, words) in [
        (state_of(1, json!({})), "OperatorRunning", "kubectl -n sys scale deployment/op --replicas=0"),
        (state_of(0, json!({"replicas": 1})), "OperatorRunning", "sys/op"),
        (missing, "OperatorNotFound", "--skip-controller-check"),
    ] {
        let fixture = Fixture::new().with(|fixture| fixture.operator = operator);
        fixture.refused(reason, words);
        fixture.with(|fixture| fixture.options.skip_controller_check = true).accepted();
    }
}

#[test]
fn unsupported_settings_are_refused() {
    Fixture::new().flags("--wal-dir=/data/wal").refused("Unsupported", "--wal-dir");
    Fixture::new().variable("ETCD_FORCE_NEW_CLUSTER", "true").refused("Unsupported", "--force-new-cluster");
    Fixture::new().flags("--listen-client-urls=http://0.0.0.0:4001").refused("Unsupported", "port 2379");
    Fixture::new().flags("--config-file=/etc/etcd.yaml").refused("SettingsUnknown", "/etc/etcd.yaml");
    Fixture::new()
        .each_probe(|it| it.status.version = "3.3.27".parse().ok())
        .refused("Unsupported", "3.4 to 3.7");
    let small = Fixture::new()
        .with(|fixture| fixture.claims[0]["spec"]["resources"]["requests"]["storage"] = "100Mi".into());
    small.refused("Unsupported", "128Mi");
    let locked =
        Fixture::new().with(|fixture| fixture.probes.fill(Err(ProbeError::AuthFailed("no password".into()))));
    locked.refused("CredentialsNeeded", "--credentials-secret");
}

#[test]
fn existing_objects_with_needed_names_are_refused() {
    for object in [
        Ref::new("quorate.io/v1alpha1", "EtcdCluster", "db"),
        Ref::new("quorate.io/v1alpha1", "EtcdMember", "db-1"),
        Ref::new("policy/v1", "PodDisruptionBudget", "db"),
        Ref::new("v1", "Secret", "db-quorate-root"),
    ] {
        Fixture::new()
            .with(|fixture| fixture.existing = Some(vec![object.clone()]))
            .refused("NameConflict", &object.to_string());
    }
    let taken =
        Fixture::new().with(|fixture| fixture.existing = Some(vec![Ref::new("v1", "Service", "db-client")]));
    taken.accepted();
    taken.with(|fixture| drop(fixture.services.pop())).refused("NameConflict", "db-client");
    Fixture::new().with(|fixture| fixture.existing = None).refused("NotInstalled", "Install Quorate");
}
