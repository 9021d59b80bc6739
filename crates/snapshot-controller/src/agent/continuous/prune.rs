//! Lists the backup's folder to find what can be restored, and removes what has expired.

use std::time::Duration;

use futures::{StreamExt, TryStreamExt, stream};
use tokio::time::{Instant, timeout};

use super::context::{Context, Settings};
use super::plan::{self, Expired};
use super::state::Task;
use crate::agent::backup::catalog::History;
use crate::agent::backup::layout::{self, has_reached};
use crate::agent::backup::{description, scan};
use crate::agent::report::{Cause, Fault};
use crate::time::now;

/// How often the last listing is checked for files that have expired. That needs no request.
const CHECK: Duration = Duration::from_secs(5);
/// A listing shows files that something else has removed.
const RESCAN: Duration = Duration::from_secs(6 * 3600);
const PRUNE_RETRY: Duration = Duration::from_secs(120);

/// It does not depend on any write succeeding, so a full claim is still pruned.
///
/// Returns if another agent has started a later history, as one on a node that is cut off can. The next run continues that.
pub async fn run(context: &Context) -> Fault {
    let (mut histories, mut scan_at, mut prune_at) = (Vec::new(), Instant::now(), Instant::now());
    loop {
        if Instant::now() >= scan_at {
            let scanned = rescan(context).await;
            context.state().note(Task::Scan, scanned.as_ref().err().cloned());
            scan_at += if scanned.is_ok() { scan_at.elapsed() + RESCAN } else { Duration::ZERO };
            histories = scanned.unwrap_or_default();
            let is_later =
                |last: &&History| context.state().current.as_ref().is_some_and(|own| last.start > own.start);
            if let Some(later) = histories.last().filter(is_later) {
                return Fault::new(
                    Cause::Interrupted,
                    format!("Another agent has started the history {}", later.folder),
                );
            }
        }
        let Settings { retention, may_prune, .. } = context.settings();
        let retention = retention.filter(|_| may_prune && Instant::now() >= prune_at);
        let expired = retention.map(|retention| plan::expired(&histories, &retention, now()));
        if let Some(expired) = expired.filter(|it| *it != Expired::default()) {
            let outcome = prune(context, &histories, &expired).await;
            prune_at = Instant::now() + if outcome.is_ok() { CHECK } else { PRUNE_RETRY };
            context.state().note(Task::Prune, outcome.err());
            context.rescan.notify_one();
        }
        if timeout(CHECK, context.rescan.notified()).await.is_ok() {
            scan_at = Instant::now();
        }
    }
}

async fn rescan(context: &Context) -> Result<Vec<History>, Fault> {
    let before = context.state().current.as_ref().map(|it| (it.folder.clone(), it.base.clone(), it.stored));
    let mut histories = scan::histories(&context.store, "").await?;
    scan::cover(&context.store, &mut histories).await?;

    let mut state = context.state();
    let earlier_end = state.ranges.iter().flatten().last().map(|range| range.to);
    let mut ranges: Vec<_> = histories.iter().flat_map(History::ranges).collect();
    // The files do not show for how long the cluster was idle after the last change.
    for range in ranges.iter_mut().rev().take(1) {
        range.to = earlier_end
            .filter(|end| end.revision == range.to.revision)
            .map_or(range.to, |end| end.max(range.to));
    }
    state.ranges = Some(ranges);
    if let Some((folder, Some(base), stored)) = before
        && let Some(current) = state.history(&folder).filter(|current| current.base.as_ref() == Some(&base))
    {
        let history = histories.last().filter(|history| history.folder == folder);
        let has_base =
            history.is_some_and(|history| history.snapshots.iter().any(|it| it.point == base.point()));
        let end = history.and_then(|history| history.ranges().pop()).map(|range| range.to);
        current.is_intact =
            Some(has_base && end.is_some_and(|end| has_reached(end, stored.unwrap_or_default())));
        current.unfolded_bytes = history.map_or(0, |history| history.unfolded_bytes);
    }
    state.advance();
    Ok(histories)
}

/// Snapshots go first, and then changes from the oldest on. So if this is cut short, no range has a hole.
async fn prune(context: &Context, histories: &[History], expired: &Expired) -> Result<(), Fault> {
    let store = &context.store;
    for snapshot in &expired.snapshots {
        description::remove(store, snapshot).await?;
    }
    for history in histories {
        if let Some((_, up_to)) = expired.changes.iter().find(|(folder, _)| *folder == history.folder) {
            for hour in history.hours.iter().filter(|hour| **hour <= layout::hour(up_to.time)) {
                let files = scan::changes_of(store, &history.folder, hour).await?;
                let files = stream::iter(&files)
                    .filter(|file| std::future::ready(has_reached(*up_to, file.range.to)));
                files
                    .map(|file| store.remove(&file.name))
                    .buffered(scan::CONCURRENCY)
                    .try_collect::<()>()
                    .await?;
                // The uploader may be about to write to the current hour's folder.
                if *hour < layout::hour(now()) {
                    store.remove_if_empty(&format!("{}/{hour}", history.folder));
                }
            }
        }
        store.remove_if_empty(&history.folder);
    }
    Ok(())
}

/// Removes what a killed agent left on a claim. Call it before anything is written.
pub async fn remove_partial_files(context: &Context) -> Result<(), Fault> {
    let store = &context.store;
    let Some(history) = store.list("").await?.folders.pop() else { return Ok(()) };
    let last_hour = store.list(&history).await?.folders.pop().map(|hour| format!("{history}/{hour}"));
    for folder in last_hour.into_iter().chain([history]) {
        for (name, _) in
            store.list(&folder).await?.files.iter().filter(|(name, _)| name.ends_with(".partial"))
        {
            store.remove(&format!("{folder}/{name}")).await?;
        }
    }
    Ok(())
}
