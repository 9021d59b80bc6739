//! Gets the database of one point out of a backup. It blocks, so it runs on a thread of its own.

use std::{fs::File, path::Path, pin::pin, time::Duration};

use futures::{StreamExt, TryStreamExt, future::ready};
use quorate_core::snapshot::{BackupTarget, RestorePoint as Point};
use quorate_etcd_storage::Replay;

use super::catalog::{Backup, History, Snapshot};
use super::choose::{self, Refusal, Start, Target};
use super::copy::{Checks, Reading, local};
use super::description::AuthState;
use super::layout::{self, furthest, has_reached};
use super::player::{Player, Stop, UNKNOWN_TTL};
use super::scan;
use crate::agent::files::Source;
use crate::agent::report::{Cause, Fault};

pub struct Restored {
    pub replay: Replay,
    pub point: Point,
}

pub enum Failure {
    /// What is wrong with the files. Every point up to the target may still be good, and no later one.
    Unrestorable(String, Target),
    Other(Fault),
}

impl From<Fault> for Failure {
    fn from(fault: Fault) -> Self {
        Self::Other(fault)
    }
}

fn is_bad_file(fault: &Fault) -> bool {
    matches!(fault.cause, Cause::Invalid | Cause::Missing)
}

fn just_before(point: Point) -> Target {
    Target::Time(point.time.checked_sub(Duration::from_millis(1)).unwrap_or(point.time))
}

