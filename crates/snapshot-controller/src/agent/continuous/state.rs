//! What the agent's tasks share, and what they report to the controller.

use std::collections::BTreeMap;

use k8s_openapi::jiff::Timestamp;
use quorate_core::snapshot::{RestorableRange as Range, RestorePoint as Point};
use serde::{Deserialize, Serialize};

use super::plan::Unwatched;
use crate::agent::backup::{changes::AuthChanged, description::Description, layout::furthest};
use crate::agent::report::Fault;

const MOST_RANGES: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Task {
    Upload,
    Snapshot,
    Follow,
    Scan,
    // The backup goes on without these.
    Prune,
    Fold,
}

#[derive(Default)]
pub struct State {
    /// The history that changes are being added to.
    pub current: Option<Current>,
    /// The member that was last polled, and the size of its database.
    pub followed: Option<String>,
    pub database_bytes: u64,
    /// From the last scan of the store.
    pub ranges: Option<Vec<Range>>,
    /// Every change up to this time can be restored.
    pub backed_up_at: Option<Timestamp>,
    /// Why each task last failed, until it next succeeds.
    pub faults: BTreeMap<Task, Fault>,
    /// The size of the changes that have yet to be uploaded.
    pub pending_bytes: u64,
}

pub struct Current {
    pub folder: String,
    pub start: Timestamp,
    /// Its last snapshot.
    pub base: Option<Description>,
    /// Unset until the cluster has been asked.
    pub unwatched: Option<Unwatched>,
    /// Where its last file of changes in the store ends.
    pub stored: Option<Point>,
    /// The last time that the cluster had no revision which is not in the store.
    pub caught_up: Option<Point>,
    pub unfolded_bytes: u64,
    /// Whether the last scan found a range that reaches what has been stored. That is then the last of the ranges.
    pub is_intact: Option<bool>,
    /// A snapshot of the cluster has been stored, and the changes do not record that yet.
    pub new_snapshot: Option<NewSnapshot>,
}

#[derive(Clone, Copy, Default)]
pub struct NewSnapshot {
    pub auth_changed: Option<AuthChanged>,
}

impl Current {
    pub fn new(folder: String, start: Timestamp) -> Self {
        Self {
            folder,
            start,
            base: None,
            unwatched: None,
            stored: None,
            caught_up: None,
            unfolded_bytes: 0,
            is_intact: None,
            new_snapshot: None,
        }
    }
}

/// The answer to `GET /backup`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct BackupReport {
    /// The URI of the backup's folder. It shows whose agent has answered.
    pub folder: String,
    /// Unset until the store has been listed.
    pub ranges: Option<Vec<Range>>,
    /// How long ago the backup last had every change, by the agent's clock.
    pub lag_millis: Option<u64>,
    /// What keeps the backup from advancing.
    pub fault: Option<Fault>,
    /// Why expired files cannot be removed, or changes cannot be folded.
    pub warning: Option<Fault>,
}

impl State {
    /// The current history, if it is still the one in this folder.
    pub fn history(&mut self, folder: &str) -> Option<&mut Current> {
        self.current.as_mut().filter(|current| current.folder == folder)
    }

    /// Logs only a change, because a task that fails is retried every few seconds.
    pub fn note(&mut self, task: Task, fault: Option<Fault>) {
        if let Some(fault) = fault.as_ref().filter(|fault| self.faults.get(&task) != Some(fault)) {
            eprintln!("{}", fault.message);
        }
        self.faults.remove(&task);
        self.faults.extend(fault.map(|fault| (task, fault)));
    }

    /// Extends the last range by what has been stored since the scan.
    pub fn advance(&mut self) {
        let current = self.current.as_ref().filter(|current| current.is_intact == Some(true));
        if let Some((current, last)) = current.zip(self.ranges.as_mut().and_then(|ranges| ranges.last_mut()))
        {
            last.to = current.stored.into_iter().chain(current.caught_up).fold(last.to, furthest);
            // Only a snapshot has a change to users or roles.
            let stored_auth = current.base.as_ref().and_then(|base| base.auth);
            let has_auth = current.unwatched.is_some_and(|it| Some(it.auth) == stored_auth);
            let caught_up =
                current.caught_up.filter(|_| has_auth && !self.faults.contains_key(&Task::Snapshot));
            self.backed_up_at = self.backed_up_at.max(caught_up.map(|point| point.time));
        }
    }

    pub fn report(&self, folder: String, now: Timestamp) -> BackupReport {
        let lag = self.backed_up_at.map(|time| now.duration_since(time).as_millis().try_into().unwrap_or(0));
        BackupReport {
            folder,
            ranges: self
                .ranges
                .as_ref()
                .map(|ranges| ranges[ranges.len().saturating_sub(MOST_RANGES)..].into()),
            lag_millis: lag,
            fault: self.faults.range(..Task::Prune).next().map(|(_, fault)| fault.clone()),
            warning: self.faults.range(Task::Prune..).next().map(|(_, fault)| fault.clone()),
        }
    }
}
