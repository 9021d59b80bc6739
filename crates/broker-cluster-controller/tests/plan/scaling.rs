//! Scaling up and down.

use crate::prelude::*;

#[test]
fn growing_changes_no_other_brokers_checksum() {
    let mut fixture = Fixture::running(json!({"replicas": 1}));
    let checksum = fixture.broker("rp-0").spec.checksum();
    fixture.edit(json!({"replicas": 3, "pools": [{"name": "big", "replicas": 1}]}));
    fixture.run();
    assert_eq!(fixture.brokers(|_| true), ["rp-0", "rp-1", "rp-2", "rp-big-0"]);
    fixture.says("Ready", "False/ScalingUp", "rp-1");
    fixture.says("Degraded", "False/QuorumHealthy", "");
    assert_eq!(fixture.broker("rp-0").spec.checksum(), checksum);
}

#[test]
fn brokers_leave_one_at_a_time_across_pools() {
    let mut fixture = Fixture::running(json!({"replicas": 4, "pools": [{"name": "old", "replicas": 1}]}));
    fixture.edit(json!({"replicas": 3, "pools": []}));
    for name in ["rp-3", "rp-old-0"] {
        fixture.wait(30);
        assert_eq!((fixture.slot(), fixture.leaving()), (Some(name), vec![name.into()]));
        fixture.nodes.remove(name);
    }
    fixture.run();
    assert_eq!((fixture.slot(), fixture.brokers(|_| true).len()), (None, 3));
    fixture.says("Ready", "True/QuorumHealthy", "");
}

#[test]
fn an_old_pool_stays_until_the_new_one_serves() {
    let mut fixture = Fixture::running(json!({"replicas": 1}));
    fixture.edit(json!({"replicas": 0, "pools": [{"name": "new", "replicas": 1}]}));
    fixture.wait(30);
    assert_eq!(fixture.leaving(), NONE);
    fixture.start_all();
    fixture.wait(11);
    assert_eq!(fixture.leaving(), ["rp-0"]);
}

#[test]
fn scale_down_waits_for_a_wanted_broker_that_is_down_but_not_for_a_surplus_one() {
    for (down, leaving) in [("rp-1", &[][..]), ("rp-3", &["rp-3"])] {
        let mut fixture = Fixture::running(json!({"replicas": 5}));
        fixture.crash(down);
        fixture.edit(json!({"replicas": 3}));
        fixture.wait(30);
        assert_eq!(fixture.leaving(), leaving);
    }
}

#[test]
fn raising_replicas_again_cancels_a_decommission() {
    let mut fixture = Fixture::running(json!({}));
    fixture.edit(json!({"replicas": 2}));
    fixture.run();
    let blocked = json!({
        "type": "Quiesced", "status": "False", "reason": "DecommissionBlocked", "message": "no room",
        "lastTransitionTime": "2027-01-01T00:00:00Z",
    });
    fixture.node("rp-2").status = json!({"phase": "Decommissioning", "conditions": [blocked]});
    fixture.run();
    fixture.says("Progressing", "False/DecommissionBlocked", "no room");

    fixture.edit(json!({"replicas": 3}));
    fixture.run();
    assert_eq!((fixture.slot(), fixture.leaving().len()), (Some("rp-2"), 0));
    fixture.node("rp-2").status = json!({});
    fixture.run();
    fixture.says("Ready", "True/QuorumHealthy", "");
}

#[test]
fn a_recommission_that_waits_for_a_broken_broker_lets_it_have_a_grant() {
    for broken in ["rp-1", "rp-0"] {
        let mut fixture = Fixture::running(json!({"replicas": 2}));
        fixture.edit(json!({"replicas": 1}));
        fixture.run();
        fixture.node("rp-1").status = json!({"phase": "Decommissioning"});
        fixture.crash(broken);
        fixture.edit(json!({"replicas": 2, "version": "25.2.2"}));
        fixture.wait(11);
        assert_eq!(fixture.granted(), [broken]);
    }
}

#[test]
fn a_surplus_broker_is_fixed_first_if_there_is_no_leader_without_it() {
    let mut fixture = Fixture::running(json!({"replicas": 4}));
    ["rp-2", "rp-3"].into_iter().for_each(|name| fixture.crash(name));
    fixture.edit(json!({"replicas": 2, "version": "25.2.2"}));
    fixture.run();
    assert_eq!((fixture.granted(), fixture.leaving().len()), (vec!["rp-3".into()], 0));
    fixture.start("rp-3");
    fixture.wait(12);
    assert_eq!((fixture.granted().len(), fixture.leaving()), (0, vec!["rp-2".into()]));
}

#[test]
fn a_joining_node_is_not_an_unknown_member() {
    let mut fixture = Fixture::running(json!({}));
    fixture.edit(json!({"replicas": 4}));
    let internal_rpc_address = "rp-3.rp.ns.svc.corp.example.".into();
    fixture.dead_nodes.push(quorate_redpanda::Broker {
        node_id: NodeId(3),
        internal_rpc_address,
        ..Default::default()
    });
    fixture.run();
    fixture.says("Degraded", "False/QuorumHealthy", "");
}

