//! Which scheduled snapshot to delete next.

use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use quorate_core::snapshot::{EtcdSnapshot, PRUNE, SnapshotPhase as Phase};
use quorate_core::{Write, metadata::is_paused};

use super::history::{History, found_no_room, phase};
use crate::{retention::in_tiers, snapshot::plan::is_marked};

pub fn prune(history: &History, now: Timestamp) -> Option<Write<EtcdSnapshot>> {
    if is_paused(&history.cluster.metadata) {
        return None;
    }
    // Failed snapshots have no file. The newest is kept, because it says what is wrong.
    if let Some(failed) = history.scheduled().filter(|it| phase(it) == Phase::Failed).nth(1) {
        return Some(Write::delete(failed));
    }
    // One at a time in each destination, so that neither a lower `keep` nor a failing removal starts many Pods.
    let busy = || history.scheduled().filter(|it| is_marked(it) || phase(it) == Phase::Pruning);
    let is_free = |it: &&EtcdSnapshot| busy().all(|other| other.spec.destination != it.spec.destination);
    let oldest = expired(history, now).into_iter().rfind(is_free)?;
    Write::update(oldest, |it| drop(it.annotations_mut().insert(PRUNE.into(), "true".into())))
}

/// Newest first. The last good snapshot is never among them.
fn expired<'a>(history: &History<'a>, now: Timestamp) -> Vec<&'a EtcdSnapshot> {
    let (keep, retention) = (history.backup.keep, history.backup.retention.clone());
    if keep.is_none() && retention.is_none() {
        return Vec::new();
    }
    let (keep, retention) = (keep.unwrap_or(0) as usize, retention.unwrap_or_default());
    let time = |it: &EtcdSnapshot| {
        it.status.as_ref().and_then(|it| it.started_at.as_ref()).map_or(now, |time| time.0)
    };
    let is_recent = |it| retention.age.as_ref().is_some_and(|age| now.duration_since(time(it)) < age.value());

    // A snapshot that found no room counts as if it had been stored. What it would have replaced then makes room
    // for the next one, and otherwise a full destination would never be pruned.
    let last_ended = history.series().find(|it| matches!(phase(it), Phase::Complete | Phase::Failed));
    let unstored = last_ended.filter(|it| found_no_room(it));
    let good = history.scheduled().filter(|it| history.is_good(it));
    let kept = in_tiers(&retention, &unstored.into_iter().chain(good).map(time).collect::<Vec<_>>());

    let mut newer = 0;
    let is_expired = |it: &&'a EtcdSnapshot| {
        let (is_good, place) = (history.is_good(it), newer + usize::from(unstored.is_some()));
        let is_kept =
            newer == 0 || place < keep || is_recent(it) || is_good && kept.get(place) == Some(&true);
        newer += usize::from(is_good);
        !is_kept
    };
    history.scheduled().filter(|it| history.is_ours(it)).filter(is_expired).collect()
}
