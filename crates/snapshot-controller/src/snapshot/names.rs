//! The names of a snapshot's files and Pods. Each has part of the object's UID, so no two snapshots share one.

use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use quorate_core::snapshot::{EtcdSnapshot, Location};
use quorate_core::{metadata::label, names::CLUSTER_LABEL};

/// On an agent's Pod: its snapshot's UID.
pub const LABEL: &str = "quorate.io/snapshot";
const PRUNE_SUFFIX: &str = "-prune";
/// How much of a snapshot's name goes in a file's.
const IN_FILE: usize = 200;

/// Each attempt has a file of its own, because one that was given up may still be running somewhere.
pub fn file(snapshot: &EtcdSnapshot, attempt: u32) -> String {
    let suffix = if attempt > 1 { format!("-{attempt}") } else { String::new() };
    format!("{}{suffix}{}", stem(snapshot, IN_FILE), extension(snapshot))
}

/// For a person who looks for the file of an object that had this name.
pub fn file_pattern(snapshot: &EtcdSnapshot, uid: Option<&str>) -> String {
    format!("{}*{}", stem_with(snapshot, uid, IN_FILE), extension(snapshot))
}

/// Whether this object, and not an earlier one of the same name, wrote the file.
pub fn is_own_file(snapshot: &EtcdSnapshot, file: &Location) -> bool {
    base_name(file).starts_with(&stem(snapshot, IN_FILE))
}

/// Whether an object with this name and destination could have written the file.
pub fn may_be_file(snapshot: &EtcdSnapshot, file: &Location) -> bool {
    let name = base_name(file);
    let rest = name
        .strip_prefix(&stem_with(snapshot, None, IN_FILE))
        .and_then(|it| it.strip_suffix(&extension(snapshot)));
    let parts: Vec<_> = rest.unwrap_or_default().split('-').map(str::len).collect();
    matches!(parts[..], [8] | [8, 1]) && snapshot.spec.destination.join(&name) == *file
}

fn extension(snapshot: &EtcdSnapshot) -> String {
    format!(".db{}", snapshot.spec.destination.extension())
}

fn base_name(file: &Location) -> String {
    file.path().rsplit('/').next().unwrap_or_default().into()
}

/// Whether a schedule created it: `<cluster>-<date>-<time>-<hash>`, with the cluster's label.
pub fn is_scheduled(snapshot: &EtcdSnapshot) -> bool {
    let (cluster, name) = (&snapshot.spec.cluster_ref.name, snapshot.name_any());
    let parts: Vec<_> = name.strip_prefix(cluster).unwrap_or_default().split('-').map(str::len).collect();
    parts == [0, 8, 6, 6] && label(&snapshot.metadata, CLUSTER_LABEL) == Some(cluster)
}

pub fn save_pod(snapshot: &EtcdSnapshot, attempt: u32) -> String {
    format!("{}-{attempt}", stem(snapshot, 48))
}

pub fn prune_pod(snapshot: &EtcdSnapshot) -> String {
    format!("{}{PRUNE_SUFFIX}", stem(snapshot, 48))
}

pub fn is_prune_pod(agent: &Pod) -> bool {
    agent.name_any().ends_with(PRUNE_SUFFIX)
}

fn stem(snapshot: &EtcdSnapshot, longest: usize) -> String {
    stem_with(snapshot, snapshot.metadata.uid.as_deref(), longest)
}

fn stem_with(snapshot: &EtcdSnapshot, uid: Option<&str>, longest: usize) -> String {
    let name: String = snapshot.name_any().chars().take(longest).collect();
    let uid: String = uid.unwrap_or_default().chars().take(8).collect();
    format!("{}-{uid}", name.trim_end_matches(['-', '.']))
}
