use std::ops::Range;

use quorate_broker_simulation::{BrokerSimulator, Ending, Fault, Promise, Safeguard};
use quorate_simulation_kit::{Simulator, assert_promises_kept, assert_repeatable};

#[test]
fn schedules_keep_every_promise() {
    check(0..64);
}

#[test]
#[ignore = "slow; `cargo xtask test --full` runs it"]
fn three_thousand_more_do() {
    check(64..3064);
}

fn check(seeds: Range<u64>) {
    let outcomes = assert_promises_kept::<BrokerSimulator>(seeds);
    // Faults that left most clusters beyond repair would test little.
    let count = |ending| outcomes.iter().filter(|outcome| outcome.result == Ok(ending)).count();
    assert!(count(Ending::Ready) > outcomes.len() * 2 / 3 && count(Ending::BeyondRepair) > 0);
}

#[test]
fn a_seed_replays_the_same_schedule() {
    assert_repeatable::<BrokerSimulator>(0..2);
}

/// Searches only the schedules that begin with `first`, which is quicker.
fn assert_found(without: Safeguard, first: Fault, promise: Promise) {
    let simulator = BrokerSimulator::new(Some(without));
    let breaks = |seed: &u64| simulator.run(*seed, None).result.is_err_and(|it| it.promise == promise);
    let seed = (0..).filter(|seed| Fault::first(*seed) == first).take(100).find(breaks);
    assert!(seed.is_some(), "without {without:?}, no schedule broke {promise:?}");
    let with_it = seed.map(|seed| BrokerSimulator::new(None).run(seed, None).result);
    assert!(matches!(with_it, Some(Ok(_))), "seed {seed:?} fails with the safeguard too: {with_it:?}");
}

macro_rules! without {
    ($($test:ident: $safeguard:ident after $first:ident breaks $promise:ident,)*) => {$(
        #[test]
        fn $test() {
            assert_found(Safeguard::$safeguard, Fault::$first, Promise::$promise);
        }
    )*};
}

without! {
    without_grants_a_broker_is_disrupted_unasked: Grants after NewImage breaks NeedsGrant,
    without_the_drain_a_leader_is_stopped: Drain after NewImage breaks DrainsFirst,
    without_waiting_for_recovery_two_are_disrupted: Recovery after NewImage breaks OneDisruption,
    without_settling_late_health_is_believed: Settling after NewImage breaks OneDisruption,
    without_new_seeds_empty_brokers_form_a_cluster: Seeds after WipeAll breaks KeepsCluster,
    without_retain_a_stranded_volume_is_lost: Retain after LoseNode breaks KeepsData,
    without_the_policy_a_teardown_loses_claims: DeletionPolicy after DeleteCluster breaks KeepsData,
    without_versions_an_upgrade_stops_halfway: Versions after Upgrade breaks Converges,
    without_expiry_old_answers_hide_an_outage: AnswersExpire after WipeAll breaks TellsTheTruth,
}
