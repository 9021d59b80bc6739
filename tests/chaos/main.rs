//! Injects random edits and faults into real clusters under load, and checks the result from outside. See
//! `docs/chaos.md`.

mod brokers;
mod client;
mod executor;
mod history;
mod inject;
mod invariants;
mod observe;
mod operate;
mod porcupine;
mod recover;
mod run;
mod safety;
mod schedule;

use std::{fs, path::Path, process::ExitCode, time::Duration};

use anyhow::{Result, ensure};
use clap::Parser;
use xtask::{chaos::Options, workspace};

use crate::{brokers::Brokers, schedule::Schedule};

#[tokio::main(worker_threads = 2)]
async fn main() -> ExitCode {
    match start(Options::parse()).await {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

async fn start(options: Options) -> Result<()> {
    if let Some(dir) = &options.judge {
        return check_history(dir);
    }
    if options.brokers {
        let brokers = Brokers::start(options.seed).await?;
        return brokers.run(Duration::from_secs_f64(options.minutes * 60.0), || false).await;
    }
    let random = Schedule::random(options.seed, (options.minutes * 60_000.0) as history::Time);
    let (name, schedule) = match options.flaw {
        Some(flaw) => ("flaw".to_owned(), Schedule::with_flaw(flaw)),
        None if options.smoke => ("smoke".to_owned(), Schedule::smoke_test()),
        None => {
            (format!("seed-{}", options.seed), if options.upgrade { random.with_upgrade() } else { random })
        }
    };
    if options.list {
        schedule.steps.iter().for_each(|step| println!("{:>7}  {step}", history::seconds(step.at)));
        return Ok(());
    }
    xtask::lab::Lab::current()?;
    let dir = workspace::root().join(format!("target/chaos/{name}-{}", std::process::id()));
    fs::create_dir_all(&dir)?;
    println!("Running {name} for {}, on {}", history::seconds(schedule.length), schedule.clusters.join(", "));
    let outcome = run::run(&schedule, &dir).await.and_then(|()| check_history(&dir));
    if outcome.is_ok() && !options.keep {
        fs::remove_dir_all(&dir)?;
    } else {
        println!("The history and the logs are in {}", dir.display());
    }
    outcome
}

fn check_history(dir: &Path) -> Result<()> {
    let mut verdict = invariants::check(&history::read(&dir.join(history::FILE))?);
    for register in porcupine::not_linearizable(&verdict.registers, dir)? {
        verdict.failures.push(format!("{register} is not linearizable; see {register}.html"));
    }
    print!("\n{verdict}");
    ensure!(verdict.failures.is_empty(), "the run failed");
    Ok(())
}
