//! The commands that move snapshot files, and that work on a member's volume. Each runs in a Pod of the
//! cluster's namespace, which is given the claim and the Secrets that it needs, and no access to the
//! Kubernetes API.

mod checker;
mod fetch;
mod json;
mod monitor;
mod raise_revision;
mod report;
mod save;
mod source;
mod space;
mod store;

use std::{path::PathBuf, process::ExitCode};

use clap::{Parser, Subcommand};
use json::json;
use quorate_core::snapshot::Location;
pub use report::{Cause, Fault, Report, Saved};
pub use source::Member;
use store::Store;
use tokio::signal::unix::{SignalKind, signal};

#[derive(Parser)]
#[command(version)]
struct Args {
    #[command(subcommand)]
    command: Command,

    /// Where a location's claim is mounted
    #[arg(long, global = true, default_value = Location::MOUNT)]
    mount: PathBuf,

    /// A file to write the outcome to, as JSON
    #[arg(long, global = true)]
    report: Option<PathBuf>,
}

#[derive(Subcommand)]
enum Command {
    /// Streams a snapshot from the best of some members, verifies it and publishes it
    Save(save::Args),
    /// Copies a snapshot to a local file and verifies it
    Fetch(fetch::Args),
    /// Removes a snapshot's file, if it is there
    Remove {
        /// The file, as JSON
        #[arg(long, value_parser = json::<Location>)]
        location: Location,
    },
    /// Reports a member's free space, and the state of its files while etcd is not running
    MonitorVolume(monitor::Args),
    /// Raises a stopped member's revision, and marks all earlier ones as compacted
    RaiseRevision(raise_revision::Args),
}

/// Whether this process was started as the agent rather than as the controller.
pub fn is_called() -> bool {
    std::env::args_os().nth(1).is_some_and(|word| word.to_str().is_some_and(Command::has_subcommand))
}

pub fn main() -> ExitCode {
    let args = Args::parse();
    let outcome = match tokio::runtime::Builder::new_current_thread().enable_all().build() {
        Ok(runtime) => runtime.block_on(run(&args)),
        Err(error) => Err(Fault::new(Cause::Interrupted, format!("The agent cannot start: {error}"))),
    };
    let report = outcome.unwrap_or_else(Report::Failed);
    let json = serde_json::json!(report).to_string();
    if let Some(Err(error)) = args.report.map(|path| std::fs::write(path, &json)) {
        eprintln!("Cannot write the report: {error}");
    }
    let Report::Failed(fault) = report else {
        println!("{json}");
        return ExitCode::SUCCESS;
    };
    eprintln!("{}", fault.message);
    match fault.cause {
        Cause::Invalid => u8::try_from(Location::EXIT_INVALID).map_or(ExitCode::FAILURE, ExitCode::from),
        Cause::Unreachable
        | Cause::Denied
        | Cause::Unavailable
        | Cause::Refused
        | Cause::Full
        | Cause::Exists
        | Cause::Interrupted => ExitCode::FAILURE,
    }
}

async fn run(args: &Args) -> Result<Report, Fault> {
    let stop = stopped();
    let work = match &args.command {
        Command::Save(save) => return save::run(save, &args.mount, stop).await.map(Report::Saved),
        Command::MonitorVolume(monitor) => {
            // Install the signal handlers first. For a monitor, a signal is the normal way to end.
            return tokio::select! { biased; _ = stop => Ok(Report::Done), fault = monitor::run(monitor) => Err(fault) };
        }
        Command::RaiseRevision(args) => return raise_revision::run(args).map(|()| Report::Done),
        Command::Fetch(fetch) => futures::future::Either::Left(fetch::run(fetch, &args.mount)),
        Command::Remove { location } => {
            futures::future::Either::Right(async { Store::open(location, &args.mount)?.remove().await })
        }
    };
    tokio::select! { done = work => done.map(|()| Report::Done), fault = stop => Err(fault) }
}

/// A container's first process ignores the signals that it does not handle.
async fn stopped() -> Fault {
    match (signal(SignalKind::terminate()), signal(SignalKind::interrupt())) {
        (Ok(mut terminate), Ok(mut interrupt)) => {
            tokio::select! { _ = terminate.recv() => {}, _ = interrupt.recv() => {} }
        }
        _ => std::future::pending().await,
    }
    Fault::new(Cause::Interrupted, "The agent was told to stop")
}
