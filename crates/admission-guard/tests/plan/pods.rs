use k8s_openapi::api::core::v1::Pod;
use quorate_admission_guard::rules::{
    cluster::Cluster, pods::decide, refusal::Cause, reservation::Reservation,
};
use quorate_core::{EtcdCluster, EtcdMember, EtcdMemberSpec, broker::BrokerSpec};
use serde_json::{Value, json};

use crate::{
    assert_refused, at, decode,
    fixture::{Fixture, condition, pod},
};

#[test]
fn deleting_one_of_three_healthy_members_reserves_the_slot() {
    for fixture in [Fixture::etcd(3), Fixture::redpanda(3)] {
        assert_eq!(
            fixture.decide(1),
            Ok(Some(Reservation { name: "db-1".into(), uid: "uid-1".into(), expires: at(20) }))
        );
    }
}

#[test]
fn no_member_of_one_or_two_can_be_deleted() {
    for fixture in [Fixture::etcd(1), Fixture::etcd(2), Fixture::redpanda(1), Fixture::redpanda(2)] {
        assert_refused(fixture.decide(0), Cause::Quorum, "scale it up first");
    }
}

#[test]
fn another_member_is_down_if_status_or_its_pod_says_so() {
    let faults: [(fn(&mut Fixture), _); 6] = [
        (|fixture| fixture.report(2)["serving"] = json!(false), "db-2 is not serving"),
        (|fixture| fixture.unready(2), "db-2 is not ready"),
        (|fixture| drop(fixture.pods.pop()), "db-2 has no Pod"),
        (|fixture| fixture.pods[2]["metadata"]["deletionTimestamp"] = json!(at(5)), "db-2 is terminating"),
        (|fixture| fixture.pods[2]["status"] = json!({"phase": "Pending"}), "db-2 is not up yet"),
        (
            |fixture| fixture.pods[2]["metadata"]["labels"]["app.kubernetes.io/name"] = json!("redpanda"),
            "db-2 has no Pod",
        ),
    ];
    for (inject, words) in faults {
        let mut fixture = Fixture::etcd(3);
        inject(&mut fixture);
        assert_refused(fixture.decide(0), Cause::Quorum, &format!("1 of 3 up and 2 needed: {words}"));
    }
}

#[test]
fn a_pod_is_already_down_only_if_it_has_stopped_or_status_and_readiness_agree() {
    let mut fixture = Fixture::etcd(2);
    fixture.unready(0);
    assert_refused(fixture.decide(0), Cause::Quorum, "");
    fixture.report(0)["serving"] = json!(false);
    assert_eq!(fixture.decide(0), Ok(None));
    // It has just come back, or the controller cannot reach it.
    fixture.pods[0] = pod("etcd", 0);
    assert_refused(fixture.decide(0), Cause::Quorum, "");

    // No controller is there to say that it has crashed.
    fixture.unready(1);
    fixture.pods[1]["status"]["containerStatuses"][0]["state"] = json!({"waiting": {}});
    assert_eq!(fixture.decide(1), Ok(None));
}

#[test]
fn a_terminating_released_or_non_voting_pod_needs_no_slot() {
    let exemptions: [fn(&mut Fixture); 6] = [
        |fixture| fixture.pods[0]["metadata"]["deletionTimestamp"] = json!(at(5)),
        |fixture| fixture.pods[0]["metadata"]["annotations"] = json!({"quorate.io/allow-deletion": "true"}),
        |fixture| fixture.pods[0]["status"]["phase"] = json!("Failed"),
        |fixture| fixture.pods[0]["metadata"]["labels"]["app.kubernetes.io/name"] = json!("nginx"),
        |fixture| fixture.cluster["metadata"]["deletionTimestamp"] = json!(at(0)),
        |fixture| {
            fixture.report(0)["voter"] = json!(false);
            fixture.pods[0]["metadata"]["labels"]["quorate.io/voter"] = json!("false");
        },
    ];
    for exempt in exemptions {
        let mut fixture = Fixture::etcd(2);
        exempt(&mut fixture);
        assert_eq!(fixture.decide(0), Ok(None));
    }
}

