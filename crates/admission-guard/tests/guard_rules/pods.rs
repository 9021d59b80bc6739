use k8s_openapi::api::core::v1::Pod;
use quorate_admission_guard::rules::{Cause, cluster::Cluster, pods::judge, slot::Hold};
use quorate_core::{EtcdMember, EtcdMemberSpec, broker::BrokerSpec};
use serde_json::{Value, json};

use crate::{
    assert_refused, at, decode,
    stage::{Stage, condition, pod},
};

#[test]
fn one_of_a_healthy_three_goes_and_takes_the_slot() {
    for stage in [Stage::etcd(3), Stage::redpanda(3)] {
        assert_eq!(
            stage.judge(1),
            Ok(Some(Hold { name: "db-1".into(), uid: "uid-1".into(), expires: at(20) }))
        );
    }
}

#[test]
fn one_or_two_can_spare_none() {
    for stage in [Stage::etcd(1), Stage::etcd(2), Stage::redpanda(1), Stage::redpanda(2)] {
        assert_refused(stage.judge(0), Cause::Quorum, "scale it up first");
    }
}

#[test]
fn either_witness_can_count_another_member_out() {
    let spoilers: [(fn(&mut Stage), _); 6] = [
        (|stage| stage.report(2)["serving"] = json!(false), "db-2 is not serving"),
        (|stage| stage.unready(2), "db-2 is not ready"),
        (|stage| drop(stage.pods.pop()), "db-2 has no Pod"),
        (|stage| stage.pods[2]["metadata"]["deletionTimestamp"] = json!(at(5)), "db-2 is terminating"),
        (|stage| stage.pods[2]["status"] = json!({"phase": "Pending"}), "db-2 is not up yet"),
        (
            |stage| stage.pods[2]["metadata"]["labels"]["app.kubernetes.io/name"] = json!("redpanda"),
            "db-2 has no Pod",
        ),
    ];
    for (spoil, words) in spoilers {
        let mut stage = Stage::etcd(3);
        spoil(&mut stage);
        assert_refused(stage.judge(0), Cause::Quorum, &format!("1 of 3 up and 2 needed: {words}"));
    }
}

#[test]
fn a_pod_is_already_down_only_if_it_has_stopped_or_both_witnesses_say_so() {
    let mut stage = Stage::etcd(2);
    stage.unready(0);
    assert_refused(stage.judge(0), Cause::Quorum, "");
    stage.report(0)["serving"] = json!(false);
    assert_eq!(stage.judge(0), Ok(None));
    // It has just come back, or the controller cannot reach it.
    stage.pods[0] = pod("etcd", 0);
    assert_refused(stage.judge(0), Cause::Quorum, "");

    // No controller is there to say that it has crashed.
    stage.unready(1);
    stage.pods[1]["status"]["containerStatuses"][0]["state"] = json!({"waiting": {}});
    assert_eq!(stage.judge(1), Ok(None));
}

#[test]
fn what_is_going_anyway_or_is_no_voter_needs_no_slot() {
    let exemptions: [fn(&mut Stage); 6] = [
        |stage| stage.pods[0]["metadata"]["deletionTimestamp"] = json!(at(5)),
        |stage| stage.pods[0]["metadata"]["annotations"] = json!({"quorate.io/allow-deletion": "true"}),
        |stage| stage.pods[0]["status"]["phase"] = json!("Failed"),
        |stage| stage.pods[0]["metadata"]["labels"]["app.kubernetes.io/name"] = json!("nginx"),
        |stage| stage.cluster["metadata"]["deletionTimestamp"] = json!(at(0)),
        |stage| {
            stage.report(0)["voter"] = json!(false);
            stage.pods[0]["metadata"]["labels"]["quorate.io/voter"] = json!("false");
        },
    ];
    for exempt in exemptions {
        let mut stage = Stage::etcd(2);
        exempt(&mut stage);
        assert_eq!(stage.judge(0), Ok(None));
    }
}

#[test]
fn five_etcd_members_can_spare_one_beside_a_failure_but_not_beside_a_restart() {
    let mut stage = Stage::etcd(5);
    stage.unready(4);
    assert!(stage.reserves(0));
    stage.pods[4]["metadata"]["creationTimestamp"] = json!(at(-3));
    assert_refused(stage.judge(0), Cause::Overlap, "db-4 is not up yet");
    stage.pods.pop();
    assert_refused(stage.judge(0), Cause::Overlap, "db-4 has no Pod");
}

#[test]
fn the_controllers_disruption_bars_every_other_member() {
    let (mut etcd, mut redpanda) = (Stage::etcd(5), Stage::redpanda(5));
    etcd.cluster["status"]["disruption"] = json!({"member": "db-1", "kind": "Restart"});
    redpanda.cluster["status"]["disruption"] = json!({"broker": "db-1", "kind": "Restart", "since": at(0)});
    for stage in [etcd, redpanda] {
        assert_refused(stage.judge(0), Cause::Overlap, "a disruption of db-1");
        assert!(stage.reserves(1));
    }
}

#[test]
fn with_no_status_the_pods_and_the_spec_decide() {
    for mut stage in [Stage::etcd(3), Stage::redpanda(3)] {
        stage.cluster["status"] = Value::Null;
        assert!(stage.reserves(0));
        stage.cluster["spec"]["replicas"] = json!(4);
        assert_refused(stage.judge(0), Cause::Quorum, "only 3 of its 4 Pods exist");
    }
}

