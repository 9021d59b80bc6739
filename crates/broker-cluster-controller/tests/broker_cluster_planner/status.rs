//! What is reported.

use crate::prelude::*;

fn all(rig: &mut Rig, change: impl FnMut(&mut Node)) {
    rig.nodes.values_mut().for_each(change);
}

#[test]
fn health_is_what_redpanda_says_and_not_what_pods_say() {
    let cases: [(Change, &str, &str); 9] = [
        (|rig| rig.crash("rp-1"), "True/QuorumAvailable", "True/MembersUnhealthy"),
        (
            |rig| rig.health.under_replicated_count = 1,
            "True/QuorumAvailable",
            "True/PartitionsUnderReplicated",
        ),
        (|rig| rig.health.is_healthy = false, "True/QuorumAvailable", "True/MembersUnhealthy"),
        (|rig| rig.health.leaderless_count = 1, "False/PartitionsUnavailable", "True/PartitionsUnavailable"),
        (|rig| rig.leader = None, "False/QuorumLost", "True/QuorumLost"),
        // The survivor still names a leader, and counts the others as alive.
        (
            |rig| ["rp-0", "rp-1"].into_iter().for_each(|name| rig.node(name).is_up = false),
            "False/QuorumLost",
            "True/QuorumLost",
        ),
        (
            |rig| all(rig, |node| node.error = Some(Error::Timeout)),
            "Unknown/Unreachable",
            "Unknown/Unreachable",
        ),
        (
            |rig| all(rig, |node| node.error = Some(Error::Unauthorized)),
            "Unknown/CredentialsRejected",
            "Unknown/CredentialsRejected",
        ),
        (
            |rig| rig.node("rp-1").status = json!({"nodeID": 7}),
            "True/QuorumAvailable",
            "True/MembersUnhealthy",
        ),
    ];
    for (spoil, available, degraded) in cases {
        let mut rig = Rig::running(json!({}));
        spoil(&mut rig);
        rig.run();
        assert_eq!([rig.condition("Available"), rig.condition("Degraded")], [available, degraded]);
        assert!(rig.condition("Ready").starts_with("False/"), "{degraded}");
    }
}

#[test]
fn another_cluster_uuid_stops_every_change_until_a_person_accepts_it() {
    let mut rig = Rig::running(json!({}));
    rig.node("rp-2").uuid = "second";
    rig.edit(json!({"replicas": 2, "version": "25.2.2"}));
    rig.wait(30);
    rig.says("Degraded", "True/ClusterUUIDChanged", "rp-2 reports second");
    all(&mut rig, |node| node.uuid = "second");
    rig.wait(30);
    rig.says("Available", "False/ClusterUUIDChanged", "--subresource=status");
    assert_eq!((rig.status().ready_brokers, rig.slot()), (0, None));

    rig.status().cluster_uuid = None;
    rig.run();
    assert_eq!(rig.status().cluster_uuid.as_deref(), Some("second"));
}

#[test]
fn the_lowest_release_is_reported_by_number() {
    let mut rig = Rig::running(json!({"replicas": 2}));
    rig.node("rp-0").member.version = Some("v25.2.10 - ff".into());
    rig.node("rp-1").member.version = Some("v25.2.9 - ff".into());
    rig.run();
    assert_eq!(rig.status().version.as_deref(), Some("25.2.9"));
}

#[test]
fn a_new_leader_changes_nothing_until_it_has_asked() {
    let mut rig = Rig::running(json!({}));
    rig.survey.answers.clear();
    let plan = rig.plan(Freshness::Warming);
    assert!(plan.steps.is_empty() && plan.status == *rig.status());
}
