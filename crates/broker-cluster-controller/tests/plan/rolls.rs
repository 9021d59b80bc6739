//! Who gets a grant, and when.

use crate::prelude::*;

pub fn upgrading(replicas: u8, prepare: impl FnOnce(&mut Fixture)) -> Fixture {
    let mut fixture = Fixture::running(json!({"replicas": replicas}));
    prepare(&mut fixture);
    fixture.edit(json!({"version": "25.2.2"}));
    fixture.run();
    fixture
}

#[test]
fn one_broker_rolls_at_a_time_and_the_leader_goes_last() {
    let mut fixture = upgrading(3, |fixture| fixture.leader = Some(NodeId(2)));
    for name in ["rp-1", "rp-0", "rp-2"] {
        assert_eq!(fixture.granted(), [name]);
        fixture.start(name);
        // Everything reads as healthy, but could be from before the restart.
        fixture.wait(10);
        assert_eq!(fixture.slot(), Some(name));
        fixture.says("Ready", "False/Rolling", "health data may be older");
        fixture.wait(1);
    }
    assert_eq!((fixture.slot(), fixture.granted().len()), (None, 0));
    fixture.says("Ready", "True/QuorumHealthy", "3 of 3");
}

#[test]
fn the_choice_is_confirmed_and_then_stored_and_only_then_issued() {
    let mut fixture = Fixture::running(json!({}));
    fixture.edit(json!({"version": "25.2.2"}));
    fixture.plan(Freshness::Recent).steps.into_iter().for_each(|step| fixture.apply(step));
    fixture.observe();
    assert_eq!(fixture.plan(Freshness::Recent).steps, [Step::ProbeAgain]);
    let Ok([record @ Step::SaveStatus(_)]) = <[Step; 1]>::try_from(fixture.plan(Freshness::Fresh).steps)
    else {
        panic!()
    };
    assert_eq!(fixture.plan(Freshness::Fresh).status.disruption, None);
    fixture.apply(record);
    assert_eq!(fixture.granted(), NONE);

    // A new leader of Redpanda does not change what was stored.
    fixture.leader = Some(NodeId(2));
    fixture.run();
    assert_eq!(fixture.granted(), ["rp-2"]);
}

#[test]
fn each_gate_holds_the_roll_and_says_why() {
    let gates: [(&str, Change); 11] = [
        ("3 partitions are under-replicated", |fixture| fixture.health.under_replicated_count = 3),
        ("2 partitions have no leader", |fixture| fixture.health.leaderless_count = 2),
        ("no health report", |fixture| fixture.health.unhealthy_reasons.push("no_health_report".into())),
        ("node 1 is down", |fixture| fixture.health.nodes_down.push(NodeId(1))),
        ("node 9 is down", |fixture| {
            fixture.dead_nodes.push(quorate_redpanda::Broker { node_id: NodeId(9), ..Default::default() })
        }),
        ("node 1 is being decommissioned", |fixture| {
            fixture.node("rp-1").member.membership_status = quorate_redpanda::Membership::Draining;
        }),
        (
            "kafka/a/0 at risk. If that partition has two replicas, waiting will not help. Give its topic three",
            |fixture| fixture.probes("rp-2").risks.as_mut().unwrap().unavailable.push("kafka/a/0".into()),
        ),
        ("probe of rp-2 has not answered", |fixture| fixture.node("rp-2").probes = None),
        ("probe of rp-1 has not answered", |fixture| fixture.node("rp-1").probes = None),
        ("rp-1 has only just started", |fixture| fixture.node("rp-1").restarts = 1),
        ("no controller leader", |fixture| fixture.leader = None),
    ];
    for (why, spoil) in gates {
        let mut fixture = upgrading(3, spoil);
        assert_eq!((fixture.slot(), fixture.granted().len()), (None, 0), "{why}");
        fixture.says("Progressing", "True/Rolling", why);
    }
}

