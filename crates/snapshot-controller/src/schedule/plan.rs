//! A schedule's next step, as a pure function. Its only state is the snapshots themselves.

use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use quorate_core::metadata::{is_paused, is_terminating, prevent_pruning};
use quorate_core::snapshot::{EtcdSnapshot, EtcdSnapshotSpec, PRUNE, SCHEDULE_LABEL, SnapshotPhase as Phase};
use quorate_core::{EtcdCluster, Reason, Verdict, Write, names::CLUSTER_LABEL};
use quorate_lifecycle::Schedule;

use super::condition;
use super::history::{History, is_recovering, is_under_way, phase};
use crate::snapshot::{plan::is_marked, record};
use crate::time::until;

#[derive(Debug, Default)]
pub struct Plan {
    /// `BackedUp`, which a cluster with no schedule does not have.
    pub verdict: Option<Verdict>,
    /// When the last good snapshot started.
    pub last_good: Option<Timestamp>,
    pub step: Option<Write<EtcdSnapshot>>,
    pub again_in: Option<Duration>,
}

pub fn plan(
    cluster: &EtcdCluster,
    snapshots: &[&EtcdSnapshot],
    failure: Option<(Reason, &str)>,
    now: Timestamp,
) -> Plan {
    let Some(backup) = &cluster.spec.backup else { return Plan::default() };
    let history = History::new(cluster, backup, snapshots);
    let schedule = Schedule::parse(backup.schedule.as_deref().unwrap_or_default(), None, now);
    let (verdict, changes_at) = condition::backed_up(&history, &schedule, failure, now);
    let next = schedule.as_ref().ok().map(|schedule| schedule.next);
    // A recovery may be reading any of them.
    let schedule = schedule.ok().filter(|_| !is_recovering(cluster) && !is_terminating(&cluster.metadata));
    Plan {
        verdict: Some(verdict),
        last_good: history.last_good().map(|(_, time)| time),
        step: schedule.and_then(|schedule| take_due(&history, schedule.last).or_else(|| prune(&history))),
        again_in: [next, changes_at].into_iter().flatten().filter_map(|time| until(time, now)).min(),
    }
}

/// Of several missed times, only the latest gets a snapshot. One snapshot runs at a time.
fn take_due(history: &History, time: Timestamp) -> Option<Write<EtcdSnapshot>> {
    let (cluster, name) = (history.cluster.name_any(), history.name(time));
    let covers = |it: &EtcdSnapshot| {
        is_under_way(it)
            || it.name_any() == name
            || it.creation_timestamp().is_some_and(|created| created.0 >= time)
    };
    if history.id.is_none() || history.is_dormant() || history.series().any(covers) {
        return None;
    }
    // It has no owner, so that it outlives the cluster.
    let mut snapshot =
        EtcdSnapshot::new(&name, EtcdSnapshotSpec::new(&cluster, history.backup.destination.clone()));
    snapshot.metadata.namespace = history.cluster.namespace();
    snapshot.labels_mut().extend([SCHEDULE_LABEL, CLUSTER_LABEL].map(|key| (key.into(), cluster.clone())));
    record::begin(&mut snapshot);
    prevent_pruning(&mut snapshot.metadata);
    Some(Write::create(snapshot))
}

fn prune(history: &History) -> Option<Write<EtcdSnapshot>> {
    if is_paused(&history.cluster.metadata) {
        return None;
    }
    // Failed snapshots have no file. The newest is kept, because it says what is wrong.
    if let Some(failed) = history.scheduled().filter(|it| phase(it) == Phase::Failed).nth(1) {
        return Some(Write::delete(failed));
    }
    let (keep, mut newer) = (history.backup.keep?.max(1), 0);
    let expired: Vec<_> = (history.scheduled().filter(|it| history.is_ours(it)))
        .filter(|it| {
            let is_expired = newer >= keep;
            newer += u32::from(history.is_good(it));
            is_expired
        })
        .collect();
    // One at a time in each destination, so that neither a lower `keep` nor a failing removal starts many Pods.
    let busy = || history.scheduled().filter(|it| is_marked(it) || phase(it) == Phase::Pruning);
    let is_free = |it: &&EtcdSnapshot| busy().all(|other| other.spec.destination != it.spec.destination);
    let oldest = expired.into_iter().rfind(is_free)?;
    Write::update(oldest, |it| drop(it.annotations_mut().insert(PRUNE.into(), "true".into())))
}
