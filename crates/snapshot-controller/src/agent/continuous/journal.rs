//! Turns a watch's events, and what is polled from the cluster, into files of changes.

use std::collections::{HashMap, HashSet, VecDeque};
use std::{io, mem, path::PathBuf};

use k8s_openapi::jiff::Timestamp;
use quorate_core::snapshot::{RestorableRange as Range, RestorePoint as Point};
use quorate_etcd::Event;
use tempfile::TempPath;

use super::segment::Segment;
use super::state::NewSnapshot;
use crate::agent::backup::changes::{AllLeases, Header, Lease, Record, Revision};
use crate::{agent::backup::description::AuthState, time::after};

/// How many heads are remembered while the watch is behind them.
const MOST_HEADS: usize = 64;

pub struct Journal {
    pub history: String,
    /// Its `from` is where the last whole revision, or the last checkpoint, left the history.
    pub header: Header,
    scratch: PathBuf,
    segment: Option<Segment>,
    /// The last revision that was begun. It is ahead of the header while a message is incomplete.
    writing: Point,
    /// The cluster's revision at some times, for as long as the watch has not delivered it.
    heads: VecDeque<Point>,
    /// The last head that the watch has delivered. Every later revision was committed after its time.
    caught_up: Option<Point>,
    /// Where this agent began.
    first: Point,
    leases: HashMap<i64, Known>,
    compaction: i64,
    auth: Option<AuthState>,
    /// The leases in the store may differ from those known here, so the next checkpoint lists them all.
    must_list_leases: bool,
}

struct Known {
    ttl: Option<i64>,
    /// It had been granted by this revision.
    since: i64,
    is_recorded: bool,
}

/// What a watch does not show. All of it was read between `before` and `head`.
pub struct Checkpoint {
    pub before: Point,
    pub leases: Vec<i64>,
    pub compaction: i64,
    pub auth: AuthState,
    pub head: Point,
}

/// What there is to upload, and what the backup has once that is done.
pub struct Sealed {
    pub history: String,
    pub file: Option<(TempPath, Range, u64)>,
    pub caught_up: Option<Point>,
}

/// The watch delivered a revision that does not follow the last one.
pub struct Gap;

impl Journal {
    pub fn new(history: String, header: Header, scratch: PathBuf) -> Self {
        Self {
            history,
            scratch,
            segment: None,
            writing: header.from,
            heads: VecDeque::new(),
            caught_up: None,
            first: header.from,
            leases: HashMap::new(),
            compaction: 0,
            auth: None,
            must_list_leases: true,
            header,
        }
    }

    pub fn point(&self) -> Point {
        self.header.from
    }

    pub fn compaction(&self) -> i64 {
        self.compaction
    }

    /// The last message ended in the middle of a revision, or may have.
    pub fn is_incomplete(&self) -> bool {
        self.writing != self.point()
    }

    pub fn size(&self) -> u64 {
        self.segment.as_ref().map_or(0, |segment| segment.committed)
    }

    /// The cluster was at this revision, or an earlier one, at this time.
    pub fn observe(&mut self, head: Point) {
        self.heads.truncate(MOST_HEADS);
        self.heads.push_back(head);
        self.pass_heads(self.point().revision);
    }

    fn pass_heads(&mut self, delivered: i64) {
        while let Some(head) = self.heads.pop_front_if(|head| head.revision <= delivered) {
            self.caught_up = Some(head);
        }
    }

    pub fn unknown_leases(&self, ids: impl Iterator<Item = i64>) -> HashSet<i64> {
        ids.filter(|id| *id != 0 && !self.leases.contains_key(id)).collect()
    }

    pub fn learn(&mut self, id: i64, ttl: Option<i64>, since: i64) {
        self.leases.insert(id, Known { ttl, since, is_recorded: false });
    }

