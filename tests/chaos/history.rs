//! Everything that a run observed. The invariant checks read only this.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs::{self, File},
    io::Write,
    path::Path,
    sync::Mutex,
    time::Instant,
};

use anyhow::{Context, Result};
use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use quorate_core::{EtcdCluster, recovery::RecoveryStage};
use quorate_tests::lock;
use serde::{Deserialize, Serialize};

use crate::schedule::Source;

pub const FILE: &str = "history.jsonl";

/// Milliseconds since the run began, on the machine's clock, which the whole lab shares.
pub type Time = i64;

#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Entry {
    pub at: Time,
    /// Empty for an event that concerns every cluster.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub cluster: String,
    pub event: Event,
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub enum Event {
    /// A log line, which no check reads.
    Note(String),
    Fault {
        kind: String,
    },
    /// A step that had no target, or was not safe.
    Skipped,
    /// From `since` until now, an injected fault kept the cluster controller from the API server.
    ControllerBlocked {
        since: Time,
    },
    /// The cluster controller wrote its Lease, from a Pod that has not been deleted.
    Renewed,
    Replicas(u8),
    /// Whether status says `Available=True`.
    Available(bool),
    /// Every member was asked for a linearizable read.
    Round {
        served: Vec<Answer>,
        /// By etcd's member list.
        voters: Option<BTreeSet<String>>,
    },
    /// A member has just served a read, too late for its round.
    ReadLate,
    /// etcd acknowledged the write of a new key with this serial.
    Wrote {
        serial: u64,
        revision: i64,
    },
    Request(Request),
    /// A watch of every key delivered a change. `value` is set if it was to a register.
    Watched {
        watcher: usize,
        revision: i64,
        value: Option<u64>,
        micros: i64,
    },
    /// A watch was refused as compacted, and goes on after this revision.
    Compacted {
        watcher: usize,
        revision: i64,
    },
    /// The watches should have reached this revision, because the cluster has and nobody writes.
    Settled {
        revision: i64,
    },
    /// A recovery that was asked for at `since` is complete.
    Recovered {
        since: Time,
        source: Source,
        /// What its request said that it keeps.
        keeps: Keeps,
        /// The stages in which the controllers were killed.
        crashes: Vec<RecoveryStage>,
    },
    /// The members whose Pods exist and have not been deleted.
    Pods(BTreeSet<String>),
    /// From the audit log: one of Quorate's accounts deleted a member's Pod.
    Stopped {
        member: String,
        by: String,
    },
    /// The writes that a voter has at the end.
    Holds {
        member: String,
        serials: BTreeSet<u64>,
    },
    /// The cluster did not recover.
    Stuck(String),
}

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct Answer {
    pub member: String,
    /// The UID of its Pod.
    pub pod: String,
    pub at: Time,
}

/// One client's request to a register, which is a key that many clients read and write.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct Request {
    pub client: usize,
    pub register: usize,
    /// When it was sent and when it ended, in microseconds by a monotonic clock.
    pub micros: [i64; 2],
    pub call: Call,
    pub reply: Reply,
}

/// No value is written twice, and none is 0.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
pub enum Call {
    Get,
    Put { value: u64 },
    Swap { mod_revision: i64, value: u64 },
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
pub enum Reply {
    /// A key that does not exist has 0 as its value and mod revision.
    Read {
        value: u64,
        mod_revision: i64,
        revision: i64,
    },
    Written {
        revision: i64,
    },
    NotSwapped,
    /// A write may or may not have happened.
    Unknown,
}

/// The acknowledged writes that a recovery must not lose.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
pub enum Keeps {
    Everything,
    UpToRevision(i64),
    UpToTime(Time),
}

/// Appends each event to the file at once, so that the history survives if the run is killed.
pub struct Recorder {
    began: Timestamp,
    monotonic: Instant,
    file: Mutex<File>,
    specs: Mutex<BTreeMap<String, Spec>>,
}

/// A cluster's latest generation, and its replicas.
type Spec = (Option<i64>, Option<u8>);

impl Recorder {
    pub fn create(path: &Path) -> Result<Self> {
        let recorder = Self {
            began: Timestamp::now(),
            monotonic: Instant::now(),
            file: File::create(path)?.into(),
            specs: Mutex::default(),
        };
        recorder.log(format!("The clock starts at {}", recorder.began));
        Ok(recorder)
    }

    pub fn now(&self) -> Time {
        self.time_of(Timestamp::now())
    }

    pub fn micros(&self) -> i64 {
        self.monotonic.elapsed().as_micros() as i64
    }

    pub fn time_of(&self, moment: Timestamp) -> Time {
        moment.as_millisecond() - self.began.as_millisecond()
    }

    pub fn record(&self, cluster: &str, event: Event) {
        self.record_at(self.now(), cluster, event);
    }

    pub fn record_at(&self, at: Time, cluster: &str, event: Event) {
        let write = || {
            let line = serde_json::to_string(&Entry { at, cluster: cluster.into(), event })? + "\n";
            lock(&self.file).write_all(line.as_bytes())
        };
        if let Err(error) = write() {
            eprintln!("cannot record the history: {error}");
        }
    }

    /// Both the response to an edit and the watch report a new spec. Only the first is recorded.
    pub fn record_replicas(&self, cluster: &EtcdCluster) {
        let (name, seen) = (cluster.name_any(), (cluster.metadata.generation, Some(cluster.spec.replicas)));
        let mut specs = lock(&self.specs);
        let known = specs.entry(name.clone()).or_default();
        if seen.0 > known.0 && std::mem::replace(known, seen).1 != seen.1 {
            self.record(&name, Event::Replicas(cluster.spec.replicas));
        }
    }

    /// Prints a line, and records it.
    pub fn log(&self, line: String) {
        println!("{:>7}  {line}", seconds(self.now()));
        self.record("", Event::Note(line));
    }
}

pub fn read(path: &Path) -> Result<Vec<Entry>> {
    let read = || -> Result<_> {
        fs::read_to_string(path)?.lines().map(|line| Ok(serde_json::from_str(line)?)).collect()
    };
    read().with_context(|| format!("cannot read the history {}", path.display()))
}

pub fn seconds(time: Time) -> String {
    format!("{:.1} s", time as f64 / 1000.0)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_watch_that_lags_behind_the_edits_does_not_undo_them() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let recorder = Recorder::create(file.path()).unwrap();
        for (generation, replicas) in [(1, 3), (2, 5), (3, 1), (2, 5), (3, 1), (4, 1)] {
            let metadata = json!({"name": "db", "generation": generation});
            let cluster = json!({"metadata": metadata, "spec": {"replicas": replicas}});
            recorder.record_replicas(&serde_json::from_value(cluster).unwrap());
        }
        let events =
            read(file.path()).unwrap().into_iter().filter(|it| it.cluster == "db").map(|it| it.event);
        assert_eq!(Vec::from_iter(events), [3, 5, 1].map(Event::Replicas));
    }
}