#[test]
fn manual_maintenance_mode_delays_the_other_brokers() {
    let mut fixture = upgrading(3, |fixture| fixture.node("rp-1").member.maintenance_status.draining = true);
    assert_eq!(fixture.granted(), ["rp-1"]);
    fixture.start("rp-1");
    fixture.node("rp-1").member.maintenance_status.draining = true;
    fixture.wait(30);
    assert_eq!(fixture.granted(), NONE);
    fixture.says("Progressing", "True/Rolling", "node 1 is in maintenance mode");
}

#[test]
fn recovery_is_judged_by_the_probe_or_else_by_health() {
    let mut fixture = upgrading(3, |_| {});
    fixture.start("rp-2");
    fixture.probes("rp-2").percent_in_sync = Some(70);
    fixture.wait(30);
    fixture.says("Progressing", "True/Rolling", "70% of the replicas");

    fixture.nodes.values_mut().for_each(|node| node.probes = Some(RestartProbes::default()));
    fixture.health.under_replicated_count = 1;
    fixture.wait(30);
    assert_eq!(fixture.slot(), Some("rp-2"));
    fixture.health.under_replicated_count = 0;
    fixture.run();
    assert_eq!(fixture.granted(), ["rp-1"]);
}

#[test]
fn the_unhealthy_broker_is_restarted_first() {
    let causes: [Change; 3] = [
        |fixture| fixture.crash("rp-1"),
        |fixture| fixture.node("rp-1").member.is_alive = Some(false),
        |fixture| fixture.probes("rp-1").percent_in_sync = Some(10),
    ];
    for cause in causes {
        let fixture = upgrading(3, |fixture| {
            cause(fixture);
            fixture.health.under_replicated_count = 5;
        });
        assert_eq!(fixture.granted(), ["rp-1"]);
    }
}

#[test]
fn a_broker_that_only_the_controller_cannot_reach_does_not_count_as_broken() {
    let fixture = upgrading(3, |fixture| {
        fixture.node("rp-1").error = Some(Error::Timeout);
        fixture.health.under_replicated_count = 5;
    });
    assert_eq!(fixture.granted(), NONE);
    let fixture =
        upgrading(3, |fixture| fixture.nodes.values_mut().for_each(|node| node.error = Some(Error::Timeout)));
    assert_eq!(fixture.granted(), NONE);
}

#[test]
fn one_and_two_brokers_roll_in_spite_of_risks_that_no_wait_removes() {
    for (replicas, first) in [(1, "rp-0"), (2, "rp-1")] {
        let risk = |fixture: &mut Fixture| {
            fixture.probes(first).risks.as_mut().unwrap().unavailable.push("a".into())
        };
        assert_eq!(upgrading(replicas, risk).granted(), [first]);
    }
}

#[test]
fn a_bad_spec_breaks_one_broker_and_the_next_edit_fixes_it() {
    let mut fixture = upgrading(5, |_| {});
    fixture.start("rp-4");
    fixture.crash("rp-4");
    fixture.wait(120);
    assert_eq!(fixture.slot(), Some("rp-4"));

    // Nor does a broker that falls over for a while get the bad spec.
    fixture.crash("rp-3");
    fixture.wait(60);
    assert_eq!(fixture.slot(), Some("rp-4"));

    fixture.edit(json!({"version": "25.2.1"}));
    fixture.run();
    assert_eq!(fixture.granted(), ["rp-4"]);
}

#[test]
fn brokers_that_cannot_start_without_each_other_all_get_their_turn() {
    let mut fixture = upgrading(3, |fixture| {
        ["rp-0", "rp-1", "rp-2"].into_iter().for_each(|name| fixture.crash(name));
        fixture.wait(20);
    });
    for name in ["rp-2", "rp-1", "rp-0"] {
        assert_eq!(fixture.granted(), [name]);
        fixture.start(name);
        fixture.node(name).is_up = false;
        fixture.run();
    }
}

#[test]
fn a_grant_is_revoked_when_another_broker_fails_and_moves_only_after_it_expires() {
    let mut fixture = upgrading(3, |_| {});
    // A long drain keeps its grant, whatever it does to leaders.
    fixture.health.leaderless_count = 1;
    fixture.wait(120);
    assert_eq!(fixture.granted(), ["rp-2"]);

    fixture.crash("rp-1");
    fixture.wait(29);
    assert_eq!((fixture.slot(), fixture.granted().len()), (Some("rp-2"), 0));
    fixture.wait(31);
    assert_eq!(fixture.granted(), ["rp-1"]);
}

