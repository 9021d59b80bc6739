//! The backups in a location, and which points of them can be restored.

use k8s_openapi::jiff::Timestamp;
use quorate_core::ClusterId;
use quorate_core::snapshot::{RestorableRange as Range, RestorePoint as Point};

use super::description::{Description, Owner};
use super::layout::{furthest, has_reached};
use crate::agent::report::Fault;

/// Every name in it is a path in the location.
#[derive(Debug, Default)]
pub struct Catalog {
    pub backups: Vec<Backup>,
    /// Files that may be snapshots, but have no description: those of other tools and of earlier releases.
    pub undescribed: Vec<(String, u64)>,
    /// Why one of those has a description that cannot be read, as with another cluster's KMS key.
    pub unreadable: Option<Fault>,
}

/// One cluster's files. Each list is oldest first.
#[derive(Clone, Debug, Default)]
pub struct Backup {
    pub owner: Owner,
    /// Of its continuous backup.
    pub folder: Option<String>,
    pub histories: Vec<History>,
    /// The files of its `EtcdSnapshot`s. No changes are applied to these.
    pub snapshots: Vec<Snapshot>,
}

/// A run of changes that had no gap when it was written, and the snapshots that they apply to.
#[derive(Clone, Debug)]
pub struct History {
    pub folder: String,
    pub start: Timestamp,
    pub cluster_id: ClusterId,
    pub snapshots: Vec<Snapshot>,
    /// The folders of changes.
    pub hours: Vec<String>,
    /// Where the last file of changes ends.
    pub changes_end: Option<Point>,
    /// What the files of changes cover. It is empty until they have been scanned.
    pub covered: Vec<Range>,
    /// Where the first file of changes ends, once they have been scanned.
    pub first_changes_end: Option<Point>,
    /// The size of the changes since the last snapshot, once they have been scanned.
    pub unfolded_bytes: u64,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Snapshot {
    pub name: String,
    pub point: Point,
    pub size: u64,
    /// In a history, it is read only where it is needed.
    pub description: Option<Description>,
}

#[derive(Clone, Debug)]
pub struct ChangeFile {
    pub name: String,
    pub range: Range,
    pub size: u64,
}

impl History {
    /// The last point that any of its files has, whether or not that can be restored.
    pub fn end(&self) -> Option<Point> {
        self.snapshots
            .last()
            .map(|snapshot| snapshot.point)
            .into_iter()
            .chain(self.changes_end)
            .reduce(furthest)
    }

    /// Takes each file of changes, in order.
    pub fn cover(&mut self, file: &ChangeFile) {
        self.first_changes_end.get_or_insert(file.range.to);
        match self.covered.last_mut().filter(|last| has_reached(last.to, file.range.from)) {
            Some(last) => last.to = furthest(last.to, file.range.to),
            None => self.covered.push(file.range),
        }
        if self.snapshots.last().is_some_and(|snapshot| !has_reached(snapshot.point, file.range.to)) {
            self.unfolded_bytes += file.size;
        }
    }

    /// Each starts at a snapshot, and goes on for as long as no file of changes is missing.
    pub fn ranges(&self) -> Vec<Range> {
        let mut ranges = Vec::<Range>::new();
        for from in self.snapshots.iter().map(|snapshot| snapshot.point) {
            let extend = |to, run: &Range| if has_reached(to, run.from) { furthest(to, run.to) } else { to };
            let to = self.covered.iter().fold(from, extend);
            match ranges.last_mut().filter(|last| last.to.time >= from.time) {
                Some(last) => last.to = furthest(last.to, to),
                None => ranges.push(Range { from, to }),
            }
        }
        ranges
    }
}

impl Backup {
    /// Of the continuous backup, once it has been scanned.
    pub fn ranges(&self) -> Vec<Range> {
        self.histories.iter().flat_map(History::ranges).collect()
    }
}
