//! Adds full snapshots to the current history, while its changes go on being followed.

use std::{convert::Infallible, fs::File, io::Write, time::Duration};

use quorate_core::snapshot::RestorePoint as Point;
use quorate_etcd_storage::{Appender, snapshot_revision};
use tokio::time::{Instant, sleep};

use super::context::Context;
use super::plan::{self, Due, Progress};
use super::poll::unwatched;
use super::state::{NewSnapshot, Task};
use crate::agent::backup::description::{Description, describe, recipients};
use crate::agent::backup::restore::{Failure, Restored};
use crate::agent::backup::{changes::AuthChanged, choose::Target, copy::Reading, copy::local, layout, scan};
use crate::agent::files::{Identities, in_background, write_file};
use crate::agent::report::{Cause, Fault};
use crate::agent::{source, space::Space};
use crate::time::now;

const CHECK: Duration = Duration::from_millis(250);
/// After each snapshot, the agent waits this many times as long as it took. Users that change all the time, or a
/// store that refuses every snapshot, must not keep a member busy.
const REST: u32 = 4;
const LONGEST_REST: Duration = Duration::from_secs(300);
/// A guess, for the size of changes before they were compressed.
const COMPRESSION_RATIO: u64 = 5;
/// Each attempt takes the room that the changes need.
const FULL_RETRY: Duration = Duration::from_secs(30);
const SHORTEST_RETRY: Duration = Duration::from_secs(2);

pub async fn run(context: &Context) -> Infallible {
    loop {
        sleep(CHECK).await;
        let Some((history, due, base)) = next(context) else { continue };
        let (started, outcome) = (Instant::now(), take(context, &history, due, base).await);
        let shortest = match &outcome {
            Ok(()) => Duration::ZERO,
            Err(fault) if fault.cause == Cause::Full => FULL_RETRY,
            Err(_) => SHORTEST_RETRY,
        };
        context.state().note(if due == Due::Fold { Task::Fold } else { Task::Snapshot }, outcome.err());
        sleep((started.elapsed() * REST).clamp(shortest, LONGEST_REST)).await;
    }
}

fn next(context: &Context) -> Option<(String, Due, Option<Description>)> {
    let mut state = context.state();
    // While the store takes no changes, it takes no snapshot either. A full one may, and pruning needs a new one.
    let (refusal, settings) = (state.faults.get(&Task::Upload).map(|fault| fault.cause), context.settings());
    let is_full = refusal == Some(Cause::Full) && settings.retention.is_some();
    let current = state.current.as_ref().filter(|_| refusal.is_none() || is_full)?;
    let is_damaged =
        current.base.as_ref().zip(settings.damaged_at).is_some_and(|(base, time)| base.time < time);
    let progress = Progress {
        base: current.base.as_ref(),
        start: current.start,
        recipients: &recipients(&context.args.destination),
        unwatched: current.unwatched?,
        stored: current.stored.unwrap_or_default().revision,
        unfolded_bytes: current.unfolded_bytes,
        is_broken: is_damaged || current.is_intact == Some(false),
    };
    let due = plan::due(&progress, settings.retention.as_ref(), now());
    // The cluster may have compacted much of what the stored changes hold.
    let due = due.map(|due| if is_full { Due::Snapshot } else { due });
    let next = due.map(|due| (current.folder.clone(), due, current.base.clone()));
    if next.is_none() {
        state.note(Task::Snapshot, None);
        state.note(Task::Fold, None);
    }
    next
}

async fn take(context: &Context, history: &str, due: Due, base: Option<Description>) -> Result<(), Fault> {
    // The agent cannot read what it has encrypted.
    let base = base.filter(|_| due == Due::Fold && context.args.destination.encryption.is_none());
    let folded = match base {
        Some(base) => fold(context, history, base).await?,
        None => None,
    };
    let is_folded = folded.is_some();
    let (file, mut description) = match folded {
        Some(folded) => folded,
        None => download(context).await?,
    };
    let Some(start) = context.state().history(history).map(|current| current.start) else { return Ok(()) };
    description.time = description.time.max(start);
    let point = description.point();
    let name = context.file_name(history, &layout::snapshot(point));
    let stored = write_file(&context.store, &name, &file).await?;
    (description.size_bytes, description.checksum) = (stored.size, stored.checksum);
    describe(&context.store, &name, &description).await?;
    eprintln!(
        "Stored a snapshot of {point}, {}",
        if is_folded { "folded from the backup" } else { "from a member" }
    );

    if let Some(current) = context.state().history(history) {
        if !is_folded {
            let marker =
                AuthChanged { snapshot_time: point.time.as_millisecond(), snapshot_revision: point.revision };
            let has_other_users = current.base.as_ref().is_some_and(|base| base.auth != description.auth);
            let earlier = current.new_snapshot.and_then(|it| it.auth_changed);
            current.new_snapshot =
                Some(NewSnapshot { auth_changed: has_other_users.then_some(marker).or(earlier) });
            // The snapshot may be newer than the last poll.
            current.unwatched = None;
            current.is_intact.take_if(|is_intact| !*is_intact);
        }
        (current.base, current.unfolded_bytes) = (Some(description), 0);
    }
    context.rescan.notify_one();
    Ok(())
}