#[test]
fn a_holder_that_waits_for_an_unhealthy_broker_yields_the_slot_to_it() {
    let mut fixture = upgrading(3, |_| {});
    fixture.node("rp-1").member.is_alive = Some(false);
    fixture.wait(60);
    assert_eq!(fixture.granted(), ["rp-1"]);
}

#[test]
fn a_grant_is_revoked_when_a_person_decommissions_another_broker() {
    let mut fixture = upgrading(5, |_| {});
    fixture.broker_mut("rp-1").spec.decommission = true;
    fixture.run();
    assert_eq!(fixture.granted(), NONE);
}

#[test]
fn a_decommission_of_the_broker_that_was_to_restart_is_not_called_a_restart() {
    let mut fixture = upgrading(5, |_| {});
    let holder = fixture.slot().unwrap().to_owned();
    fixture.broker_mut(&holder).spec.decommission = true;
    fixture.run();
    fixture.says("Progressing", "True/ScalingDown", &format!("Removal of {holder}: decommissioning it"));
}

#[test]
fn a_reservation_holds_everything_and_is_left_untouched() {
    let reserve = |fixture: &mut Fixture| {
        let until = fixture.now + std::time::Duration::from_secs(20);
        fixture.status().reservation = Some(Reservation::new("rp-0", "uid", until));
    };
    let mut fixture = upgrading(3, reserve);
    let reservation = fixture.status().reservation.clone();
    fixture.wait(19);
    fixture.says("Progressing", "True/Rolling", "deleting or evicting the Pod rp-0");
    // No event marks its end.
    assert_eq!(fixture.plan(Freshness::Recent).again_in, Some(std::time::Duration::from_secs(1)));
    assert_eq!(fixture.slot(), None);
    fixture.wait(1);
    assert_eq!(fixture.granted(), ["rp-2"]);
    assert!(reservation.is_some() && fixture.status().reservation == reservation);
}

#[test]
fn a_grant_from_elsewhere_is_removed() {
    let mut fixture = Fixture::running(json!({}));
    let grant = format!("{}/1900000000", fixture.broker("rp-1").spec.checksum());
    fixture.broker_mut("rp-1").metadata.annotations.as_mut().unwrap().insert(names::ROLL_GRANT.into(), grant);
    fixture.run();
    assert_eq!(fixture.granted(), NONE);
}

#[test]
fn a_dead_nodes_broker_is_replaced_only_while_every_partition_has_a_leader() {
    let mut fixture = Fixture::running(json!({}));
    fixture.crash("rp-1");
    fixture.node("rp-1").status = json!({"needsGrant": "DeadNode"});
    fixture.health.leaderless_count = 1;
    fixture.run();
    fixture.says("Progressing", "True/Replacing", "their only copy");
    assert_eq!(fixture.granted(), NONE);
    fixture.health.leaderless_count = 0;
    fixture.run();
    assert_eq!(fixture.granted(), ["rp-1"]);
}

#[test]
fn without_the_broker_controller_nothing_is_granted_and_status_says_so() {
    let mut fixture = upgrading(3, |fixture| fixture.has_broker_controller = false);
    assert_eq!(fixture.slot(), None);
    fixture.says("Ready", "False/Rolling", "the broker controller has not reported");
}

#[test]
fn a_pause_stops_everything_but_the_deletion_policy() {
    let mut fixture = upgrading(3, |fixture| fixture.annotate("quorate.io/paused", "true"));
    assert!(fixture.plan(Freshness::Fresh).steps.is_empty());
    fixture.says("Progressing", "False/Paused", "");
    fixture.says("Ready", "False/Updating", "");
    fixture.annotate(names::DELETION_POLICY, "orphan");
    fixture.run();
    assert_eq!(json!(fixture.broker("rp-0").metadata.annotations)[names::DELETION_POLICY], "orphan");
    assert_eq!(fixture.granted(), NONE);
}
