use quorate_migrate::{facts::redpanda::Current, plan::redpanda::rollback};
use quorate_redpanda::NodeId;

use super::*;

fn migrated() -> (Plan, Current) {
    let fixture = Fixture::new();
    let plan = fixture.accepted();
    let current = Current {
        has_statefulset: false,
        cluster: typed(&plan.manifests[0]),
        brokers: PODS.map(|pod| typed(&created(&plan, &format!("Broker {pod}")))).into(),
        pods: fixture.observed().workload.objects.pods,
        members: Ok(vec![NodeId(0), NodeId(1)]),
        missing: Vec::new(),
    };
    (plan, current)
}

#[test]
fn brokers_are_paused_before_deletion_and_services_are_restored_before_pods() {
    let (plan, current) = migrated();
    let steps = rollback(&plan, &current).unwrap().steps;
    let order = [
        "Pause Broker rp-1",
        "Delete BrokerCluster",
        "Delete Broker rp-0",
        "Restore Service lb-rp-1",
        "Restore Pod rp-0",
        "Recreate StatefulSet",
    ];
    assert!(order.map(|words| position(&steps, words)).is_sorted());
    let patch = &json!(steps[position(&steps, "Pause Broker rp-1")])["patch"];
    assert_eq!(patch["metadata"]["annotations"]["quorate.io/broker-deletion-policy"], "orphan");
    assert!(steps.iter().all(|step| step.title != "Delete PodDisruptionBudget rp"));
}

#[test]
fn a_rollback_is_refused_after_the_cluster_has_changed() {
    let changes: [(&str, Change<Current>); 8] = [
        ("MembershipChanged", |it| it.members = Ok(vec![NodeId(0), NodeId(2)])),
        ("MembershipChanged", |it| it.cluster.as_mut().unwrap().spec.replicas = 3),
        ("MembershipChanged", |it| it.brokers[1].spec.decommission = true),
        ("MidRollout", |it| it.brokers[1].status = typed(&json!({"needsGrant": "Outdated"}))),
        ("PodsReplaced", |it| it.pods[1].metadata.labels = None),
        ("PodsReplaced", |it| it.pods.truncate(1)),
        ("SourceGone", |it| it.missing.push(Ref::new("v1", "ConfigMap", "rp"))),
        ("Unhealthy", |it| it.members = Err("timed out".into())),
    ];
    for (reason, change) in changes {
        let (plan, mut current) = migrated();
        change(&mut current);
        let refusals = rollback(&plan, &current).unwrap().refusals;
        assert_eq!(refusals.iter().map(|it| it.reason.to_string()).collect::<Vec<_>>(), [reason]);
    }
}

#[test]
fn a_down_broker_does_not_block_a_rollback_while_the_statefulset_exists() {
    let (plan, current) = migrated();
    let current =
        Current { has_statefulset: true, pods: Vec::new(), members: Err("timed out".into()), ..current };
    assert_eq!(rollback(&plan, &current).unwrap().refusals, []);
}