#[test]
fn a_manual_decommission_is_finished_and_a_new_node_replaces_the_broker() {
    let mut fixture = Fixture::running(json!({"replicas": 4}));
    fixture.broker_mut("rp-1").spec.decommission = true;
    fixture.edit(json!({"version": "25.2.2"}));
    fixture.wait(30);
    assert_eq!(
        (fixture.slot(), fixture.leaving(), fixture.granted().len()),
        (Some("rp-1"), vec!["rp-1".into()], 0)
    );
    fixture.nodes.remove("rp-1");
    fixture.run();
    assert_eq!(fixture.leaving(), NONE);
    assert_eq!(json!(fixture.broker("rp-1").metadata.annotations).get(names::NODE_ID), None);
}

#[test]
fn a_deleted_broker_is_recreated_with_its_id_even_if_it_is_surplus() {
    let mut fixture = Fixture::running(json!({"replicas": 4}));
    let before = fixture.broker("rp-1").spec.clone();
    fixture.objects.brokers.clear();
    fixture.edit(json!({"replicas": 3}));
    fixture.run();
    assert_eq!(fixture.broker("rp-1").spec, before);
    assert_eq!(json!(fixture.broker("rp-1").metadata.annotations)[names::NODE_ID], "1");
    assert_eq!(fixture.leaving(), ["rp-3"]);
}

#[test]
fn a_broker_that_somebody_else_created_is_never_scaled_down() {
    let mut fixture = Fixture::running(json!({}));
    let mut theirs = fixture.broker("rp-2").clone();
    (theirs.metadata.name, theirs.metadata.owner_references) = (Some("rp-7".into()), None);
    theirs.spec.network_index = 7;
    fixture.objects.brokers.push(theirs.into());
    fixture.start("rp-7");
    fixture.wait(30);
    assert_eq!(fixture.leaving(), NONE);
    fixture.says("Degraded", "True/UnknownMember", "node 3 (alive)");
}

#[test]
fn a_broker_that_a_roll_broke_can_be_scaled_away() {
    let mut fixture = Fixture::running(json!({"replicas": 4}));
    fixture.edit(json!({"version": "25.2.2"}));
    fixture.run();
    fixture.start("rp-3");
    fixture.crash("rp-3");
    fixture.edit(json!({"replicas": 3}));
    fixture.wait(15);
    assert_eq!((fixture.leaving(), fixture.granted().len()), (vec!["rp-3".into()], 0));
}

#[test]
fn a_surplus_broker_that_the_leader_needs_is_fixed_in_a_cluster_that_was_applied_again() {
    let mut fixture = Fixture::running(json!({"replicas": 2}));
    (fixture.leader, fixture.cluster.status) = (None, None);
    fixture.crash("rp-1");
    fixture.edit(json!({"replicas": 1, "version": "25.2.2"}));
    fixture.run();
    assert_eq!(fixture.granted(), ["rp-1"]);
}

#[test]
fn a_replacement_whose_replicas_do_not_fit_gets_a_spare_broker_until_it_is_done() {
    let mut fixture = Fixture::running(json!({}));
    fixture.broker_mut("rp-1").spec.decommission = true;
    fixture.run();
    assert_eq!(fixture.objects.brokers.len(), 3);

    let blocked = json!({"type": "Quiesced", "status": "False", "reason": "DecommissionBlocked", "message": "",
        "lastTransitionTime": "2027-01-01T00:00:00Z"});
    fixture.node("rp-1").status = json!({"conditions": [blocked]});
    fixture.run();
    fixture.says("Progressing", "True/Replacing", "rp-3 is being added");
    fixture.start("rp-3");
    fixture.node("rp-1").status = json!({});
    fixture.wait(30);
    assert_eq!(fixture.leaving(), ["rp-1"]);

    fixture.nodes.remove("rp-1");
    fixture.wait(30);
    assert_eq!(fixture.leaving(), NONE);
    fixture.start("rp-1");
    fixture.wait(30);
    assert_eq!(fixture.leaving(), ["rp-3"]);
}

#[test]
fn a_restart_that_has_not_begun_gives_the_slot_to_a_broker_that_is_to_be_replaced() {
    let mut fixture = Fixture::running(json!({}));
    fixture.edit(json!({"version": "25.2.2"}));
    fixture.run();
    assert_eq!(fixture.slot(), Some("rp-2"));
    fixture.broker_mut("rp-0").spec.decommission = true;
    fixture.wait(61);
    assert_eq!((fixture.slot(), fixture.granted().len()), (Some("rp-0"), 0));
}

#[test]
fn a_removal_that_has_not_begun_gives_the_slot_to_a_surplus_broker_that_is_down() {
    let mut fixture = Fixture::running(json!({"replicas": 5}));
    let slot = quorate_core::broker_cluster::Disruption::new(
        "rp-4",
        quorate_core::DisruptionKind::ScaleDown,
        fixture.now,
    );
    fixture.status().disruption = Some(slot);
    fixture.crash("rp-3");
    fixture.edit(json!({"replicas": 3}));
    fixture.run();
    assert_eq!(fixture.leaving(), ["rp-3"]);
}

#[test]
fn a_surplus_broker_that_the_quorum_needs_is_started_again_from_its_claim() {
    let mut fixture = Fixture::running(json!({"replicas": 2}));
    fixture.edit(json!({"replicas": 1}));
    fixture.objects.brokers.pop();
    fixture.nodes.remove("rp-1");
    fixture.leader = None;
    fixture.run();
    assert_eq!(fixture.broker("rp-1").metadata.annotations.as_ref().unwrap()[names::NODE_ID], "1");
}
