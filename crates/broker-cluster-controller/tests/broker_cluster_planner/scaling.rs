//! Brokers that come and go.

use crate::prelude::*;

#[test]
fn growing_changes_no_other_brokers_checksum() {
    let mut rig = Rig::running(json!({"replicas": 1}));
    let checksum = rig.broker("rp-0").spec.checksum();
    rig.edit(json!({"replicas": 3, "pools": [{"name": "big", "replicas": 1}]}));
    rig.run();
    assert_eq!(rig.brokers(|_| true), ["rp-0", "rp-1", "rp-2", "rp-big-0"]);
    rig.says("Ready", "False/ScalingUp", "rp-1");
    rig.says("Degraded", "False/QuorumHealthy", "");
    assert_eq!(rig.broker("rp-0").spec.checksum(), checksum);
}

#[test]
fn brokers_leave_one_at_a_time_across_pools() {
    let mut rig = Rig::running(json!({"replicas": 4, "pools": [{"name": "old", "replicas": 1}]}));
    rig.edit(json!({"replicas": 3, "pools": []}));
    for name in ["rp-3", "rp-old-0"] {
        rig.wait(30);
        assert_eq!((rig.slot(), rig.leaving()), (Some(name), vec![name.into()]));
        rig.nodes.remove(name);
    }
    rig.run();
    assert_eq!((rig.slot(), rig.brokers(|_| true).len()), (None, 3));
    rig.says("Ready", "True/QuorumHealthy", "");
}

#[test]
fn an_old_pool_stays_until_the_new_one_serves() {
    let mut rig = Rig::running(json!({"replicas": 1}));
    rig.edit(json!({"replicas": 0, "pools": [{"name": "new", "replicas": 1}]}));
    rig.wait(30);
    assert_eq!(rig.leaving(), NONE);
    rig.start_all();
    rig.wait(11);
    assert_eq!(rig.leaving(), ["rp-0"]);
}

#[test]
fn nobody_leaves_while_one_that_stays_is_down_but_a_dead_one_may() {
    for (down, leaving) in [("rp-1", &[][..]), ("rp-3", &["rp-3"])] {
        let mut rig = Rig::running(json!({"replicas": 5}));
        rig.crash(down);
        rig.edit(json!({"replicas": 3}));
        rig.wait(30);
        assert_eq!(rig.leaving(), leaving);
    }
}

#[test]
fn raising_replicas_again_takes_a_decommission_back() {
    let mut rig = Rig::running(json!({}));
    rig.edit(json!({"replicas": 2}));
    rig.run();
    let blocked = json!({
        "type": "Quiesced", "status": "False", "reason": "DecommissionBlocked", "message": "no room",
        "lastTransitionTime": "2027-01-01T00:00:00Z",
    });
    rig.node("rp-2").status = json!({"phase": "Decommissioning", "conditions": [blocked]});
    rig.run();
    rig.says("Progressing", "False/DecommissionBlocked", "no room");

    rig.edit(json!({"replicas": 3}));
    rig.run();
    assert_eq!((rig.slot(), rig.leaving().len()), (Some("rp-2"), 0));
    rig.node("rp-2").status = json!({});
    rig.run();
    rig.says("Ready", "True/QuorumHealthy", "");
}

#[test]
fn a_recommission_that_waits_for_a_broken_broker_lets_it_have_a_grant() {
    for broken in ["rp-1", "rp-0"] {
        let mut rig = Rig::running(json!({"replicas": 2}));
        rig.edit(json!({"replicas": 1}));
        rig.run();
        rig.node("rp-1").status = json!({"phase": "Decommissioning"});
        rig.crash(broken);
        rig.edit(json!({"replicas": 2, "version": "25.2.2"}));
        rig.wait(11);
        assert_eq!(rig.granted(), [broken]);
    }
}

#[test]
fn a_broker_that_is_not_wanted_is_mended_first_if_there_is_no_leader_without_it() {
    let mut rig = Rig::running(json!({"replicas": 4}));
    ["rp-2", "rp-3"].into_iter().for_each(|name| rig.crash(name));
    rig.edit(json!({"replicas": 2, "version": "25.2.2"}));
    rig.run();
    assert_eq!((rig.granted(), rig.leaving().len()), (vec!["rp-3".into()], 0));
    rig.start("rp-3");
    rig.wait(12);
    assert_eq!((rig.granted().len(), rig.leaving()), (0, vec!["rp-2".into()]));
}

#[test]
fn a_node_that_is_joining_is_no_stranger() {
    let mut rig = Rig::running(json!({}));
    rig.edit(json!({"replicas": 4}));
    let internal_rpc_address = "rp-3.rp.ns.svc.corp.example.".into();
    rig.ghosts.push(quorate_redpanda::Broker {
        node_id: NodeId(3),
        internal_rpc_address,
        ..Default::default()
    });
    rig.run();
    rig.says("Degraded", "False/QuorumHealthy", "");
}

#[test]
fn a_persons_decommission_is_seen_through_and_its_seat_is_filled_by_a_new_node() {
    let mut rig = Rig::running(json!({"replicas": 4}));
    rig.broker_mut("rp-1").spec.decommission = true;
    rig.edit(json!({"version": "25.2.2"}));
    rig.wait(30);
    assert_eq!((rig.slot(), rig.leaving(), rig.granted().len()), (Some("rp-1"), vec!["rp-1".into()], 0));
    rig.nodes.remove("rp-1");
    rig.run();
    assert_eq!(rig.leaving(), NONE);
    assert_eq!(json!(rig.broker("rp-1").metadata.annotations).get(names::NODE_ID), None);
}

#[test]
fn a_deleted_broker_is_made_again_with_its_id_even_if_only_to_leave() {
    let mut rig = Rig::running(json!({"replicas": 4}));
    let before = rig.broker("rp-1").spec.clone();
    rig.objects.brokers.clear();
    rig.edit(json!({"replicas": 3}));
    rig.run();
    assert_eq!(rig.broker("rp-1").spec, before);
    assert_eq!(json!(rig.broker("rp-1").metadata.annotations)[names::NODE_ID], "1");
    assert_eq!(rig.leaving(), ["rp-3"]);
}

#[test]
fn a_broker_that_somebody_else_made_is_never_scaled_down() {
    let mut rig = Rig::running(json!({}));
    let mut theirs = rig.broker("rp-2").clone();
    (theirs.metadata.name, theirs.metadata.owner_references) = (Some("rp-7".into()), None);
    theirs.spec.network_index = 7;
    rig.objects.brokers.push(theirs.into());
    rig.start("rp-7");
    rig.wait(30);
    assert_eq!(rig.leaving(), NONE);
    rig.says("Degraded", "True/UnknownMember", "node 3 (alive)");
}

#[test]
fn a_broker_that_a_roll_broke_can_be_scaled_away() {
    let mut rig = Rig::running(json!({"replicas": 4}));
    rig.edit(json!({"version": "25.2.2"}));
    rig.run();
    rig.start("rp-3");
    rig.crash("rp-3");
    rig.edit(json!({"replicas": 3}));
    rig.wait(15);
    assert_eq!((rig.leaving(), rig.granted().len()), (vec!["rp-3".into()], 0));
}

#[test]
fn a_surplus_broker_that_the_leader_needs_is_mended_in_a_cluster_that_was_applied_again() {
    let mut rig = Rig::running(json!({"replicas": 2}));
    (rig.leader, rig.cluster.status) = (None, None);
    rig.crash("rp-1");
    rig.edit(json!({"replicas": 1, "version": "25.2.2"}));
    rig.run();
    assert_eq!(rig.granted(), ["rp-1"]);
}