#[test]
fn five_etcd_members_can_spare_one_beside_a_failure_but_not_beside_a_restart() {
    let mut fixture = Fixture::etcd(5);
    fixture.unready(4);
    assert!(fixture.reserves(0));
    fixture.pods[4]["metadata"]["creationTimestamp"] = json!(at(-3));
    assert_refused(fixture.decide(0), Cause::Overlap, "db-4 is not up yet");
    fixture.pods.pop();
    assert_refused(fixture.decide(0), Cause::Overlap, "db-4 has no Pod");
}

#[test]
fn the_controllers_disruption_blocks_every_other_member() {
    let (mut etcd, mut redpanda) = (Fixture::etcd(5), Fixture::redpanda(5));
    etcd.cluster["status"]["disruption"] = json!({"member": "db-1", "kind": "Restart"});
    redpanda.cluster["status"]["disruption"] = json!({"broker": "db-1", "kind": "Restart", "since": at(0)});
    for fixture in [etcd, redpanda] {
        assert_refused(fixture.decide(0), Cause::Overlap, "a disruption of db-1");
        assert!(fixture.reserves(1));
    }
}

#[test]
fn with_no_status_the_pods_and_the_spec_decide() {
    for mut fixture in [Fixture::etcd(3), Fixture::redpanda(3)] {
        fixture.cluster["status"] = Value::Null;
        assert!(fixture.reserves(0));
        fixture.cluster["spec"]["replicas"] = json!(4);
        assert_refused(fixture.decide(0), Cause::Quorum, "only 3 of its 4 Pods exist");
    }
}

#[test]
fn a_voter_that_status_has_yet_to_list_counts_but_one_that_has_left_does_not() {
    let mut fixture = Fixture::etcd(3);
    fixture.pods.push(pod("etcd", 3));
    assert_refused(fixture.decide(0), Cause::Quorum, "2 of 4 up");
    fixture.pods[3]["metadata"]["deletionTimestamp"] = json!(at(-300));
    assert!(fixture.reserves(0));
}

#[test]
fn unknown_members_block_every_deletion() {
    let mut fixture = Fixture::etcd(3);
    fixture.cluster["status"]["conditions"] =
        condition("Degraded", "True", "UnknownMember", "etcd lists abc");
    assert_refused(fixture.decide(0), Cause::Overlap, "etcd lists abc");
}

#[test]
fn a_reservation_blocks_others_until_it_ends_or_its_pod_is_back() {
    let mut fixture = Fixture::etcd(3);
    fixture.reserve(1, 12);
    assert_refused(fixture.decide(0), Cause::Reserved, "db-1 has just been admitted");
    fixture.pods[1]["metadata"]["uid"] = json!("successor");
    assert!(fixture.reserves(0) && fixture.reserves(1));

    let mut fixture = Fixture::etcd(3);
    fixture.reserve(1, 0);
    assert!(fixture.reserves(0));
}

#[test]
fn a_deletion_that_is_refused_elsewhere_cannot_keep_the_slot_by_trying_again() {
    let mut fixture = Fixture::etcd(3);
    fixture.reserve(0, 10);
    assert_eq!(fixture.decide(0), Ok(None));
    for left in [9, 0, -1] {
        fixture.reserve(0, left);
        assert_refused(fixture.decide(0), Cause::Reserved, &format!("Try again in {} s", left + 3));
    }
    fixture.reserve(0, -2);
    assert!(fixture.reserves(0));
}

