//! Stores files of changes, in order. It retries each until it is stored, so the backup has no gap.

use std::{fs::File, path::Path, time::Duration};

use tokio::{sync::mpsc::UnboundedReceiver, time::sleep};

use super::{context::Context, journal::Sealed, state::Task};
use crate::agent::report::{Cause, Fault};
use crate::agent::{backup::layout, files::write_file};

const RETRY: Duration = Duration::from_secs(2);

/// Returns once the follower has gone, and everything that it handed over is stored.
pub async fn run(context: &Context, mut queue: UnboundedReceiver<Sealed>) {
    while let Some(Sealed { history, file, caught_up }) = queue.recv().await {
        let mut stored_size = 0;
        if let Some((path, range, _)) = &file {
            let name = context.file_name(&history, &layout::changes(*range));
            stored_size = loop {
                let outcome = upload(context, &name, path).await;
                context.state().note(Task::Upload, outcome.clone().err());
                match outcome {
                    Ok(size) => break size,
                    Err(_) => sleep(RETRY).await,
                }
            };
        }
        let mut state = context.state();
        state.pending_bytes -= file.as_ref().map_or(0, |(.., size)| *size);
        if let Some(current) = state.history(&history) {
            current.stored = file.map(|(_, range, _)| range.to).or(current.stored);
            current.caught_up = caught_up;
            current.unfolded_bytes += stored_size;
            state.advance();
        } else if file.is_some() {
            context.rescan.notify_one();
        }
    }
}

/// Returns the size that it has in the store.
async fn upload(context: &Context, name: &str, path: &Path) -> Result<u64, Fault> {
    let file = File::open(path).map_err(|error| context.scratch_fault(error))?;
    match write_file(&context.store, name, &file).await {
        // The name says exactly what is in it, so this is from an attempt whose response was lost.
        Err(Fault { cause: Cause::Exists, .. }) => Ok(0),
        written => written.map(|stored| stored.size),
    }
}
