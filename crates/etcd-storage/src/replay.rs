//! Adds later changes to a snapshot, with no etcd. The result is the database that etcd had at that revision.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{BufReader, Read, Seek, Write};
use std::path::{Path, PathBuf};
use std::{fs::File, mem};

use prost::Message;

use crate::bolt::{Bolt, Builder};
use crate::compaction::{Compaction, Dropped};
use crate::database::{Database, FINISHED_COMPACTION, META_BUCKET, Revision, SCHEDULED_COMPACTION};
use crate::error::{Result, damaged};
use crate::records::{Key, KeyValue, Lease, Numbers, decode};
use crate::{scratch::Appender, snapshot::append_trailer};

const KEY_BUCKET: &[u8] = b"key";
const LEASE_BUCKET: &[u8] = b"lease";
const AUTH_BUCKETS: [&[u8]; 3] = [b"auth", b"authRoles", b"authUsers"];
/// Follows the revision in a deletion's key.
const TOMBSTONE: u8 = b't';
const REVISION_LENGTH: usize = 17;

pub struct Replay {
    base: Bolt,
    /// Another snapshot, whose users and roles replace the base's.
    users: Option<Bolt>,
    scratch: PathBuf,
    /// The added records: each one's two lengths, key and value.
    added: Appender,
    added_file: File,
    added_count: u64,
    last: Revision,
    base_compaction: i64,
    compaction: i64,
    /// By the bytes of the ID, which is their order in the database.
    leases: BTreeMap<[u8; 8], Lease>,
}

impl Replay {
    /// Checks the whole snapshot. Temporary files go in `scratch`.
    pub fn open(snapshot: File, scratch: &Path) -> Result<Self> {
        let (mut base, mut leases) = (Bolt::open(snapshot)?, BTreeMap::new());
        let database = Database::read(&mut base)?;
        base.walk_bucket(LEASE_BUCKET, |_, value| {
            decode(value).map(|lease: Lease| _ = leases.insert(lease.id.to_be_bytes(), lease))
        })?;
        let added_file = tempfile::tempfile_in(scratch)?;
        Ok(Self {
            base,
            users: None,
            scratch: scratch.into(),
            added: Appender::new(added_file.try_clone()?),
            added_file,
            added_count: 0,
            last: Revision { main: database.revision(), sub: 0 },
            base_compaction: database.finished_compaction.main,
            compaction: database.finished_compaction.main.max(database.scheduled_compaction.main),
            leases,
        })
    }

    pub fn revision(&self) -> i64 {
        self.last.main
    }

    /// Leaves out the snapshot's revisions after this one. Nothing may be added afterwards.
    /// A lease that ended in those revisions comes back with `ttl`, so that its keys still expire.
    pub fn truncate(&mut self, revision: i64, ttl: i64) -> Result<()> {
        if !(self.compaction..=self.last.main).contains(&revision) {
            return damaged(format!("it does not have revision {revision}"));
        }
        let mut used = BTreeSet::new();
        if mem::replace(&mut self.last.main, revision) > revision {
            self.keys(|pair| {
                used.insert(pair.lease);
                Ok(())
            })?;
        }
        used.retain(|id| *id != 0 && !self.has_lease(*id));
        used.into_iter().for_each(|id| self.grant(id, ttl));
        Ok(())
    }

    /// Starts the next revision.
    pub fn begin_revision(&mut self) {
        self.last = Revision { main: self.last.main.saturating_add(1), sub: 0 };
    }

    /// Adds a `KeyValue` to the revision that was begun.
    pub fn add(&mut self, is_delete: bool, record: &[u8]) -> Result<()> {
        decode::<KeyValue>(record).and(decode::<Numbers>(record))?;
        let mut key = self.last.encode();
        key.extend(is_delete.then_some(TOMBSTONE));
        let lengths = [key.len() as u64, record.len() as u64].map(u64::to_ne_bytes);
        [lengths.as_flattened(), &key, record].iter().try_for_each(|part| self.added.write_all(part))?;
        (self.last.sub, self.added_count) = (self.last.sub + 1, self.added_count + 1);
        Ok(())
    }

    /// Drops the history before this revision, as etcd's compaction does.
    pub fn compact(&mut self, revision: i64) {
        self.compaction = self.compaction.max(revision.min(self.last.main));
    }

    pub fn take_users_from(&mut self, other: Self) {
        self.users = Some(other.base);
    }

    pub fn has_lease(&self, id: i64) -> bool {
        self.leases.contains_key(&id.to_be_bytes())
    }

