//! The keys' size, the alarms, and the calls that go through a whole database.

use quorate_cluster_controller::{
    messages::Outcome,
    observations::{JobResult, Task},
};
use quorate_core::MemberId;
use quorate_etcd::{Alarm, Error, KvHash};

use super::etcd::{Etcd, Process};

/// What all members of a cluster share.
#[derive(Clone, Default)]
pub struct Keys {
    /// What a compaction frees.
    pub history_bytes: i64,
    pub has_no_space: bool,
    /// The member that a CORRUPT alarm names.
    pub corrupt_member: Option<MemberId>,
}

impl Keys {
    pub fn bytes_in_use(&self) -> i64 {
        self.history_bytes
    }

    pub fn alarms(&self) -> Vec<Alarm> {
        let raised =
            [self.has_no_space.then_some(Alarm::NoSpace), self.corrupt_member.map(|_| Alarm::Corrupt)];
        raised.into_iter().flatten().collect()
    }
}

impl Process {
    pub fn hash(&self) -> KvHash {
        KvHash {
            compacted: 0,
            revision: self.data.index.cast_signed(),
            hash: self.data.has_wrong_value.into(),
        }
    }
}

impl Etcd {
    /// Clients overwrite keys. With `is_compacted`, etcd has compacted since, which leaves free pages in the files.
    pub fn churn(&mut self, group: usize, bytes: i64, is_compacted: bool) {
        self.groups[group].keys.history_bytes += bytes;
        self.replicate(group);
        if is_compacted {
            self.groups[group].keys.history_bytes = 0;
        }
        self.check_quota(group);
    }

    /// etcd does this on each write.
    pub fn check_quota(&mut self, group: usize) {
        let mut members = self.processes.iter().filter(|it| it.data.group == group && self.reads(it.data.id));
        let is_over = members.any(|process| process.data.file_bytes >= process.launch.quota);
        self.groups[group].keys.has_no_space |= is_over;
    }

    /// Whether the members' data differs.
    pub fn is_inconsistent(&self, group: usize) -> bool {
        let values =
            || self.groups[group].voters().filter_map(|peer| Some(self.data(peer.id)?.has_wrong_value));
        values().min() != values().max()
    }

    pub fn start_job(&mut self, pod: &str, task: Task, ends_at: i64) {
        for process in self.processes.iter_mut().filter(|it| it.launch.pod == pod && task == Task::Defragment)
        {
            (process.defragments_until, process.is_frozen) = (Some(ends_at), true);
        }
    }

    /// A defragmentation ends whether or not anybody waits for it.
    pub fn end_defragmentations(&mut self, now: i64) {
        for process in &mut self.processes {
            if process.defragments_until.take_if(|end| *end <= now).is_some() {
                process.data.file_bytes = self.groups[process.data.group].keys.bytes_in_use();
            }
        }
    }

    /// The answer to a job that began at `started`.
    pub fn finish_job(&mut self, pod: &str, task: Task, started: i64) -> JobResult {
        let process = self.process(pod).filter(|process| process.since <= started && !process.is_frozen);
        let Some(process) = process.cloned() else { return JobResult::Error(Error::Timeout) };
        match task {
            Task::Defragment => JobResult::Ended(Outcome::Finished),
            Task::Hash => JobResult::Hashed(Some(process.hash())),
            Task::Compact(_) if !self.reads(process.data.id) => JobResult::Error(Error::Timeout),
            Task::Compact(revision) => {
                self.groups[process.data.group].keys.history_bytes = 0;
                JobResult::Compacted(revision)
            }
        }
    }
}
