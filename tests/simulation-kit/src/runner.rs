//! Running many schedules, from the command line or from a test.

use std::{
    collections::BTreeMap,
    fmt::{self, Debug},
    io::{Write, stdout},
    num::NonZero,
    ops::Range,
    panic::resume_unwind,
    process::ExitCode,
    thread,
};

use clap::{Parser, ValueEnum};

pub trait Simulator: Sized {
    /// The name of its binary.
    const COMMAND: &'static str;
    /// Something that can be switched off, to show that the checks can fail.
    type Safeguard: ValueEnum + Copy + Debug + Send + Sync + 'static;
    /// How a schedule can end without breaking a promise.
    type Ending: Debug + PartialEq + Send;
    type Promise: Debug + PartialEq + Send;

    fn new(without: Option<Self::Safeguard>) -> Self;

    /// Adds to `trace`, if there is one.
    fn run(&self, seed: u64, trace: Option<Vec<String>>) -> Outcome<Self>;
}

pub struct Outcome<S: Simulator> {
    pub seed: u64,
    pub result: Result<S::Ending, Violation<S::Promise>>,
    /// How often each fault, or each operation of interest, happened.
    pub counts: BTreeMap<&'static str, u64>,
    pub trace: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Violation<P> {
    pub promise: P,
    pub detail: String,
}

impl<P: Debug> fmt::Display for Violation<P> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {}", self.promise, self.detail)
    }
}

/// Runs a schedule for each seed, on every core.
pub fn run_all<S: Simulator>(seeds: Range<u64>, without: Option<S::Safeguard>) -> Vec<Outcome<S>> {
    let cores = thread::available_parallelism().map_or(1, NonZero::get);
    let share = |core| {
        let simulator = S::new(without);
        seeds.clone().skip(core).step_by(cores).map(|seed| simulator.run(seed, None)).collect::<Vec<_>>()
    };
    let mut outcomes: Vec<_> = thread::scope(|scope| {
        let threads: Vec<_> = (0..cores).map(|core| scope.spawn(move || share(core))).collect();
        threads.into_iter().flat_map(|thread| thread.join().unwrap_or_else(|e| resume_unwind(e))).collect()
    });
    outcomes.sort_by_key(|outcome| outcome.seed);
    outcomes
}

pub fn assert_promises_kept<S: Simulator>(seeds: Range<u64>) -> Vec<Outcome<S>> {
    let outcomes = run_all::<S>(seeds, None);
    let replay = |it: &Outcome<S>| {
        Some(format!("cargo run --bin {} -- --seed {}\n  {}", S::COMMAND, it.seed, it.result.as_ref().err()?))
    };
    let broken: Vec<_> = outcomes.iter().filter_map(replay).collect();
    assert!(
        broken.is_empty(),
        "{} schedules failed:\n{}",
        broken.len(),
        broken[..broken.len().min(10)].join("\n")
    );
    outcomes
}

/// The seeds should be ones that pass with every safeguard, so that the missing one is what breaks the promise.
pub fn assert_found<S: Simulator>(mut seeds: Range<u64>, without: S::Safeguard, promise: S::Promise) {
    let simulator = S::new(Some(without));
    let is_found = seeds.any(|seed| simulator.run(seed, None).result.is_err_and(|it| it.promise == promise));
    assert!(is_found, "without {without:?}, no schedule broke {promise:?}");
}

pub fn assert_repeatable<S: Simulator>(seeds: Range<u64>) {
    let (first, second) = (S::new(None), S::new(None));
    for seed in seeds {
        let (run, replay) = (first.run(seed, None), second.run(seed, Some(Vec::new())));
        assert_eq!((run.result, run.counts), (replay.result, replay.counts));
        assert_eq!(first.run(seed, Some(Vec::new())).trace, replay.trace);
    }
}

/// Runs Quorate's controllers against a model of Kubernetes and of their data store.
#[derive(Parser)]
struct Args<Safeguard: ValueEnum + Send + Sync + 'static> {
    /// Replay this one schedule, with a trace.
    #[arg(long, conflicts_with_all = ["schedules", "from"])]
    seed: Option<u64>,
    /// How many schedules to run.
    #[arg(long, default_value_t = 10_000)]
    schedules: u64,
    /// The first seed.
    #[arg(long, default_value_t = 0)]
    from: u64,
    /// Switch a safeguard off.
    #[arg(long, value_enum)]
    without: Option<Safeguard>,
}

pub fn main<S: Simulator>() -> anyhow::Result<ExitCode> {
    let (args, mut out) = (Args::<S::Safeguard>::parse(), stdout());
    let outcomes = match args.seed {
        Some(seed) => vec![S::new(args.without).run(seed, Some(Vec::new()))],
        None => run_all(args.from..args.from.saturating_add(args.schedules), args.without),
    };
    let (mut results, mut counts) = (BTreeMap::<_, u64>::new(), BTreeMap::<_, u64>::new());
    for outcome in &outcomes {
        outcome.trace.iter().try_for_each(|line| writeln!(out, "{line}"))?;
        let label = match &outcome.result {
            Ok(ending) => format!("ended {ending:?}"),
            Err(violation) => {
                writeln!(out, "seed {}: {violation}", outcome.seed)?;
                format!("broke {:?}", violation.promise)
            }
        };
        *results.entry(label).or_default() += 1;
        outcome.counts.iter().for_each(|(what, count)| *counts.entry(what.to_string()).or_default() += count);
    }
    results.iter().chain(&counts).try_for_each(|(label, count)| writeln!(out, "{count:>8} {label}"))?;
    Ok(if outcomes.iter().all(|outcome| outcome.result.is_ok()) {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    })
}