#[test]
fn brokers_never_spare_a_second_and_are_given_time_to_show_their_health() {
    let mut fixture = Fixture::redpanda(5);
    fixture.pods[4]["status"]["conditions"][0]["lastTransitionTime"] = json!(at(-14));
    assert_refused(fixture.decide(0), Cause::Overlap, "db-4 has only just come back");
    fixture.pods[4] = pod("redpanda", 4);
    fixture.report(4)["since"] = json!(at(-14));
    assert_refused(fixture.decide(0), Cause::Overlap, "db-4 has only just come back");
    fixture.unready(4);
    assert_refused(fixture.decide(0), Cause::Overlap, "db-4 is not ready");
}

#[test]
fn a_degraded_cluster_gives_up_only_the_broker_that_does_not_serve() {
    let mut fixture = Fixture::redpanda(3);
    fixture.cluster["status"]["conditions"] =
        condition("Degraded", "True", "Any", "4 partitions are under-replicated.");
    assert_refused(fixture.decide(0), Cause::Overlap, "under-replicated");
    fixture.report(0)["serving"] = json!(false);
    assert!(fixture.reserves(0));
}

#[test]
fn what_a_person_starts_on_a_broker_is_a_disruption_with_or_without_a_cluster_object() {
    for has_cluster in [true, false] {
        let mut fixture = Fixture::redpanda(3);
        if !has_cluster {
            fixture.cluster = Value::Null;
        }
        let checksum = decode::<BrokerSpec>(&fixture.brokers[1]["spec"]).checksum();
        let grant =
            |seconds| json!({"quorate.io/roll-grant": format!("{checksum}/{}", at(seconds).as_second())});
        fixture.brokers[1]["metadata"]["annotations"] = grant(60);
        assert_refused(fixture.decide(0), Cause::Overlap, "a disruption of db-1");
        fixture.brokers[1]["metadata"]["annotations"] = grant(-1);
        assert!(fixture.reserves(0));
        fixture.brokers[2]["status"]["maintenanceNodeID"] = json!(2);
        assert_refused(fixture.decide(0), Cause::Overlap, "a disruption of db-2");
        fixture.brokers[1]["status"]["phase"] = json!("Decommissioning");
        assert_refused(fixture.decide(0), Cause::Overlap, "a disruption of db-1");
    }
}

#[test]
fn brokers_with_no_cluster_object_are_guarded_unless_they_had_one() {
    let mut fixture = Fixture::redpanda(3);
    fixture.cluster = Value::Null;
    fixture.brokers[2]["status"]["conditions"][0]["status"] = json!("False");
    assert_refused(fixture.decide(0), Cause::Quorum, "db-2 is not serving");
    for broker in &mut fixture.brokers {
        broker["metadata"]["ownerReferences"] = json!([{"kind": "BrokerCluster", "name": "db"}]);
    }
    assert_eq!(fixture.decide(0), Ok(None));
}

#[test]
fn orphaned_members_are_guarded_but_not_those_whose_cluster_is_being_collected() {
    let mut voter = EtcdMember::new("db", EtcdMemberSpec::default());
    let learner = voter.clone();
    voter.spec.voter = true;
    let pods: Vec<Pod> = Fixture::etcd(3).pods.iter().map(decode).collect();
    let cluster = Cluster::standalone(&[&voter, &voter, &voter, &learner], None, at(0)).unwrap();
    let reservation = decide::<EtcdCluster>(&pods[0], &cluster, &pods, at(0)).unwrap();
    assert_refused(
        decide::<EtcdCluster>(&pods[0], &cluster, &pods[..2], at(0)),
        Cause::Quorum,
        "only 2 of its 3 Pods exist",
    );
    let held = Cluster::standalone(&[&voter; 3], reservation, at(0)).unwrap();
    assert_refused(decide::<EtcdCluster>(&pods[1], &held, &pods, at(0)), Cause::Reserved, "db-0");

    voter.metadata.owner_references =
        decode(&json!([{"apiVersion": "quorate.io/v1alpha1", "kind": "EtcdCluster", "name": "db"}]));
    assert!(Cluster::standalone(&[&voter; 3], None, at(0)).is_none());
}
