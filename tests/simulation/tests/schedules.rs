use std::ops::Range;

use quorate_simulation::{Ending, Promise, Safeguard, Simulator, run_all};

const REPLAY: &str = "cargo run --bin quorate-simulation -- --seed";

#[test]
fn two_thousand_schedules_keep_every_promise() {
    assert_promises_kept(0..2000);
}

#[test]
#[ignore = "slow; `cargo xtask test --full` runs it"]
fn eight_thousand_more_do() {
    assert_promises_kept(2000..10_000);
}

fn assert_promises_kept(seeds: Range<u64>) {
    let outcomes = run_all(seeds, None);
    let broken =
        outcomes.iter().filter_map(|o| Some(format!("{REPLAY} {}\n  {}", o.seed, o.result.as_ref().err()?)));
    let broken: Vec<_> = broken.collect();
    assert!(
        broken.is_empty(),
        "{} schedules failed:\n{}",
        broken.len(),
        broken[..broken.len().min(10)].join("\n")
    );

    // Faults that left most clusters beyond repair would test little.
    let count = |ending| outcomes.iter().filter(|outcome| outcome.result == Ok(ending)).count();
    assert!(count(Ending::Ready) > outcomes.len() * 2 / 3);
    for ending in [Ending::Dormant, Ending::AllMembersLost, Ending::QuorumLostForGood] {
        assert!(count(ending) > 0, "no schedule ended {ending:?}");
    }
}

#[test]
fn a_seed_replays_the_same_schedule() {
    let (first, second) = (Simulator::new(None), Simulator::new(None));
    for seed in 0..20 {
        let (run, replay) = (first.run(seed), second.replay(seed));
        assert_eq!((run.result, run.faults, run.plans), (replay.result, replay.faults, replay.plans));
        assert_eq!(first.replay(seed).trace, replay.trace);
    }
}

/// The seeds are those that pass above, so the missing safeguard is what breaks the promise.
fn assert_found(without: Safeguard, promise: Promise) {
    let simulator = Simulator::new(Some(without));
    let breaks = |seed| simulator.run(seed).result.is_err_and(|violation| violation.promise == promise);
    assert!((0..10_000).any(breaks), "without {without:?}, no schedule broke {promise:?}");
}

macro_rules! without {
    ($($test:ident: $safeguard:ident breaks $promise:ident,)*) => {$(
        #[test]
        fn $test() {
            assert_found(Safeguard::$safeguard, Promise::$promise);
        }
    )*};
}

without! {
    without_the_slot_the_victim_changes: Slot breaks KeepsDecisions,
    without_the_read_gate_a_restart_costs_the_quorum: ReadGate breaks KeepsQuorum,
    without_the_handover_a_restart_costs_the_quorum: Handover breaks KeepsQuorum,
    without_its_gate_a_removal_costs_the_quorum: RemovalGate breaks KeepsQuorum,
    without_seals_a_wiped_founder_loses_writes: Sealing breaks KeepsWrites,
    without_waiting_for_the_seal_an_unsealed_member_votes: SealBeforePromotion breaks SealsFirst,
    without_evidence_an_intact_member_is_removed: Evidence breaks RemovesOnlyAsAsked,
    without_the_stop_a_lost_cluster_is_changed: AllMembersLostStop breaks StopsWhenAllLost,
    without_live_reads_a_paused_cluster_is_changed: LiveReads breaks StopsWhenPaused,
    without_a_fresh_survey_a_disruption_costs_the_quorum: FreshSurvey breaks KeepsQuorum,
    without_conditional_writes_a_decision_is_overwritten: ConditionalWrites breaks KeepsDecisions,
}
