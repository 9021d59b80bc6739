use std::{
    collections::BTreeMap,
    io::{Write, stdout},
    process::ExitCode,
};

use clap::Parser;
use quorate_simulation::{Safeguard, Simulator, run_all};

/// Runs Quorate's planners against a model of Kubernetes and etcd.
#[derive(Parser)]
struct Args {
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
    #[arg(long)]
    without: Option<Safeguard>,
}

fn main() -> anyhow::Result<ExitCode> {
    let (args, mut out) = (Args::parse(), stdout());
    let outcomes = match args.seed {
        Some(seed) => vec![Simulator::new(args.without).replay(seed)],
        None => run_all(args.from..args.from.saturating_add(args.schedules), args.without),
    };
    let mut tally = BTreeMap::<_, u64>::new();
    for outcome in &outcomes {
        outcome.trace.iter().try_for_each(|line| writeln!(out, "{line}"))?;
        let label = match &outcome.result {
            Ok(ending) => format!("ended {ending:?}"),
            Err(violation) => {
                writeln!(out, "seed {}: {violation}", outcome.seed)?;
                format!("broke {:?}", violation.promise)
            }
        };
        *tally.entry(label).or_default() += 1;
    }
    tally.iter().try_for_each(|(label, count)| writeln!(out, "{count:>7} {label}"))?;
    let (faults, plans) = outcomes.iter().fold((0, 0), |(f, p), o| (f + o.faults, p + o.plans));
    writeln!(out, "{faults} faults and edits, {plans} plans")?;
    Ok(if outcomes.iter().all(|outcome| outcome.result.is_ok()) {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    })
}
