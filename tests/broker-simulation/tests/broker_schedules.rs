#![allow(clippy::unwrap_used, reason = "a failure in a helper is a failed test")]

use std::sync::LazyLock;

use quorate_broker_simulation::{Ending, Fault, Promise, Safeguard, Simulator};

const REPLAY: &str = "cargo run --bin quorate-broker-simulation -- --seed";
static SIMULATOR: LazyLock<Simulator> = LazyLock::new(|| Simulator::new().unwrap());

#[test]
fn schedules_keep_every_promise() {
    let outcomes = SIMULATOR.run_all(0..64, None);
    let broken =
        outcomes.iter().filter_map(|o| Some(format!("{REPLAY} {}\n  {}", o.seed, o.result.as_ref().err()?)));
    let broken: Vec<_> = broken.collect();
    assert!(broken.is_empty(), "{} schedules failed:\n{}", broken.len(), broken.join("\n"));

    // Faults that left most clusters beyond repair would test little.
    let count = |ending| outcomes.iter().filter(|outcome| outcome.result == Ok(ending)).count();
    assert!(count(Ending::Ready) > outcomes.len() * 2 / 3 && count(Ending::BeyondRepair) > 0);
}

#[test]
fn a_seed_replays_the_same_schedule() {
    for seed in 0..2 {
        let (run, replay) = (SIMULATOR.run(seed, None), SIMULATOR.replay(seed, None));
        assert_eq!((run.result, run.plans), (replay.result, replay.plans));
    }
}

/// Searches only the schedules that begin with `opening`, which is quicker.
fn assert_found(without: Safeguard, opening: Fault, promise: Promise) {
    let breaks =
        |seed: &u64| SIMULATOR.run(*seed, Some(without)).result.is_err_and(|it| it.promise == promise);
    let seed = (0..).filter(|seed| Fault::opening(*seed) == opening).take(100).find(breaks);
    assert!(seed.is_some(), "without {without:?}, no schedule broke {promise:?}");
    let with_it = SIMULATOR.run(seed.unwrap(), None).result;
    assert!(with_it.is_ok(), "{REPLAY} {}\n  {with_it:?}", seed.unwrap());
}

macro_rules! without {
    ($($test:ident: $safeguard:ident after $opening:ident breaks $promise:ident,)*) => {$(
        #[test]
        fn $test() {
            assert_found(Safeguard::$safeguard, Fault::$opening, Promise::$promise);
        }
    )*};
}

without! {
    without_grants_a_broker_is_disrupted_unasked: Grants after NewImage breaks NeedsGrant,
    without_the_drain_a_leader_is_stopped: Drain after NewImage breaks DrainsFirst,
    without_waiting_for_recovery_two_are_disrupted: Recovery after NewImage breaks OneDisruption,
    without_settling_late_health_is_believed: Settling after NewImage breaks OneDisruption,
    without_new_seeds_empty_brokers_found_a_cluster: Seeds after WipeAll breaks KeepsCluster,
    without_retain_a_stranded_volume_is_lost: Retain after LoseNode breaks KeepsData,
    without_the_policy_a_teardown_loses_claims: DeletionPolicy after DeleteCluster breaks KeepsData,
    without_expiry_old_answers_hide_an_outage: AnswersExpire after WipeAll breaks TellsTheTruth,
}
