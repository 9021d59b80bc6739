//! Applies files of changes to a snapshot, up to a target.

use std::io::{self, BufRead};

use k8s_openapi::jiff::Timestamp;
use quorate_core::ClusterId;
use quorate_core::snapshot::{RestorableRange as Range, RestorePoint as Point};
use quorate_etcd_storage::{Error, Replay};

use super::changes::{AuthChanged, Lease, Reader, Record, Revision, invalid};
use super::{choose::Target, description::AuthState, layout::furthest};

/// How closely a revision's time must be known, in milliseconds, for a restore to a time near it.
const PRECISION: i64 = 5000;
/// For a lease that had ended before the agent could ask for its TTL. Its keys must still expire.
pub const UNKNOWN_TTL: i64 = 60;

pub struct Player {
    pub replay: Replay,
    /// The point that has been restored so far.
    pub point: Point,
    base: Point,
    target: Target,
    /// The events that follow belong to a revision that is already there.
    is_repeat: bool,
    /// The file has yet to catch up with the revision that is already there.
    is_stale: bool,
    /// The state of users and roles, if the agent saw one after the base.
    pub auth: Option<AuthState>,
    pub stop: Option<Stop>,
}

/// Why no later record is applied.
pub enum Stop {
    Arrived,
    /// The next revision was committed at some time in this long period, which the target is in.
    TimeUnknown {
        after: Timestamp,
        before: Timestamp,
    },
    /// A snapshot after the base has other users or roles.
    NeedsSnapshot(Point),
    Failed(Error),
}

fn time(milliseconds: i64) -> Timestamp {
    Timestamp::from_millisecond(milliseconds).unwrap_or(Timestamp::MAX)
}

impl Player {
    pub fn new(replay: Replay, base: Point, target: Target) -> Self {
        Self { replay, point: base, base, target, is_repeat: true, is_stale: true, auth: None, stop: None }
    }

    /// Reads the whole file even after a stop, because only its end shows that it is intact.
    pub fn play(&mut self, file: &mut dyn BufRead, cluster: ClusterId, range: Range) -> io::Result<()> {
        let mut reader = Reader::new(file)?;
        let (mut last, mut lacks_change) = (range.from.revision, false);
        (self.is_repeat, self.is_stale) = (true, last < self.replay.revision());
        if (reader.header.cluster_id, reader.header.from) != (cluster, range.from) {
            return Err(invalid("its header does not match its name"));
        }
        while let Some(record) = reader.record()? {
            if let Record::Revision(next) = &record {
                last = last
                    .checked_add(1)
                    .filter(|it| *it == next.revision && !lacks_change)
                    .ok_or_else(|| invalid("it skips a revision"))?;
                lacks_change = true;
            }
            lacks_change &= !matches!(record, Record::Put(_) | Record::Delete(_));
            if self.stop.is_none() {
                self.stop = self.apply(record).err();
            }
        }
        if last == range.to.revision && !lacks_change {
            Ok(())
        } else {
            Err(invalid("it does not end where its name says"))
        }
    }

    fn apply(&mut self, record: Record) -> Result<(), Stop> {
        match record {
            Record::Revision(revision) => self.begin(revision)?,
            Record::Put(_) | Record::Delete(_) if self.is_repeat => {}
            Record::Put(record) => self.replay.add(false, &record).map_err(Stop::Failed)?,
            Record::Delete(record) => self.replay.add(true, &record).map_err(Stop::Failed)?,
            Record::Lease(Lease { id, ttl: None }) if self.replay.has_lease(id) => {}
            Record::Lease(Lease { id, ttl }) => self.replay.grant(id, ttl.unwrap_or(UNKNOWN_TTL)),
            Record::Time(milliseconds) => self.advance(Point { time: time(milliseconds), ..self.point })?,
            // A later revision is already there, and its keys may use the lease.
            Record::Revoked(_) | Record::AllLeases(_) if self.is_stale => {}
            Record::Revoked(id) => self.replay.revoke(id),
            Record::AllLeases(all) => self.replay.revoke_all_but(&all.ids),
            Record::Auth(auth) => self.auth = Some(auth).filter(|_| self.point.time > self.base.time),
            Record::Compacted(revision) => self.replay.compact(revision),
            Record::AuthChanged(AuthChanged { snapshot_time, snapshot_revision }) => {
                let snapshot = Point { time: time(snapshot_time), revision: snapshot_revision };
                if snapshot.time > self.base.time && self.target.includes(snapshot) {
                    return Err(Stop::NeedsSnapshot(snapshot));
                }
            }
        }
        Ok(())
    }

    fn begin(&mut self, Revision { revision, after, seen }: Revision) -> Result<(), Stop> {
        (self.is_repeat, self.is_stale) =
            (revision <= self.replay.revision(), revision < self.replay.revision());
        if self.is_repeat {
            return Ok(());
        }
        let after = after.max(self.base.time.as_millisecond());
        if let Target::Time(target) = self.target
            && seen.saturating_sub(after) > PRECISION
            && time(after) < target
            && target < time(seen)
        {
            return Err(Stop::TimeUnknown { after: time(after), before: time(seen) });
        }
        self.advance(Point { time: time(seen), revision })?;
        self.replay.begin_revision();
        Ok(())
    }

    fn advance(&mut self, to: Point) -> Result<(), Stop> {
        self.point =
            Some(furthest(self.point, to)).filter(|it| self.target.includes(*it)).ok_or(Stop::Arrived)?;
        Ok(())
    }
}