    pub fn grant(&mut self, id: i64, ttl: i64) {
        self.leases.entry(id.to_be_bytes()).or_insert(Lease { id, ttl, remaining_ttl: 0 }).ttl = ttl;
    }

    pub fn revoke(&mut self, id: i64) {
        self.leases.remove(&id.to_be_bytes());
    }

    pub fn revoke_all_but(&mut self, ids: &[i64]) {
        let mut all = mem::take(&mut self.leases);
        self.leases = ids.iter().filter_map(|id| all.remove_entry(&id.to_be_bytes())).collect();
    }

    /// Writes an ordinary snapshot to an empty file, and returns its size.
    pub fn write(mut self, file: File) -> Result<u64> {
        let compaction = Some(self.compaction).filter(|revision| *revision > self.base_compaction);
        // A watch may start at the compaction's own revision, and must see its deletions.
        let dropped =
            compaction.map(|revision| self.dropped_by(revision, true)).transpose()?.unwrap_or_default();
        let mut builder = Builder::new(file)?;
        for name in self.base.bucket_names()? {
            match &*name {
                KEY_BUCKET => self.for_each(&dropped, |key, value| builder.push(key, value))?,
                LEASE_BUCKET => {
                    self.leases.iter().try_for_each(|(id, lease)| builder.push(id, &lease.encode_to_vec()))?
                }
                META_BUCKET => {
                    self.meta(compaction)?.iter().try_for_each(|(key, value)| builder.push(key, value))?
                }
                _ => {
                    let users = self.users.as_mut().filter(|_| AUTH_BUCKETS.contains(&&*name));
                    users
                        .unwrap_or(&mut self.base)
                        .walk_bucket(&name, |key, value| builder.push(key, value))?
                }
            }
            builder.end_bucket(&name)?;
        }
        append_trailer(&builder.finish()?)
    }

    /// Gives each key that exists at the last revision.
    pub fn keys(&mut self, mut visit: impl FnMut(KeyValue) -> Result<()>) -> Result<()> {
        let dropped = self.dropped_by(self.last.main, false)?;
        self.for_each(&dropped, |_, value| visit(decode(value)?))
    }

    fn meta(&mut self, compaction: Option<i64>) -> Result<BTreeMap<Vec<u8>, Vec<u8>>> {
        let mut meta = BTreeMap::new();
        self.base.walk_bucket(META_BUCKET, |key, value| {
            meta.insert(key.to_vec(), value.to_vec());
            Ok(())
        })?;
        if let Some(main) = compaction {
            let keys = [FINISHED_COMPACTION, SCHEDULED_COMPACTION];
            meta.extend(keys.map(|key| (key.to_vec(), Revision { main, sub: 0 }.encode())));
        }
        Ok(meta)
    }

    fn dropped_by(&mut self, revision: i64, keeps_last_deletions: bool) -> Result<Dropped> {
        let mut compaction = Compaction::new(&self.scratch)?;
        self.for_each(&Dropped::default(), |key, value| {
            let may_stay = key.len() == REVISION_LENGTH || keeps_last_deletions && main(key) == revision;
            if main(key) <= revision {
                compaction.add(&decode::<Key>(value)?.key, may_stay)?;
            }
            Ok(())
        })?;
        Ok(compaction.finish()?)
    }

    /// Gives the records of the bucket `key`, oldest first.
    fn for_each(
        &mut self,
        dropped: &Dropped,
        mut visit: impl FnMut(&[u8], &[u8]) -> Result<()>,
    ) -> Result<()> {
        let (mut index, last) = (0, self.last.main);
        let mut take = |key: &[u8], value: &[u8]| {
            index += 1;
            if dropped.contains(index - 1) || main(key) > last { Ok(()) } else { visit(key, value) }
        };
        self.base.walk_bucket(KEY_BUCKET, &mut take)?;
        self.added.flush()?;
        self.added_file.rewind()?;
        let mut file = BufReader::with_capacity(256 << 10, &self.added_file);
        let (mut lengths, mut record) = ([[0; 8]; 2], Vec::new());
        for _ in 0..self.added_count {
            file.read_exact(lengths.as_flattened_mut())?;
            let [key, value] = lengths.map(|length| u64::from_ne_bytes(length) as usize);
            record.resize(key + value, 0);
            file.read_exact(&mut record)?;
            take(&record[..key], &record[key..])?;
        }
        Ok(())
    }
}

/// The revision in a record's key.
fn main(key: &[u8]) -> i64 {
    key.first_chunk().copied().map_or(0, i64::from_be_bytes)
}