/// A snapshot of a member. Its revision is read from the file, which has more than the member reported beforehand.
async fn download(context: &Context) -> Result<(File, Description), Fault> {
    // During an upgrade, another member's version would make the next snapshot due at once.
    let followed = context.state().followed.clone();
    let source = context.connect(followed.as_deref()).await?;
    require_room(context, source.status.store.size.unsigned_abs())?;
    let failed = |error| source::fault(&source.member, "gave no snapshot", &error);
    let disk = |error| context.scratch_fault(error);
    let auth = unwatched(&source).await.map_err(failed)?.auth;
    let mut file = Appender::new(tempfile::tempfile_in(&context.args.scratch).map_err(disk)?);
    let (mut snapshot, mut time) = (source.client.snapshot().await.map_err(failed)?, None);
    while let Some(bytes) = snapshot.chunk().await.map_err(failed)? {
        time.get_or_insert_with(now);
        file.write_all(&bytes).map_err(disk)?;
    }
    let (file, member) = (file.finish().map_err(disk)?, source.member.clone());
    let copy = file.try_clone().map_err(disk)?;
    let damaged = move |error| {
        Fault::new(Cause::Unreachable, format!("The snapshot from {member} is unusable: {error}"))
    };
    let description = Description {
        owner: context.args.owner.clone(),
        cluster_id: source.status.cluster,
        etcd_version: source.status.version,
        time: time.unwrap_or_else(now),
        revision: in_background(move |_| snapshot_revision(copy).map_err(damaged)).await?,
        size_bytes: 0,
        checksum: String::new(),
        without_quorum: false,
        recipients: recipients(&context.args.destination),
        auth: Some(auth),
    };
    Ok((file, description))
}

/// `None` if the backup cannot be read, or the node lacks the room. A snapshot of the cluster then takes its place.
async fn fold(
    context: &Context,
    folder: &str,
    base: Description,
) -> Result<Option<(File, Description)>, Fault> {
    let history = scan::histories(&context.store, "").await?.into_iter().find(|it| it.folder == folder);
    let Some(history) = history else { return Ok(None) };
    // It holds the old snapshot, the changes and the new snapshot at once, none of them compressed.
    let database = context.state().database_bytes;
    let changes = context.state().history(folder).map_or(0, |current| current.unfolded_bytes);
    let changes =
        changes * if context.args.destination.compression.is_some() { COMPRESSION_RATIO } else { 1 };
    if require_room(context, 2 * database + 2 * changes).is_err() {
        return Ok(None);
    }
    let (store, scratch) = (context.store.clone(), context.args.scratch.clone());
    let folded = in_background(move |runtime| {
        let reading = Reading { runtime, store: &store, identities: &Identities::default() };
        let Restored { replay, point } =
            reading.replay(&history, Target::Latest, &scratch).map_err(|failure| match failure {
                Failure::Unrestorable(why, _) => Fault::new(Cause::Invalid, why),
                Failure::Other(fault) => fault,
            })?;
        let write = || {
            let file = tempfile::tempfile_in(&scratch)?;
            replay.write(file.try_clone()?).map(|_| (file, point))
        };
        write().map_err(|error| local(&store.uri(&history.folder), error))
    });
    match folded.await {
        Ok((file, Point { time, revision })) if revision > base.revision => {
            Ok(Some((file, Description { time, revision, ..base })))
        }
        Err(fault) if fault.cause.is_retryable() => Err(fault),
        other => {
            other.err().iter().for_each(|fault| eprintln!("Cannot fold the changes: {}", fault.message));
            Ok(None)
        }
    }
}

fn require_room(context: &Context, needed: u64) -> Result<(), Fault> {
    let Some(room) = Space::of(&context.args.scratch).ok().and_then(|space| space.room_if_under(needed))
    else {
        return Ok(());
    };
    let (needed, room) = (needed.div_ceil(1 << 30), room >> 30);
    Err(context.scratch_fault(format!("a snapshot needs {needed} GiB, and its node can spare {room} GiB")))
}
