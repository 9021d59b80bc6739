//! `follow`: one cluster's continuous backup.
//!
//! Four tasks run side by side: one follows the cluster, one uploads its changes, one adds full snapshots, and one
//! prunes. The store is the agent's only durable state.

mod context;
mod follow;
mod journal;
pub mod plan;
mod poll;
mod prune;
mod segment;
mod snapshots;
mod state;
mod upload;

use std::{fs, path::Path, pin::pin, sync::Arc, time::Duration};

use context::Context;
pub use context::{Args, Settings};
use follow::Follower;
pub use state::BackupReport;
use state::Task;
use tokio::sync::mpsc;
use tokio::time::{sleep, timeout};

use super::report::{Cause, Fault};
use super::{server, store::Store};
use crate::time::now;

pub const PATH: &str = "/backup";
/// For the last changes to be stored. The Pod's grace period is 10 s.
const LAST_UPLOAD: Duration = Duration::from_secs(8);
/// How many seconds in a row a bucket may refuse the agent.
const REFUSED_SECONDS: u32 = 30;

pub async fn run(args: &Args, mount: &Path, stop: impl Future<Output = Fault>) -> Result<(), Fault> {
    let store = Store::open(&args.destination, mount)?.folder(&args.owner.folder());
    let context = Arc::new(Context {
        args: args.clone(),
        store,
        state: Default::default(),
        rescan: Default::default(),
    });
    let leftovers = fs::read_dir(&args.scratch).map_err(|error| context.scratch_fault(error))?.flatten();
    for entry in leftovers.filter(|entry| entry.file_name().to_string_lossy().starts_with(segment::PREFIX)) {
        _ = fs::remove_file(entry.path());
    }
    if args.destination.pvc.is_some() {
        _ = prune::remove_partial_files(&context).await;
    }

    let shared = context.clone();
    let report = move || Ok(serde_json::json!(shared.state().report(shared.store.location().uri(), now())));
    let (uploads, queue) = mpsc::unbounded_channel();
    let (mut follower, mut uploader) = (Follower::new(&context, uploads), pin!(upload::run(&context, queue)));
    let outcome = tokio::select! {
        biased;
        _ = stop => Ok(()),
        Err(fault) = server::serve(args.port, PATH, report) => Err(fault),
        () = &mut uploader => return Ok(()),
        Err(fault) = follower.run() => Err(fault),
        never = snapshots::run(&context) => match never {},
        fault = lasting_refusal(&context), if args.destination.pvc.is_none() => Err(fault),
        fault = prune::run(&context) => Err(fault),
    };
    let flushed = if outcome.is_ok() { follower.flush() } else { Ok(()) };
    drop(follower);
    _ = timeout(LAST_UPLOAD, uploader).await;
    outcome.and(flushed)
}

/// A bucket's keys are in the environment, so only a restart of the container gets those that have replaced them.
async fn lasting_refusal(context: &Context) -> Fault {
    let mut seconds = 0;
    loop {
        sleep(Duration::from_secs(1)).await;
        let state = context.state();
        let mut faults =
            [Task::Upload, Task::Follow, Task::Scan].into_iter().filter_map(|task| state.faults.get(&task));
        match faults.find(|fault| fault.cause == Cause::Refused) {
            Some(fault) if seconds >= REFUSED_SECONDS => return fault.clone(),
            Some(_) => seconds += 1,
            None => seconds = 0,
        }
    }
}