    /// Adds one message of the watch. Its leases have been learnt.
    pub fn append(
        &mut self,
        events: Vec<Event>,
        is_fragment: bool,
        seen: Timestamp,
    ) -> io::Result<Result<(), Gap>> {
        let known = self.point().revision;
        for Event { revision, is_delete, lease, record } in
            events.into_iter().filter(|it| it.revision > known)
        {
            if revision != self.writing.revision {
                if revision != self.writing.revision + 1 {
                    return Ok(Err(Gap));
                }
                let passed =
                    self.heads.iter().rfind(|head| head.revision < revision).or(self.caught_up.as_ref());
                let after = passed.unwrap_or(&self.first).time.as_millisecond();
                // Times never go back, even if the clock does.
                self.writing = Point { time: seen.max(self.writing.time), revision };
                let seen = self.writing.time.as_millisecond();
                self.segment()?.write(Record::Revision(Revision { revision, after, seen }))?;
            }
            if lease != 0 {
                self.declare(lease)?;
            }
            self.segment()?.write(if is_delete { Record::Delete(record) } else { Record::Put(record) })?;
        }
        if !is_fragment && self.is_incomplete() {
            self.commit()?;
        }
        Ok(Ok(()))
    }

    /// A lease's keys are deleted before it is gone, so its end is recorded only after the watch has delivered that.
    pub fn is_ready_for(&self, checkpoint: &Checkpoint) -> bool {
        !self.is_incomplete() && self.point().revision >= checkpoint.head.revision
    }

    /// Records what has changed since the last checkpoint, if anything has. Its leases have been learnt.
    pub fn checkpoint(&mut self, checkpoint: Checkpoint, snapshot: Option<NewSnapshot>) -> io::Result<()> {
        let listed: HashSet<_> = checkpoint.leases.into_iter().collect();
        // A lease that a put has shown since may be newer than the list.
        let has_ended =
            |id: &i64, known: &mut Known| !listed.contains(id) && known.since <= checkpoint.before.revision;
        let ended: Vec<_> = self.leases.extract_if(has_ended).map(|(id, _)| id).collect();
        let lists_all = mem::take(&mut self.must_list_leases) || snapshot.is_some();
        let new: Vec<_> = self.leases.iter().filter(|(_, it)| !it.is_recorded).map(|(id, _)| *id).collect();
        let compaction = Some(checkpoint.compaction).filter(|revision| *revision > self.compaction);
        let auth = Some(checkpoint.auth).filter(|auth| self.auth.replace(*auth) != Some(*auth));
        if !lists_all && ended.is_empty() && new.is_empty() && compaction.is_none() && auth.is_none() {
            return Ok(());
        }

        // Only the head's time is sure to have no later revision. The time must advance, so that a file with no
        // revision has a name of its own.
        self.writing.time =
            checkpoint.head.time.max(after(self.writing.time, std::time::Duration::from_millis(1)));
        let mut records = vec![Record::Time(self.writing.time.as_millisecond())];
        records.extend(snapshot.and_then(|it| it.auth_changed).map(Record::AuthChanged));
        records.extend(auth.map(Record::Auth));
        records.extend(compaction.map(Record::Compacted));
        let all: Vec<_> = self.leases.keys().copied().filter(|_| lists_all).collect();
        records.extend(lists_all.then(|| Record::AllLeases(AllLeases { ids: all.clone() })));
        let segment = self.segment()?;
        records.into_iter().try_for_each(|record| segment.write(record))?;
        ended.into_iter().try_for_each(|id| segment.revoke(id))?;
        new.into_iter().chain(all).try_for_each(|id| self.declare(id))?;
        self.compaction = compaction.unwrap_or(self.compaction);
        self.commit()
    }

    /// Ends the current file. An incomplete revision is dropped, so the watch must then start again.
    pub fn seal(&mut self) -> io::Result<Sealed> {
        let to = self.point();
        self.must_list_leases |= self.is_incomplete();
        self.writing = to;
        let finish = |segment: Segment| {
            let range = Range { from: segment.from, to };
            segment.finish().map(|(path, size)| (path, range, size))
        };
        let file = self.segment.take().filter(|segment| segment.from != to).map(finish).transpose()?;
        Ok(Sealed { history: self.history.clone(), file, caught_up: self.caught_up })
    }

