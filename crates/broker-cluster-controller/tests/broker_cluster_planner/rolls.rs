//! Who gets a grant, and when.

use crate::prelude::*;

pub fn upgrading(replicas: u8, prepare: impl FnOnce(&mut Rig)) -> Rig {
    let mut rig = Rig::running(json!({"replicas": replicas}));
    prepare(&mut rig);
    rig.edit(json!({"version": "25.2.2"}));
    rig.run();
    rig
}

#[test]
fn one_broker_rolls_at_a_time_and_the_leader_goes_last() {
    let mut rig = upgrading(3, |rig| rig.leader = Some(NodeId(2)));
    for name in ["rp-1", "rp-0", "rp-2"] {
        assert_eq!(rig.granted(), [name]);
        rig.start(name);
        // Everything reads as healthy, but could be from before the restart.
        rig.wait(10);
        assert_eq!(rig.slot(), Some(name));
        rig.says("Ready", "False/Rolling", "shows up late");
        rig.wait(1);
    }
    assert_eq!((rig.slot(), rig.granted().len()), (None, 0));
    rig.says("Ready", "True/QuorumHealthy", "3 of 3");
}

#[test]
fn the_choice_is_confirmed_and_then_stored_and_only_then_issued() {
    let mut rig = Rig::running(json!({}));
    rig.edit(json!({"version": "25.2.2"}));
    rig.plan(Freshness::Recent).steps.into_iter().for_each(|step| rig.apply(step));
    rig.observe();
    assert_eq!(rig.plan(Freshness::Recent).steps, [Step::Confirm]);
    let Ok([record @ Step::Record(_)]) = <[Step; 1]>::try_from(rig.plan(Freshness::Fresh).steps) else {
        panic!()
    };
    assert_eq!(rig.plan(Freshness::Fresh).status.disruption, None);
    rig.apply(record);
    assert_eq!(rig.granted(), NONE);

    // A new leader of Redpanda does not change what was stored.
    rig.leader = Some(NodeId(2));
    rig.run();
    assert_eq!(rig.granted(), ["rp-2"]);
}

#[test]
fn each_gate_holds_the_roll_and_says_why() {
    let gates: [(&str, Change); 11] = [
        ("3 partitions are under-replicated", |rig| rig.health.under_replicated_count = 3),
        ("2 partitions have no leader", |rig| rig.health.leaderless_count = 2),
        ("no health report", |rig| rig.health.unhealthy_reasons.push("no_health_report".into())),
        ("node 1 is down", |rig| rig.health.nodes_down.push(NodeId(1))),
        ("node 9 is down", |rig| {
            rig.ghosts.push(quorate_redpanda::Broker { node_id: NodeId(9), ..Default::default() })
        }),
        ("node 1 is being decommissioned", |rig| {
            rig.node("rp-1").member.membership_status = quorate_redpanda::Membership::Draining;
        }),
        ("kafka/a/0 at risk. If that has two replicas, waiting will not help: give its topic three", |rig| {
            rig.probes("rp-2").risks.as_mut().unwrap().unavailable.push("kafka/a/0".into())
        }),
        ("its restart probe has not answered", |rig| rig.node("rp-2").probes = None),
        ("probe of rp-1 has not answered", |rig| rig.node("rp-1").probes = None),
        ("rp-1 has only just begun", |rig| rig.node("rp-1").restarts = 1),
        ("no controller leader", |rig| rig.leader = None),
    ];
    for (why, spoil) in gates {
        let mut rig = upgrading(3, spoil);
        assert_eq!((rig.slot(), rig.granted().len()), (None, 0), "{why}");
        rig.says("Progressing", "True/Rolling", why);
    }
}

#[test]
fn a_persons_maintenance_mode_holds_the_other_brokers() {
    let mut rig = upgrading(3, |rig| rig.node("rp-1").member.maintenance_status.draining = true);
    assert_eq!(rig.granted(), ["rp-1"]);
    rig.start("rp-1");
    rig.node("rp-1").member.maintenance_status.draining = true;
    rig.wait(30);
    assert_eq!(rig.granted(), NONE);
    rig.says("Progressing", "True/Rolling", "node 1 is in maintenance mode");
}

#[test]
fn recovery_is_judged_by_the_probe_or_else_by_health() {
    let mut rig = upgrading(3, |_| {});
    rig.start("rp-2");
    rig.probes("rp-2").percent_in_sync = Some(70);
    rig.wait(30);
    rig.says("Progressing", "True/Rolling", "70% of its replicas");

    rig.nodes.values_mut().for_each(|node| node.probes = Some(RestartProbes::default()));
    rig.health.under_replicated_count = 1;
    rig.wait(30);
    assert_eq!(rig.slot(), Some("rp-2"));
    rig.health.under_replicated_count = 0;
    rig.run();
    assert_eq!(rig.granted(), ["rp-1"]);
}

#[test]
fn a_broker_that_causes_the_ill_health_goes_first() {
    let causes: [Change; 3] = [
        |rig| rig.crash("rp-1"),
        |rig| rig.node("rp-1").member.is_alive = Some(false),
        |rig| rig.probes("rp-1").percent_in_sync = Some(10),
    ];
    for cause in causes {
        let rig = upgrading(3, |rig| {
            cause(rig);
            rig.health.under_replicated_count = 5;
        });
        assert_eq!(rig.granted(), ["rp-1"]);
    }
}

#[test]
fn a_broker_that_only_the_controller_cannot_reach_is_not_taken_for_broken() {
    let rig = upgrading(3, |rig| {
        rig.node("rp-1").error = Some(Error::Timeout);
        rig.health.under_replicated_count = 5;
    });
    assert_eq!(rig.granted(), NONE);
    let rig = upgrading(3, |rig| rig.nodes.values_mut().for_each(|node| node.error = Some(Error::Timeout)));
    assert_eq!(rig.granted(), NONE);
}

