use std::{
    collections::BTreeMap,
    io::{Write, stdout},
    process::ExitCode,
};

use clap::Parser;
use quorate_broker_simulation::{Safeguard, Simulator};

/// Runs Quorate's broker planners against a model of Kubernetes and Redpanda.
#[derive(Parser)]
struct Args {
    /// Replay this one schedule, with a trace.
    #[arg(long, conflicts_with_all = ["schedules", "from"])]
    seed: Option<u64>,
    /// How many schedules to run.
    #[arg(long, default_value_t = 1000)]
    schedules: u64,
    /// The first seed.
    #[arg(long, default_value_t = 0)]
    from: u64,
    /// Switch a safeguard off.
    #[arg(long)]
    without: Option<Safeguard>,
}

fn main() -> anyhow::Result<ExitCode> {
    let (args, mut out, simulator) = (Args::parse(), stdout(), Simulator::new()?);
    let outcomes = match args.seed {
        Some(seed) => vec![simulator.replay(seed, args.without)],
        None => simulator.run_all(args.from..args.from.saturating_add(args.schedules), args.without),
    };
    let mut tally = BTreeMap::<_, u64>::new();
    for outcome in &outcomes {
        outcome.trace.iter().try_for_each(|line| writeln!(out, "{line}"))?;
        if let Err(violation) = &outcome.result {
            writeln!(out, "seed {}: {violation}", outcome.seed)?;
        }
        *tally.entry(outcome.result.as_ref().map_err(|violation| violation.promise)).or_default() += 1;
    }
    tally.iter().try_for_each(|(result, count)| writeln!(out, "{count:>7} {result:?}"))?;
    writeln!(out, "{} plans", outcomes.iter().map(|outcome| outcome.plans).sum::<u64>())?;
    Ok(if tally.keys().all(Result::is_ok) { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