    fn declare(&mut self, id: i64) -> io::Result<()> {
        let ttl = self.leases.get_mut(&id).and_then(|known| {
            known.is_recorded = true;
            known.ttl
        });
        // No checkpoint would otherwise record the end of a lease that could not be learnt.
        self.must_list_leases |= !self.leases.contains_key(&id);
        self.segment()?.declare(Lease { id, ttl })
    }

    fn commit(&mut self) -> io::Result<()> {
        self.segment()?.commit()?;
        self.header.from = self.writing;
        self.pass_heads(self.writing.revision);
        Ok(())
    }

    fn segment(&mut self) -> io::Result<&mut Segment> {
        let segment = self.segment.take().map_or_else(|| Segment::create(&self.scratch, &self.header), Ok)?;
        Ok(self.segment.insert(segment))
    }
}

#[cfg(test)]
mod tests {
    use quorate_core::ClusterId;

    use super::*;
    use crate::agent::backup::changes::Reader;

    fn at(second: i64, revision: i64) -> Point {
        Point { time: Timestamp::from_second(second).unwrap(), revision }
    }

    fn journal(scratch: &tempfile::TempDir) -> Journal {
        let header = Header {
            owner: Default::default(),
            cluster_id: ClusterId(1),
            etcd_version: None,
            from: at(10, 1),
        };
        Journal::new(String::new(), header, scratch.path().into())
    }

    fn put(revision: i64, lease: i64) -> Event {
        Event { revision, is_delete: false, lease, record: vec![1] }
    }

    fn checkpoint(revision_before: i64, head: Point) -> Checkpoint {
        Checkpoint {
            before: Point { revision: revision_before, ..head },
            leases: Vec::new(),
            compaction: 0,
            auth: AuthState::default(),
            head,
        }
    }

    /// The end of the file, and its records.
    fn seal(journal: &mut Journal) -> (Point, Vec<Record>) {
        let (path, range, _) = journal.seal().unwrap().file.unwrap();
        let mut bytes = &std::fs::read(path).unwrap()[..];
        let mut reader = Reader::new(&mut bytes).unwrap();
        (range.to, std::iter::from_fn(|| reader.record().unwrap()).collect())
    }

    #[test]
    fn a_revision_whose_last_fragment_never_came_is_not_stored_and_a_skipped_one_is_noticed() {
        let scratch = tempfile::tempdir().unwrap();
        let (mut journal, seen) = (journal(&scratch), at(11, 0).time);
        assert!(journal.append(vec![put(1, 0), put(2, 0)], false, seen).unwrap().is_ok());
        assert!(journal.append(vec![put(3, 0)], true, seen).unwrap().is_ok());
        assert!(!journal.is_ready_for(&checkpoint(2, at(11, 2))));
        let (end, records) = seal(&mut journal);
        assert_eq!((end, records.len()), (at(11, 2), 2));
        assert!(journal.append(vec![put(4, 0)], false, seen).unwrap().is_err());
    }

    #[test]
    fn a_lease_that_is_newer_than_the_list_is_not_revoked_and_each_file_declares_it() {
        let scratch = tempfile::tempdir().unwrap();
        let (mut journal, declared) = (journal(&scratch), Record::Lease(Lease { id: 7, ttl: Some(30) }));
        journal.learn(7, Some(30), 2);
        assert!(journal.append(vec![put(2, 7)], false, at(11, 0).time).unwrap().is_ok());
        journal.checkpoint(checkpoint(1, at(12, 2)), None).unwrap();
        let (end, records) = seal(&mut journal);
        assert!(end == at(12, 2) && !records.contains(&Record::Revoked(7)));

        // The clock has gone back.
        assert!(journal.append(vec![put(3, 7)], false, at(5, 0).time).unwrap().is_ok());
        journal.checkpoint(checkpoint(3, at(6, 3)), None).unwrap();
        let (end, records) = seal(&mut journal);
        assert!(end > at(12, 3) && records[1] == declared && records.contains(&Record::Revoked(7)));
    }
}