#[test]
fn one_and_two_brokers_roll_in_spite_of_risks_that_no_wait_removes() {
    for (replicas, first) in [(1, "rp-0"), (2, "rp-1")] {
        let risk = |rig: &mut Rig| rig.probes(first).risks.as_mut().unwrap().unavailable.push("a".into());
        assert_eq!(upgrading(replicas, risk).granted(), [first]);
    }
}

#[test]
fn a_bad_spec_breaks_one_broker_and_the_next_edit_mends_it() {
    let mut rig = upgrading(5, |_| {});
    rig.start("rp-4");
    rig.crash("rp-4");
    rig.wait(120);
    assert_eq!(rig.slot(), Some("rp-4"));

    // Nor does a broker that falls over for a while get the bad spec.
    rig.crash("rp-3");
    rig.wait(60);
    assert_eq!(rig.slot(), Some("rp-4"));

    rig.edit(json!({"version": "25.2.1"}));
    rig.run();
    assert_eq!(rig.granted(), ["rp-4"]);
}

#[test]
fn brokers_that_cannot_start_without_each_other_all_get_their_turn() {
    let mut rig = upgrading(3, |rig| {
        ["rp-0", "rp-1", "rp-2"].into_iter().for_each(|name| rig.crash(name));
        rig.wait(20);
    });
    for name in ["rp-2", "rp-1", "rp-0"] {
        assert_eq!(rig.granted(), [name]);
        rig.start(name);
        rig.node(name).is_up = false;
        rig.run();
    }
}

#[test]
fn a_grant_is_taken_back_when_another_broker_fails_and_moves_only_once_it_has_run_out() {
    let mut rig = upgrading(3, |_| {});
    // A long drain keeps its grant, whatever it does to leaders.
    rig.health.leaderless_count = 1;
    rig.wait(120);
    assert_eq!(rig.granted(), ["rp-2"]);

    rig.crash("rp-1");
    rig.wait(29);
    assert_eq!((rig.slot(), rig.granted().len()), (Some("rp-2"), 0));
    rig.wait(31);
    assert_eq!(rig.granted(), ["rp-1"]);
}

#[test]
fn a_holder_that_waits_for_an_ailing_broker_gives_way_to_it() {
    let mut rig = upgrading(3, |_| {});
    rig.node("rp-1").member.is_alive = Some(false);
    rig.wait(60);
    assert_eq!(rig.granted(), ["rp-1"]);
}

#[test]
fn a_grant_is_taken_back_when_a_person_decommissions_another_broker() {
    let mut rig = upgrading(5, |_| {});
    rig.broker_mut("rp-1").spec.decommission = true;
    rig.run();
    assert_eq!(rig.granted(), NONE);
}

#[test]
fn a_reservation_holds_everything_and_is_left_untouched() {
    let reserve = |rig: &mut Rig| {
        let until = rig.now + std::time::Duration::from_secs(20);
        rig.status().reservation = Some(Reservation::new("rp-0", "uid", until));
    };
    let mut rig = upgrading(3, reserve);
    let reservation = rig.status().reservation.clone();
    rig.wait(19);
    rig.says("Progressing", "True/Rolling", "allowed to delete the Pod rp-0");
    // No event marks its end.
    assert_eq!(rig.plan(Freshness::Recent).again_in, Some(std::time::Duration::from_secs(1)));
    assert_eq!(rig.slot(), None);
    rig.wait(1);
    assert_eq!(rig.granted(), ["rp-2"]);
    assert!(reservation.is_some() && rig.status().reservation == reservation);
}

#[test]
fn a_grant_from_elsewhere_is_removed() {
    let mut rig = Rig::running(json!({}));
    let grant = format!("{}/1900000000", rig.broker("rp-1").spec.checksum());
    rig.broker_mut("rp-1").metadata.annotations.as_mut().unwrap().insert(names::ROLL_GRANT.into(), grant);
    rig.run();
    assert_eq!(rig.granted(), NONE);
}

#[test]
fn a_dead_nodes_volume_is_given_up_only_while_every_partition_has_a_leader() {
    let mut rig = Rig::running(json!({}));
    rig.crash("rp-1");
    rig.node("rp-1").status = json!({"needsGrant": "DeadNode"});
    rig.health.leaderless_count = 1;
    rig.run();
    rig.says("Progressing", "True/Replacing", "their only copy");
    assert_eq!(rig.granted(), NONE);
    rig.health.leaderless_count = 0;
    rig.run();
    assert_eq!(rig.granted(), ["rp-1"]);
}

#[test]
fn without_the_broker_controller_nothing_is_granted_and_status_says_so() {
    let mut rig = upgrading(3, |rig| rig.has_broker_controller = false);
    assert_eq!(rig.slot(), None);
    rig.says("Ready", "False/Rolling", "the broker controller has not reported");
}

#[test]
fn a_pause_stops_everything_but_the_deletion_policy() {
    let mut rig = upgrading(3, |rig| rig.annotate("quorate.io/paused", "true"));
    assert!(rig.plan(Freshness::Fresh).steps.is_empty());
    rig.says("Progressing", "False/Paused", "");
    rig.says("Ready", "False/Updating", "");
    rig.annotate(names::DELETION_POLICY, "orphan");
    rig.run();
    assert_eq!(json!(rig.broker("rp-0").metadata.annotations)[names::DELETION_POLICY], "orphan");
    assert_eq!(rig.granted(), NONE);
}
