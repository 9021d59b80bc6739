//! The names of a snapshot's files and Pods. Each has part of the object's UID, so no two snapshots share one.

use kube::ResourceExt;
use quorate_core::snapshot::EtcdSnapshot;

/// On an agent's Pod: its snapshot's UID.
pub const LABEL: &str = "quorate.io/snapshot";
pub const CONTAINER: &str = "agent";

/// Each attempt has a file of its own, because one that was given up may still be running somewhere.
pub fn file(snapshot: &EtcdSnapshot, attempt: u32) -> String {
    let suffix = if attempt > 1 { format!("-{attempt}") } else { String::new() };
    format!("{}{suffix}.db", stem(snapshot, 200))
}

pub fn saver(snapshot: &EtcdSnapshot, attempt: u32) -> String {
    format!("{}-{attempt}", stem(snapshot, 48))
}

pub fn remover(snapshot: &EtcdSnapshot) -> String {
    format!("{}-prune", stem(snapshot, 48))
}

fn stem(snapshot: &EtcdSnapshot, longest: usize) -> String {
    let name: String = snapshot.name_any().chars().take(longest).collect();
    let uid: String = snapshot.uid().unwrap_or_default().chars().take(8).collect();
    format!("{}-{uid}", name.trim_end_matches(['-', '.']))
}
