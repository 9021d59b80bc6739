//! The commands that write and read backups, and that work on a member's volume. Each runs in a Pod of the
//! cluster's namespace, which is given the claim and the Secrets that it needs, and no access to the
//! Kubernetes API.

pub mod backup;
mod checker;
pub mod continuous;
mod export;
mod fetch;
pub mod files;
mod list;
mod monitor;
mod network;
mod report;
mod room;
mod save;
mod server;
mod source;
mod space;
mod store;
mod verify;

use std::path::{Path, PathBuf};
use std::{process::ExitCode, time::Duration};

use clap::{Parser, Subcommand};
use futures::future::{FutureExt, LocalBoxFuture, TryFutureExt};
use network::once_connected;
use quorate_core::snapshot::Location;
use quorate_etcd_storage::{DataDir, raise_member_revision};
pub use report::{Cause, Fault, Report, Saved};
pub use source::Member;
use store::Store;
use tokio::signal::unix::{SignalKind, signal};
use tokio::time::{Instant, timeout};

use crate::json;

const LONGEST_WAIT: Duration = Duration::from_secs(3600);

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

    /// For how many seconds after the start to retry a member or a destination that cannot be reached
    #[arg(long, global = true, default_value = "0", value_name = "SECONDS")]
    await_network: u16,
}

#[derive(Subcommand)]
enum Command {
    /// Streams a snapshot from the best of some members, verifies it and publishes it
    Save(save::Args),
    /// Stores a cluster's changes as they happen, until it is stopped
    Follow(continuous::Args),
    /// Copies a snapshot, or a point of a backup, to a local file and verifies it
    Fetch(fetch::Args),
    /// Writes a point of a backup to standard output
    Export(export::Args),
    /// Lists the backups in a location
    List(list::Args),
    /// Restores the latest backup, and starts a throwaway etcd on it
    Verify(verify::Args),
    /// Does nothing for an hour, so that other commands can be run in its Pod
    Wait,
    /// Copies this program, so that a container with another image can run it
    Install {
        #[arg(long)]
        to: PathBuf,
    },
    /// Removes a snapshot's file, if it is there
    Remove {
        /// The file, as JSON
        #[arg(long, value_parser = json::<Location>)]
        location: Location,
    },
    /// Reports a member's free space, and the state of its files while etcd is not running
    MonitorVolume(monitor::Args),
    /// Raises a stopped member's revision, and marks all earlier ones as compacted
    RaiseRevision {
        /// The data directory of a stopped member that is alone in its cluster
        #[arg(long)]
        data_dir: PathBuf,

        /// The revision at which etcd is to start
        #[arg(long, value_parser = clap::value_parser!(i64).range(1..))]
        to: i64,
    },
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
        if !matches!(args.command, Command::Export(_) | Command::List(_)) {
            println!("{json}");
        }
        return ExitCode::SUCCESS;
    };
    eprintln!("{}", fault.message);
    let invalid = u8::try_from(Location::EXIT_INVALID).map_or(ExitCode::FAILURE, ExitCode::from);
    if matches!(fault.cause, Cause::Invalid | Cause::NoKey) { invalid } else { ExitCode::FAILURE }
}

async fn run(args: &Args) -> Result<Report, Fault> {
    let (stop, deadline) = (stopped(), Instant::now() + Duration::from_secs(args.await_network.into()));
    let mount = &args.mount;
    // The signal handlers are installed first. For those that run until they are stopped, a signal is no failure.
    let work = match &args.command {
        Command::Save(save) => return save::run(save, mount, deadline, stop).await.map(Report::Saved),
        Command::Follow(follow) => return continuous::run(follow, mount, stop).await.map(|()| Report::Done),
        Command::MonitorVolume(monitor) => {
            return tokio::select! { biased; _ = stop => Ok(Report::Done), Err(fault) = monitor::run(monitor) => Err(fault) };
        }
        Command::Wait => return Ok(timeout(LONGEST_WAIT, stop).map(|_| Report::Done).await),
        Command::RaiseRevision { data_dir, to } => return raise_revision(data_dir, *to),
        Command::Install { to } => return install(to),
        Command::Fetch(fetch) => done(once_connected(deadline, async || fetch::run(fetch, mount).await)),
        Command::Export(export) => done(once_connected(deadline, async || export::run(export, mount).await)),
        Command::List(list) => done(
            once_connected(deadline, async || list::run(list, mount).await).map_ok(|text| print!("{text}")),
        ),
        Command::Remove { location } => {
            done(once_connected(deadline, async || remove(location, mount).await))
        }
        Command::Verify(verify) => once_connected(deadline, async || verify::run(verify, mount).await)
            .map_ok(Report::Verified)
            .boxed_local(),
    };
    tokio::select! { report = work => report, fault = stop => Err(fault) }
}

fn done<'a>(work: impl Future<Output = Result<(), Fault>> + 'a) -> LocalBoxFuture<'a, Result<Report, Fault>> {
    work.map_ok(|()| Report::Done).boxed_local()
}

async fn remove(file: &Location, mount: &Path) -> Result<(), Fault> {
    let (store, name) = Store::of_file(file, mount)?;
    backup::description::remove(&store, &name).await
}

fn install(to: &Path) -> Result<Report, Fault> {
    let copied = std::env::current_exe().and_then(|program| std::fs::copy(program, to));
    let fault =
        |error| Fault::new(Cause::Refused, format!("Cannot copy the agent to {}: {error}", to.display()));
    copied.map(|_| Report::Done).map_err(fault)
}

/// Keeps a recovered cluster's revision from going backwards.
fn raise_revision(dir: &Path, to: i64) -> Result<Report, Fault> {
    let revision = raise_member_revision(&DataDir(dir.into()), to).map_err(|error| {
        Fault::new(Cause::Refused, format!("Cannot raise the revision in {}: {error}", dir.display()))
    })?;
    eprintln!("etcd will start at revision {revision}");
    Ok(Report::Done)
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
