//! Brokers that Redpanda finds well, and whose Pods are not ready.

use crate::{prelude::*, rolls::upgrading};

fn all_unready(rig: &mut Rig) {
    rig.nodes.values_mut().for_each(|node| node.passes_probe = false);
}

/// The new spec has reached `rp-4`, whose Pod stays unready.
fn stalled() -> Rig {
    let mut rig = upgrading(5, |_| {});
    rig.start("rp-4");
    rig.node("rp-4").passes_probe = false;
    rig.wait(60);
    rig
}

#[test]
fn a_spec_that_fails_the_probe_stops_at_one_broker_and_the_next_edit_mends_it() {
    let mut rig = stalled();
    assert_eq!(rig.slot(), Some("rp-4"));
    rig.says("Progressing", "True/Rolling", "rp-4 to recover: its Pod is not ready");
    rig.says("Degraded", "True/MembersUnhealthy", "4 of 5 brokers serve. rp-4: its Pod is not ready");

    rig.crash("rp-3");
    rig.wait(60);
    assert_eq!(rig.slot(), Some("rp-4"));
    rig.node("rp-3").is_up = true;
    rig.node("rp-3").member.is_alive = Some(true);
    rig.edit(json!({"version": "25.2.1"}));
    rig.wait(11);
    assert_eq!(rig.granted(), ["rp-4"]);
}

#[test]
fn an_unready_holder_can_be_scaled_away() {
    let mut rig = stalled();
    rig.edit(json!({"version": "25.2.1", "replicas": 4}));
    rig.run();
    assert_eq!(rig.leaving(), ["rp-4"]);
}

#[test]
fn no_sound_broker_is_stopped_while_another_is_unready() {
    let mut rig = upgrading(3, |_| {});
    rig.start("rp-2");
    rig.wait(11);
    assert_eq!(rig.granted(), ["rp-1"]);
    rig.node("rp-2").passes_probe = false;
    rig.wait(90);
    assert_eq!(rig.granted(), NONE);
    rig.says("Progressing", "True/Rolling", "the Pod rp-2 is not ready");
}

#[test]
fn brokers_that_are_all_unready_are_mended_one_at_a_time_and_not_at_a_partitions_cost() {
    let mut rig = upgrading(3, all_unready);
    for name in ["rp-2", "rp-1", "rp-0"] {
        assert_eq!(rig.granted(), [name]);
        rig.start(name);
        rig.wait(11);
    }
    rig.says("Ready", "True/QuorumHealthy", "");

    let rig = upgrading(3, |rig| {
        rig.node("rp-2").passes_probe = false;
        rig.probes("rp-2").risks.as_mut().unwrap().acks1_data_loss.push("kafka/a/0".into());
    });
    assert_eq!(rig.granted(), NONE);
}

#[test]
fn a_cluster_with_no_ready_pod_is_not_available_and_soon_degraded() {
    let mut rig = Rig::new(json!({}));
    rig.run();
    rig.start_all();
    all_unready(&mut rig);
    rig.wait(10);
    rig.says("Available", "False/PodPending", "client Service");
    assert!(rig.condition("Degraded").starts_with("False/"));
    assert!(rig.plan(Freshness::Recent).again_in.is_some());
    rig.wait(1);
    rig.says("Degraded", "True/MembersUnhealthy", "0 of 3");
    assert_eq!(rig.status().ready_brokers, 0);
}
