//! A schedule's next step, as a pure function. Its only state is the snapshots themselves.

use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use quorate_core::metadata::{is_terminating, prevent_pruning};
use quorate_core::snapshot::{EtcdSnapshot, EtcdSnapshotSpec, SCHEDULE_LABEL};
use quorate_core::{EtcdCluster, Reason, Verdict, Write, names::CLUSTER_LABEL};
use quorate_lifecycle::Schedule;

use super::history::{History, SCHEDULED_FOR, is_for, is_recovering, is_under_way};
use super::{condition, prune::prune};
use crate::snapshot::record;
use crate::time::until;

#[derive(Debug, Default)]
pub struct Plan {
    /// The schedule's part of `BackedUp`, if there is a schedule.
    pub verdict: Option<Verdict>,
    /// When the last good snapshot started.
    pub last_good: Option<Timestamp>,
    /// The destination has a good snapshot that a restore can find without being given its name.
    pub has_described: bool,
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
    let schedule = backup.schedule.as_ref().map(|text| Schedule::parse(text, None, now));
    let (verdict, changes_at) =
        schedule.as_ref().map(|it| condition::backed_up(&history, it, failure, now)).unzip();
    // A recovery may be reading any of them.
    let may_act =
        !is_recovering(cluster) && !is_terminating(&cluster.metadata) && !matches!(schedule, Some(Err(_)));
    let schedule = schedule.and_then(Result::ok);
    let step =
        || schedule.as_ref().and_then(|it| take_due(&history, it.last, now)).or_else(|| prune(&history, now));
    let times = [schedule.as_ref().map(|schedule| schedule.next), changes_at.flatten()];
    Plan {
        verdict,
        last_good: history.last_good().map(|(_, time)| time),
        // Those of the first release have neither this annotation nor a description.
        has_described: history
            .series()
            .any(|it| history.is_good(it) && it.annotations().contains_key(SCHEDULED_FOR)),
        step: may_act.then(step).flatten(),
        again_in: times.into_iter().flatten().filter_map(|time| until(time, now)).min(),
    }
}

/// Of several missed times, only the latest gets a snapshot. One snapshot runs at a time.
fn take_due(history: &History, time: Timestamp, now: Timestamp) -> Option<Write<EtcdSnapshot>> {
    let (cluster, name) = (history.cluster.name_any(), history.name(now));
    let covers = |it: &EtcdSnapshot| {
        is_under_way(it)
            || it.name_any() == name
            || is_for(it, time)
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
    snapshot.annotations_mut().insert(SCHEDULED_FOR.into(), time.to_string());
    record::begin(&mut snapshot);
    prevent_pruning(&mut snapshot.metadata);
    Some(Write::create(snapshot))
}
