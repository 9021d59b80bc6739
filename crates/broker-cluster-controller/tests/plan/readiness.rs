//! Brokers that Redpanda reports as healthy, but whose Pods are not ready.

use crate::{prelude::*, rolls::upgrading};

fn all_unready(fixture: &mut Fixture) {
    fixture.nodes.values_mut().for_each(|node| node.passes_probe = false);
}

/// The new spec has reached `rp-4`, whose Pod stays unready.
fn stalled() -> Fixture {
    let mut fixture = upgrading(5, |_| {});
    fixture.start("rp-4");
    fixture.node("rp-4").passes_probe = false;
    fixture.wait(60);
    fixture
}

#[test]
fn a_spec_that_fails_the_probe_stops_at_one_broker_and_the_next_edit_fixes_it() {
    let mut fixture = stalled();
    assert_eq!(fixture.slot(), Some("rp-4"));
    fixture.says("Progressing", "True/Rolling", "rp-4: waiting for it to recover: its Pod is not ready");
    fixture.says("Degraded", "True/MembersUnhealthy", "4 of 5 brokers serve. rp-4: its Pod is not ready");

    fixture.crash("rp-3");
    fixture.wait(60);
    assert_eq!(fixture.slot(), Some("rp-4"));
    fixture.node("rp-3").is_up = true;
    fixture.node("rp-3").member.is_alive = Some(true);
    fixture.edit(json!({"version": "25.2.1"}));
    fixture.wait(11);
    assert_eq!(fixture.granted(), ["rp-4"]);
}

#[test]
fn an_unready_holder_can_be_scaled_away() {
    let mut fixture = stalled();
    fixture.edit(json!({"version": "25.2.1", "replicas": 4}));
    fixture.run();
    assert_eq!(fixture.leaving(), ["rp-4"]);
}

#[test]
fn no_healthy_broker_is_stopped_while_another_is_unready() {
    let mut fixture = upgrading(3, |_| {});
    fixture.start("rp-2");
    fixture.wait(11);
    assert_eq!(fixture.granted(), ["rp-1"]);
    fixture.node("rp-2").passes_probe = false;
    fixture.wait(90);
    assert_eq!(fixture.granted(), NONE);
    fixture.says("Progressing", "True/Rolling", "the Pod rp-2 is not ready");
}

#[test]
fn brokers_that_are_all_unready_are_fixed_one_at_a_time_and_not_at_a_partitions_cost() {
    let mut fixture = upgrading(3, all_unready);
    for name in ["rp-2", "rp-1", "rp-0"] {
        assert_eq!(fixture.granted(), [name]);
        fixture.start(name);
        fixture.wait(11);
    }
    fixture.says("Ready", "True/QuorumHealthy", "");

    let fixture = upgrading(3, |fixture| {
        fixture.node("rp-2").passes_probe = false;
        fixture.probes("rp-2").risks.as_mut().unwrap().acks1_data_loss.push("kafka/a/0".into());
    });
    assert_eq!(fixture.granted(), NONE);
}

#[test]
fn a_cluster_with_no_ready_pod_is_not_available_and_soon_degraded() {
    let mut fixture = Fixture::new(json!({}));
    fixture.run();
    fixture.start_all();
    all_unready(&mut fixture);
    fixture.wait(10);
    fixture.says("Available", "False/PodPending", "client Service");
    assert!(fixture.condition("Degraded").starts_with("False/"));
    assert!(fixture.plan(Freshness::Recent).again_in.is_some());
    fixture.wait(1);
    fixture.says("Degraded", "True/MembersUnhealthy", "0 of 3");
    assert_eq!(fixture.status().ready_brokers, 0);
}
