//! Conditions and other status fields.

use crate::prelude::*;

fn all(fixture: &mut Fixture, change: impl FnMut(&mut Node)) {
    fixture.nodes.values_mut().for_each(change);
}

#[test]
fn health_is_what_redpanda_says_and_not_what_pods_say() {
    let cases: [(Change, &str, &str); 9] = [
        (|fixture| fixture.crash("rp-1"), "True/QuorumAvailable", "True/MembersUnhealthy"),
        (
            |fixture| fixture.health.under_replicated_count = 1,
            "True/QuorumAvailable",
            "True/PartitionsUnderReplicated",
        ),
        (|fixture| fixture.health.is_healthy = false, "True/QuorumAvailable", "True/MembersUnhealthy"),
        (
            |fixture| fixture.health.leaderless_count = 1,
            "False/PartitionsUnavailable",
            "True/PartitionsUnavailable",
        ),
        (|fixture| fixture.leader = None, "False/QuorumLost", "True/QuorumLost"),
        // The survivor still names a leader, and counts the others as alive.
        (
            |fixture| ["rp-0", "rp-1"].into_iter().for_each(|name| fixture.node(name).is_up = false),
            "False/QuorumLost",
            "True/QuorumLost",
        ),
        (
            |fixture| all(fixture, |node| node.error = Some(Error::Timeout)),
            "Unknown/Unreachable",
            "Unknown/Unreachable",
        ),
        (
            |fixture| all(fixture, |node| node.error = Some(Error::Unauthorized)),
            "Unknown/CredentialsRejected",
            "Unknown/CredentialsRejected",
        ),
        (
            |fixture| fixture.node("rp-1").status = json!({"nodeID": 7}),
            "True/QuorumAvailable",
            "True/MembersUnhealthy",
        ),
    ];
    for (spoil, available, degraded) in cases {
        let mut fixture = Fixture::running(json!({}));
        spoil(&mut fixture);
        fixture.run();
        assert_eq!([fixture.condition("Available"), fixture.condition("Degraded")], [available, degraded]);
        assert!(fixture.condition("Ready").starts_with("False/"), "{degraded}");
    }
}

#[test]
fn another_cluster_uuid_stops_every_change_until_a_person_accepts_it() {
    let mut fixture = Fixture::running(json!({}));
    fixture.node("rp-2").uuid = "second";
    fixture.edit(json!({"replicas": 2, "version": "25.2.2"}));
    fixture.wait(30);
    fixture.says("Degraded", "True/ClusterUUIDChanged", "rp-2 reports second");
    all(&mut fixture, |node| node.uuid = "second");
    fixture.wait(30);
    fixture.says("Available", "False/ClusterUUIDChanged", "--subresource=status");
    assert_eq!((fixture.status().ready_brokers, fixture.slot()), (0, None));

    fixture.status().cluster_uuid = None;
    fixture.run();
    assert_eq!(fixture.status().cluster_uuid.as_deref(), Some("second"));
}

#[test]
fn the_lowest_release_is_reported_by_number() {
    let mut fixture = Fixture::running(json!({"replicas": 2}));
    fixture.node("rp-0").member.version = Some("v25.2.10 - ff".into());
    fixture.node("rp-1").member.version = Some("v25.2.9 - ff".into());
    fixture.run();
    assert_eq!(fixture.status().version.as_deref(), Some("25.2.9"));
}

#[test]
fn a_new_leader_changes_nothing_until_it_has_probed() {
    let mut fixture = Fixture::running(json!({}));
    fixture.probes.answers.clear();
    let plan = fixture.plan(Freshness::InitialSync);
    assert!(plan.steps.is_empty() && plan.status == *fixture.status());
}

#[test]
fn a_volume_with_no_room_for_writes_is_an_outage() {
    let mut fixture = Fixture::running(json!({"storage": {"size": "20Gi"}}));
    fixture.settings = Some(Default::default());
    for (free, used, available) in [(3 << 30, 89, "True/QuorumHealthy"), (1 << 30, 100, "False/NoSpace")] {
        fixture.node("rp-1").member.disk_space = vec![quorate_redpanda::DiskSpace { free, total: 20 << 30 }];
        fixture.run();
        assert_eq!(
            (fixture.status().brokers[1].disk_used_percent, &*fixture.condition("Available")),
            (Some(used), available)
        );
    }
    fixture.says("Ready", "False/NoSpace", "rp-1");
}

#[test]
fn the_scale_subresource_counts_and_selects_no_pool() {
    let mut fixture = Fixture::running(json!({"replicas": 1, "pools": [{"name": "a", "replicas": 2}]}));
    let status = fixture.status();
    assert_eq!((status.ready_replicas, status.ready_brokers), (1, 3));
    assert!(status.selector.as_ref().unwrap().ends_with("quorate.io/cluster=rp,!quorate.io/pool"));
}

#[test]
fn through_port_forwards_only_a_brokers_own_answer_shows_a_lost_quorum_while_kubelets_are_out_of_reach() {
    let (unknown, lost) = ("Unknown/Unreachable", "False/QuorumLost");
    let cases: [(Change, &[&str], &str); 5] = [
        (|_| {}, &["rp-0", "rp-1", "rp-2"], unknown),
        (|_| {}, &["rp-0", "rp-1"], unknown),
        (|fixture| fixture.leader = None, &["rp-0", "rp-1"], lost),
        (|fixture| all(fixture, |node| node.member.is_alive = Some(false)), &["rp-0", "rp-1"], lost),
        (|fixture| fixture.is_forwarded = false, &["rp-0", "rp-1", "rp-2"], lost),
    ];
    for (change, cut_off, expected) in cases {
        let mut fixture = Fixture::running(json!({}));
        fixture.is_forwarded = true;
        cut_off.iter().for_each(|name| fixture.node(name).is_up = false);
        change(&mut fixture);
        fixture.observe();
        for pod in fixture.objects.pods.iter_mut().map(std::sync::Arc::make_mut) {
            let last_report =
                serde_json::from_value(json!({"type": "ContainersReady", "status": "True"})).unwrap();
            pod.status.as_mut().unwrap().conditions.as_mut().unwrap().push(last_report);
        }
        let conditions = fixture.plan(quorate_lifecycle::Freshness::Recent).status.conditions;
        let available = conditions.iter().find(|it| it.type_ == "Available").unwrap();
        assert_eq!(format!("{}/{}", available.status, available.reason), expected, "{cut_off:?}");
    }
}