impl Reading<'_> {
    /// Restores exactly the target, or fails and names the last good point.
    pub fn restore(
        &self,
        wanted: &BackupTarget,
        confirmed: Option<Point>,
        scratch: &Path,
    ) -> Result<Restored, Fault> {
        let (uri, target) = (self.store.location().uri(), Target::of(wanted));
        let catalog = self.runtime.block_on(scan::catalog(self.store))?;
        let unreadable = catalog.unreadable.clone();
        let chosen = choose::backup(catalog, wanted.cluster.as_deref());
        let mut backup = chosen.map_err(|why| {
            unreadable.clone().unwrap_or(Fault::new(Cause::Invalid, format!("{uri} {why}")))
        })?;
        if let Some(folder) = &backup.folder {
            backup.histories = self.runtime.block_on(scan::histories(self.store, folder))?;
        }
        let subject = format!("The backup of {} in {uri}", backup.owner);
        let start = choose::start(&backup, target, confirmed);
        if let Some(fault) = unreadable.filter(|_| !choose::is_certain(&start, target, confirmed)) {
            let advice = "That file may be a later backup. To leave it out, give the cluster's own folder as the source";
            return Err(Fault::new(fault.cause, format!("{}. {advice}", fault.message)));
        }
        let outcome = match start {
            Ok(Start::History(history, target)) => self.replay(history, target, scratch),
            Ok(Start::Snapshot(snapshot)) => self.alone(snapshot, target, scratch),
            Err(Refusal::AfterEnd) => {
                let why = format!(
                    "{subject} ends before that time. If the cluster has been idle since, its last point has the same data"
                );
                Err(Failure::Unrestorable(why, target))
            }
            Err(Refusal::NotCovered) => {
                Err(Failure::Unrestorable(format!("{subject} has no data {}", wanted.describe()), target))
            }
            Err(Refusal::EndMissing(point)) => Err(Failure::Unrestorable(
                format!("{subject} had reached {point}, but its last files are missing"),
                target,
            )),
        };
        outcome.map_err(|failure| match failure {
            Failure::Other(fault) => fault,
            Failure::Unrestorable(why, limit) => self.with_alternative(backup, &why, limit),
        })
    }

    fn with_alternative(&self, mut backup: Backup, why: &str, limit: Target) -> Fault {
        match self.runtime.block_on(scan::cover(self.store, &mut backup.histories)) {
            Ok(()) => Fault::new(Cause::Invalid, format!("{why}. {}", choose::alternative(&backup, limit))),
            Err(fault) => fault,
        }
    }

    fn open(&self, snapshot: &Snapshot, scratch: &Path) -> Result<Replay, Fault> {
        let uri = self.store.uri(&snapshot.name);
        let file: File = tempfile::tempfile_in(scratch).map_err(|error| local(&uri, error))?;
        let checksum = snapshot.description.as_ref().map(|description| description.checksum.as_str());
        self.copy(&snapshot.name, &file, &Checks { checksum, ..Checks::default() })?;
        Replay::open(file, scratch).map_err(|error| local(&uri, error))
    }

    /// An `EtcdSnapshot`'s file may have later revisions than its description says. Only the latest point keeps them.
    fn alone(&self, snapshot: &Snapshot, target: Target, scratch: &Path) -> Result<Restored, Failure> {
        let restore = || {
            let mut replay = self.open(snapshot, scratch)?;
            if target != Target::Latest {
                replay
                    .truncate(snapshot.point.revision, UNKNOWN_TTL)
                    .map_err(|error| local(&self.store.uri(&snapshot.name), error))?;
            }
            Ok(Restored { point: Point { revision: replay.revision(), ..snapshot.point }, replay })
        };
        restore().map_err(|fault| blame(fault, just_before(snapshot.point)))
    }

    fn auth(&self, snapshot: &Snapshot) -> Result<Option<AuthState>, Fault> {
        Ok(self.runtime.block_on(scan::describe(self.store, &snapshot.name))?.and_then(|it| it.auth))
    }

    /// For a point after a change to users or roles, and before the snapshot that has it.
    fn update_users(
        &self,
        replay: &mut Replay,
        history: &History,
        base: Point,
        seen: AuthState,
        scratch: &Path,
    ) -> Result<(), Failure> {
        let mut from_base = history.snapshots.iter().skip_while(|it| it.point != base);
        let own = from_base.next().map(|it| self.auth(it)).transpose()?.flatten();
        if own.is_none_or(|own| own == seen || own.revision > seen.revision) {
            return Ok(());
        }
        for later in from_base {
            if self.auth(later)? != own {
                replay.take_users_from(
                    self.open(later, scratch).map_err(|fault| blame(fault, Target::Time(base.time)))?,
                );
                return Ok(());
            }
        }
        // The cluster failed before that snapshot. Refusing would lose the later keys too.
        eprintln!("The backup ends before it has the last change to users or roles. They are as at {base}");
        Ok(())
    }

    /// The last snapshot up to the target. If that is damaged, an earlier one with the same users does as well.
    fn base(&self, history: &History, target: Target, scratch: &Path) -> Result<(Replay, Point), Failure> {
        let mut snapshots = history.snapshots.iter().rev().filter(|it| target.includes(it.point));
        let Some(newest) = snapshots.next() else {
            let why = format!(
                "The changes in {} have no snapshot to be applied to",
                self.store.uri(&history.folder)
            );
            return Err(Failure::Unrestorable(why, target));
        };
        let open = |snapshot: &Snapshot| {
            let replay = self.open(snapshot, scratch)?;
            if replay.revision() == snapshot.point.revision {
                return Ok((replay, snapshot.point));
            }
            let uri = self.store.uri(&snapshot.name);
            Err(Fault::new(
                Cause::Invalid,
                format!(
                    "The file {uri} has revision {}, which is not the one in its name",
                    replay.revision()
                ),
            ))
        };
        let fault = match open(newest) {
            Err(fault) if is_bad_file(&fault) => fault,
            opened => return Ok(opened?),
        };
        if let Some((earlier, users)) = snapshots.next().zip(self.auth(newest)?)
            && self.auth(earlier)? == Some(users)
            && let Ok(opened) = open(earlier)
        {
            eprintln!("{}. Starting from the snapshot before it", fault.message);
            return Ok(opened);
        }
        Err(blame(fault, just_before(newest.point)))
    }

    pub fn replay(&self, history: &History, target: Target, scratch: &Path) -> Result<Restored, Failure> {
        let (replay, base) = self.base(history, target, scratch)?;
        // A revision after the snapshot's may have been seen a moment before the snapshot's time.
        let first = layout::hour(base.time.checked_sub(Duration::from_secs(600)).unwrap_or(base.time));
        let hours = &history.hours[history.hours.partition_point(|hour| *hour < first)..];
        let files = scan::changes(self.store, &history.folder, hours);
        let files = files.try_filter(|file| ready(!has_reached(base, file.range.to)));
        let downloads = files.map_ok(async |file| Ok((self.store.read(&file.name).await, file)));
        let mut downloads = pin!(downloads.try_buffered(scan::CONCURRENCY));

        let folder = self.store.uri(&history.folder);
        let (mut player, mut covered) = (Player::new(replay, base, target), base);
        let broken = |why: String, last: Point| {
            Fault::new(Cause::Invalid, format!("{why}. The last good point is {last}"))
        };
        let gap = |last: Point, next: Point| {
            broken(format!("The changes in {folder} from {last} to {next} are missing"), last)
        };
        while !target.is_reached_at(covered) && player.stop.is_none() {
            let Some((download, file)) = self.runtime.block_on(downloads.next()).transpose()? else {
                match history.end().filter(|end| !has_reached(covered, *end)) {
                    Some(end) => return Err(gap(covered, end).into()),
                    None => break,
                }
            };
            if !has_reached(covered, file.range.from) {
                return Err(gap(covered, file.range.from).into());
            }
            let played = download.and_then(|download| {
                let mut source = Source::new(self.runtime, self.store.uri(&file.name), download);
                source.read(self.identities, |content, _| {
                    player.play(content, history.cluster_id, file.range).map(Ok)
                })
            });
            played
                .map_err(|fault| if is_bad_file(&fault) { broken(fault.message, covered) } else { fault })?;
            covered = furthest(covered, file.range.to);
        }

        let Player { mut replay, point, auth, stop, .. } = player;
        match stop {
            None | Some(Stop::Arrived) => {
                auth.map_or(Ok(()), |seen| self.update_users(&mut replay, history, base, seen, scratch))?;
                Ok(Restored { replay, point })
            }
            Some(Stop::Failed(error)) => Err(local(&folder, error).into()),
            Some(Stop::TimeUnknown { after, before }) => {
                let why = format!(
                    "The agent was not following the cluster from {after} to {before}, so it is not known when revision {} \
                     was written. Choose a time outside that period, or a revision",
                    point.revision + 1
                );
                Err(broken(why, Point { time: after.max(point.time), ..point }).into())
            }
            Some(Stop::NeedsSnapshot(snapshot)) => {
                let why = format!(
                    "Users or roles changed, and the snapshot that has them is missing from {folder}: {snapshot}"
                );
                Err(Failure::Unrestorable(why, just_before(snapshot)))
            }
        }
    }
}

/// A snapshot that is damaged or missing leaves only the points up to `limit`.
fn blame(fault: Fault, limit: Target) -> Failure {
    if is_bad_file(&fault) { Failure::Unrestorable(fault.message, limit) } else { Failure::Other(fault) }
}
