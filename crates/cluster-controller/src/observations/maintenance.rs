//! The maintenance that this process has done. It is not stored: forgetting it only means doing some again.

use std::collections::BTreeMap;

use k8s_openapi::jiff::Timestamp;
use quorate_core::MemberId;
use quorate_etcd::{Error, KvHash, Refusal};

use crate::messages::Outcome;

/// `None` for a member that has not reached the revision.
pub type Hashes = BTreeMap<MemberId, Option<KvHash>>;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct MaintenanceLog {
    /// The one that is running.
    pub job: Option<Job>,
    /// The revision that was last compacted to.
    pub compacted: Option<i64>,
    pub defragmented: BTreeMap<MemberId, Attempt>,
    /// The hashes that were taken under a CORRUPT alarm.
    pub hashes: BTreeMap<MemberId, KvHash>,
    /// The hashes from the periodic comparison, while they differ.
    pub mismatch: Hashes,
}

/// A call that goes through a member's whole database. It runs in the background, one at a time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Job {
    pub member: MemberId,
    pub task: Task,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Task {
    Compact(i64),
    Defragment,
    Hash,
}

pub enum JobResult {
    Compacted(i64),
    Hashed(Option<KvHash>),
    Ended(Outcome),
    Error(Error),
}

/// A member's last defragmentation.
#[derive(Clone, Debug, PartialEq)]
pub struct Attempt {
    pub at: Timestamp,
    /// [`MaintenanceLog::compacted`] at the time.
    pub compacted: Option<i64>,
    pub outcome: Outcome,
}

impl MaintenanceLog {
    pub fn record(&mut self, Job { member, task }: Job, result: JobResult, at: Timestamp) {
        let outcome = match result {
            JobResult::Compacted(revision) => return self.compacted = Some(revision),
            JobResult::Hashed(hash) => return self.hashes.extend(hash.map(|hash| (member, hash))),
            // The next probe gets a new token, so this does not count as an attempt.
            JobResult::Error(error) if error.is(Refusal::InvalidToken) => return,
            JobResult::Error(error) => Outcome::Failed(error.to_string()),
            JobResult::Ended(outcome) => outcome,
        };
        if task == Task::Defragment {
            self.defragmented.insert(member, Attempt { at, compacted: self.compacted, outcome });
        }
    }

    /// The next alarm needs its own compaction and its own hashes.
    pub fn forget_alarm(&mut self) {
        (self.compacted, self.hashes) = (None, BTreeMap::new());
    }
}