#[test]
fn a_voter_that_status_has_yet_to_list_counts_but_one_that_has_left_does_not() {
    let mut stage = Stage::etcd(3);
    stage.pods.push(pod("etcd", 3));
    assert_refused(stage.judge(0), Cause::Quorum, "2 of 4 up");
    stage.pods[3]["metadata"]["deletionTimestamp"] = json!(at(-300));
    assert!(stage.reserves(0));
}

#[test]
fn members_that_nobody_measures_leave_no_known_margin() {
    let mut stage = Stage::etcd(3);
    stage.cluster["status"]["conditions"] = condition("Degraded", "True", "UnknownMember", "etcd lists abc");
    assert_refused(stage.judge(0), Cause::Overlap, "etcd lists abc");
}

#[test]
fn a_reservation_bars_others_until_it_ends_or_its_pod_is_back() {
    let mut stage = Stage::etcd(3);
    stage.reserve(1, 12);
    assert_refused(stage.judge(0), Cause::Reserved, "db-1 has just been admitted");
    stage.pods[1]["metadata"]["uid"] = json!("successor");
    assert!(stage.reserves(0) && stage.reserves(1));

    let mut stage = Stage::etcd(3);
    stage.reserve(1, 0);
    assert!(stage.reserves(0));
}

#[test]
fn a_deletion_that_is_refused_elsewhere_cannot_keep_the_slot_by_trying_again() {
    let mut stage = Stage::etcd(3);
    stage.reserve(0, 10);
    assert_eq!(stage.judge(0), Ok(None));
    for left in [9, 0, -1] {
        stage.reserve(0, left);
        assert_refused(stage.judge(0), Cause::Reserved, &format!("Try again in {} s", left + 3));
    }
    stage.reserve(0, -2);
    assert!(stage.reserves(0));
}

#[test]
fn brokers_never_spare_a_second_and_are_given_time_to_show_their_health() {
    let mut stage = Stage::redpanda(5);
    stage.pods[4]["status"]["conditions"][0]["lastTransitionTime"] = json!(at(-14));
    assert_refused(stage.judge(0), Cause::Overlap, "db-4 has only just come back");
    stage.pods[4] = pod("redpanda", 4);
    stage.report(4)["since"] = json!(at(-14));
    assert_refused(stage.judge(0), Cause::Overlap, "db-4 has only just come back");
    stage.unready(4);
    assert_refused(stage.judge(0), Cause::Overlap, "db-4 is not ready");
}

#[test]
fn a_degraded_cluster_gives_up_only_the_broker_that_does_not_serve() {
    let mut stage = Stage::redpanda(3);
    stage.cluster["status"]["conditions"] =
        condition("Degraded", "True", "Any", "4 partitions are under-replicated.");
    assert_refused(stage.judge(0), Cause::Overlap, "under-replicated");
    stage.report(0)["serving"] = json!(false);
    assert!(stage.reserves(0));
}

#[test]
fn what_a_person_starts_on_a_broker_is_a_disruption_with_or_without_a_cluster_object() {
    for has_cluster in [true, false] {
        let mut stage = Stage::redpanda(3);
        if !has_cluster {
            stage.cluster = Value::Null;
        }
        let checksum = decode::<BrokerSpec>(&stage.brokers[1]["spec"]).checksum();
        let grant =
            |seconds| json!({"quorate.io/roll-grant": format!("{checksum}/{}", at(seconds).as_second())});
        stage.brokers[1]["metadata"]["annotations"] = grant(60);
        assert_refused(stage.judge(0), Cause::Overlap, "a disruption of db-1");
        stage.brokers[1]["metadata"]["annotations"] = grant(-1);
        assert!(stage.reserves(0));
        stage.brokers[2]["status"]["maintenanceNodeID"] = json!(2);
        assert_refused(stage.judge(0), Cause::Overlap, "a disruption of db-2");
        stage.brokers[1]["status"]["phase"] = json!("Decommissioning");
        assert_refused(stage.judge(0), Cause::Overlap, "a disruption of db-1");
    }
}

#[test]
fn brokers_with_no_cluster_object_are_guarded_unless_they_had_one() {
    let mut stage = Stage::redpanda(3);
    stage.cluster = Value::Null;
    stage.brokers[2]["status"]["conditions"][0]["status"] = json!("False");
    assert_refused(stage.judge(0), Cause::Quorum, "db-2 is not serving");
    for broker in &mut stage.brokers {
        broker["metadata"]["ownerReferences"] = json!([{"kind": "BrokerCluster", "name": "db"}]);
    }
    assert_eq!(stage.judge(0), Ok(None));
}

#[test]
fn orphaned_members_are_guarded_but_not_those_whose_cluster_is_being_collected() {
    let mut voter = EtcdMember::new("db", EtcdMemberSpec::default());
    let learner = voter.clone();
    voter.spec.voter = true;
    let pods: Vec<Pod> = Stage::etcd(3).pods.iter().map(decode).collect();
    let cluster = Cluster::of_members(&[&voter, &voter, &voter, &learner], None).unwrap();
    let hold = judge(&pods[0], &cluster, &pods, at(0)).unwrap();
    assert_refused(judge(&pods[0], &cluster, &pods[..2], at(0)), Cause::Quorum, "only 2 of its 3 Pods exist");
    let held = Cluster::of_members(&[&voter; 3], hold).unwrap();
    assert_refused(judge(&pods[1], &held, &pods, at(0)), Cause::Reserved, "db-0");

    voter.metadata.owner_references =
        decode(&json!([{"apiVersion": "quorate.io/v1alpha1", "kind": "EtcdCluster", "name": "db"}]));
    assert!(Cluster::of_members(&[&voter; 3], None).is_none());
}
