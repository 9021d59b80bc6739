//! When to take a snapshot, and what to prune. These are pure functions.

use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use quorate_core::snapshot::{RestorePoint as Point, Retention};

use crate::agent::backup::catalog::History;
use crate::agent::backup::description::{AuthState, Description};
use crate::agent::backup::layout::has_reached;
use crate::retention::in_tiers;

const HOUR: Duration = Duration::from_secs(3600);
const DAY: Duration = Duration::from_secs(24 * 3600);
/// Changes that are smaller than this replay in a moment, however small the snapshot is.
const SMALL_CHANGES: u64 = 64 << 20;

/// What a watch does not show, and only a snapshot of the cluster can bring into the backup.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Unwatched {
    pub auth: AuthState,
    /// etcd's tools may not open a database from two minor versions ago, nor one from a later version.
    pub minor: Option<u16>,
}

pub struct Progress<'a> {
    /// The history's last snapshot.
    pub base: Option<&'a Description>,
    pub start: Timestamp,
    /// The public keys that new files are encrypted to.
    pub recipients: &'a [String],
    /// As the cluster has it now.
    pub unwatched: Unwatched,
    /// The last revision that is in the store.
    pub stored: i64,
    pub unfolded_bytes: u64,
    /// Files are missing or damaged since the last snapshot.
    pub is_broken: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Due {
    /// A snapshot of the cluster.
    Snapshot,
    /// A snapshot that is made of the last one and the changes since.
    Fold,
}

pub fn due(progress: &Progress, retention: Option<&Retention>, now: Timestamp) -> Option<Due> {
    let Some(base) = progress.base else { return Some(Due::Snapshot) };
    let Unwatched { auth, minor } = progress.unwatched;
    // The key of an earlier snapshot may be the one that was lost.
    let is_outdated = (base.auth, base.etcd_version.map(|it| it.minor), &*base.recipients)
        != (Some(auth), minor, progress.recipients);
    if is_outdated || progress.is_broken {
        return Some(Due::Snapshot);
    }
    // Periods count from the history's start, so that a fleet does not fold all at once.
    let length = fold_period(retention).as_secs().max(1);
    let period =
        |time: Timestamp| time.duration_since(progress.start).as_secs().max(0).unsigned_abs() / length;
    let is_due =
        period(now) > period(base.time) || progress.unfolded_bytes >= base.size_bytes.max(SMALL_CHANGES);
    (is_due && progress.stored > base.revision).then_some(Due::Fold)
}

fn age(retention: &Retention) -> Duration {
    retention.age.as_ref().map_or(DAY, |age| age.value().unsigned_abs())
}

/// Often enough to fill the tiers, and for old changes to be pruned.
fn fold_period(retention: Option<&Retention>) -> Duration {
    retention.map_or(DAY, |it| age(it).min(if it.hourly.is_some() { HOUR } else { DAY }))
}

#[derive(Debug, Default, PartialEq)]
pub struct Expired {
    pub snapshots: Vec<String>,
    /// For a history's folder: the changes up to this point.
    pub changes: Vec<(String, Point)>,
}

/// Every point since `age` ago stays restorable. So the last snapshot before then is kept, with all that follows it.
/// `histories` have been scanned.
pub fn expired(histories: &[History], retention: &Retention, now: Timestamp) -> Expired {
    let cutoff = now.checked_sub(age(retention)).unwrap_or(Timestamp::MIN);
    let mut snapshots: Vec<_> = histories.iter().flat_map(|history| &history.snapshots).collect();
    snapshots.sort_by_key(|snapshot| std::cmp::Reverse(snapshot.point));
    let kept = in_tiers(retention, &snapshots.iter().map(|it| it.point.time).collect::<Vec<_>>());
    let in_a_tier: Vec<_> =
        snapshots.iter().zip(kept).filter_map(|(it, kept)| kept.then_some(&it.name)).collect();

    // The last history that has a snapshot holds the newest backup, so it is kept at any age.
    let newest = histories.iter().rposition(|history| !history.snapshots.is_empty()).unwrap_or(0);
    let mut expired = Expired::default();
    for (index, history) in histories.iter().enumerate() {
        let Some(end) = history.end() else { continue };
        // Its last write may be much older, and was still the cluster's state until the next history began.
        let is_over = index < newest && histories[index + 1].start < cutoff;
        let last_old = history.snapshots.iter().rposition(|it| it.point.time <= cutoff);
        let (old, up_to) = match last_old {
            _ if is_over => (&history.snapshots[..], end),
            Some(base) => (&history.snapshots[..base], history.snapshots[base].point),
            None => continue,
        };
        expired
            .snapshots
            .extend(old.iter().map(|it| &it.name).filter(|name| !in_a_tier.contains(name)).cloned());
        if history.first_changes_end.is_some_and(|first| has_reached(up_to, first)) {
            expired.changes.push((history.folder.clone(), up_to));
        }
    }
    expired
}
