use std::ops::Range;

use quorate_simulation::{Ending, EtcdSimulator, Promise, Safeguard};
use quorate_simulation_kit::{assert_found, assert_promises_kept, assert_repeatable};

#[test]
fn two_thousand_schedules_keep_every_promise() {
    check(0..2000);
}

#[test]
#[ignore = "slow; `cargo xtask test --full` runs it"]
fn eight_thousand_more_do() {
    check(2000..10_000);
}

fn check(seeds: Range<u64>) {
    let outcomes = assert_promises_kept::<EtcdSimulator>(seeds);
    let ended = |ending| outcomes.iter().filter(|outcome| outcome.result == Ok(ending)).count();
    assert!(ended(Ending::Ready) > outcomes.len() * 2 / 3 && ended(Ending::Dormant) > 0);

    // Faults that left most clusters beyond repair would test little.
    let with = |what| outcomes.iter().filter(|outcome| outcome.counts.contains_key(what)).count();
    assert!(with("recoveries by a person") < outcomes.len() / 3);
    for what in [
        "defragmentations",
        "NOSPACE alarms cleared",
        "CORRUPT alarms cleared",
        "recoveries from volumes",
        "recoveries from a survivor",
        "recoveries from a snapshot",
        "recoveries refused",
        "recoveries failed",
    ] {
        assert!(with(what) > 0, "no schedule had {what}");
    }
}

#[test]
fn a_seed_replays_the_same_schedule() {
    assert_repeatable::<EtcdSimulator>(0..20);
}

macro_rules! without {
    ($($test:ident: $safeguard:ident breaks $promise:ident,)*) => {$(
        #[test]
        fn $test() {
            assert_found::<EtcdSimulator>(0..10_000, Safeguard::$safeguard, Promise::$promise);
        }
    )*};
}

without! {
    without_the_slot_the_member_to_remove_changes: Slot breaks KeepsDecisions,
    without_the_read_gate_a_restart_costs_the_quorum: ReadGate breaks KeepsQuorum,
    without_the_handover_a_restart_costs_the_quorum: Handover breaks KeepsQuorum,
    without_its_gate_a_removal_costs_the_quorum: RemovalGate breaks KeepsQuorum,
    without_its_gate_a_defragmentation_costs_the_quorum: DefragmentationGate breaks KeepsQuorum,
    without_seals_a_wiped_founder_loses_writes: Sealing breaks KeepsWrites,
    without_waiting_for_the_seal_an_unsealed_member_votes: SealBeforePromotion breaks SealsFirst,
    without_evidence_an_intact_member_is_removed: Evidence breaks RemovesOnlyAsAsked,
    without_the_stop_a_lost_cluster_is_changed: AllMembersLostStop breaks StopsWhenAllLost,
    without_the_fence_two_clusters_run: Fence breaks OneCluster,
    without_the_refusal_a_healthy_cluster_is_recovered: RecoveryRefusal breaks RecoversOnlyAsAsked,
    without_live_reads_a_paused_cluster_is_changed: LiveReads breaks StopsWhenPaused,
    without_fresh_probes_a_disruption_costs_the_quorum: FreshProbes breaks KeepsQuorum,
    without_conditional_writes_a_decision_is_overwritten: ConditionalWrites breaks KeepsDecisions,
}
