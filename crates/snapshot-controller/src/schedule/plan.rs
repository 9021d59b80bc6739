//! A schedule's next step, as a pure function. The snapshots themselves are all the state there is.

use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use quorate_core::{
    ClusterId, EtcdCluster, Reason, Verdict, Write,
    metadata::{is_paused, is_terminating, label, prevent_pruning},
    names::CLUSTER_LABEL,
    snapshot::{Backup, EtcdSnapshot, EtcdSnapshotSpec, PRUNE, SCHEDULE_LABEL, SnapshotPhase as Phase},
};
use ring::digest::{SHA256, digest};

use super::{cron::Schedule, report};
use crate::{
    after,
    snapshot::{plan::is_marked, record},
    stamp, until,
};

#[derive(Debug, Default)]
pub struct Plan {
    /// `BackedUp`, which a cluster with no schedule does not have.
    pub verdict: Option<Verdict>,
    /// When the last good snapshot was begun.
    pub last_good: Option<Timestamp>,
    pub step: Option<Write<EtcdSnapshot>>,
    pub again_in: Option<Duration>,
}

pub(super) struct View<'a> {
    pub cluster: &'a EtcdCluster,
    pub backup: &'a Backup,
    pub id: Option<ClusterId>,
    /// The newest first.
    pub snapshots: Vec<&'a EtcdSnapshot>,
    /// The names of those that a backup tool restored. Their files may be gone, or may still be needed by the
    /// originals, so they are neither counted nor pruned.
    restored: Vec<String>,
    /// Ends the names of this object's snapshots of this data to this destination. With a change of any, a new
    /// one is due at once. So a restored cluster uses no name that a backup tool has yet to restore.
    series: String,
}

pub fn plan(
    cluster: &EtcdCluster,
    snapshots: &[&EtcdSnapshot],
    failure: Option<(Reason, &str)>,
    now: Timestamp,
) -> Plan {
    let Some(backup) = &cluster.spec.backup else { return Plan::default() };
    let view = View::new(cluster, backup, snapshots);
    let schedule = Schedule::parse(&backup.schedule, now);
    let (verdict, changes_at) = report::backed_up(&view, &schedule, failure, now);
    let next = schedule.as_ref().ok().map(|schedule| schedule.next);
    // A recovery may be reading any of them.
    let schedule = schedule.ok().filter(|_| !is_recovering(cluster) && !is_terminating(&cluster.metadata));
    Plan {
        verdict: Some(verdict),
        last_good: view.last_good().map(|(_, time)| time),
        step: schedule.and_then(|schedule| view.due(schedule.last).or_else(|| view.surplus())),
        again_in: [next, changes_at].into_iter().flatten().filter_map(|time| until(time, now)).min(),
    }
}

/// One that is only growing again serves, may do so for long with a single copy, and needs its snapshots.
pub(super) fn is_recovering(cluster: &EtcdCluster) -> bool {
    let recovery = cluster.status.as_ref().and_then(|status| status.recovery.as_ref());
    recovery.is_some_and(|recovery| recovery.stage != quorate_core::recovery::RecoveryStage::Growing)
}

pub(super) fn phase(snapshot: &EtcdSnapshot) -> Phase {
    snapshot.status.as_ref().map(|status| status.phase).unwrap_or_default()
}

pub(super) fn is_under_way(snapshot: &EtcdSnapshot) -> bool {
    matches!(phase(snapshot), Phase::Pending | Phase::Started)
}

impl<'a> View<'a> {
    fn new(cluster: &'a EtcdCluster, backup: &'a Backup, snapshots: &[&'a EtcdSnapshot]) -> Self {
        let id = cluster.status.as_ref().and_then(|status| status.cluster_id);
        let mut snapshots = snapshots.to_vec();
        snapshots
            .retain(|it| it.spec.cluster_ref.name == cluster.name_any() && !is_terminating(&it.metadata));
        let restored =
            snapshots.extract_if(.., |it| record::is_restored(it)).map(|it| it.name_any()).collect();
        snapshots.sort_by_cached_key(|it| std::cmp::Reverse((it.creation_timestamp(), it.name_any())));
        let key = serde_json::json!([id, backup.destination, cluster.uid()]);
        let hash = digest(&SHA256, key.to_string().as_bytes());
        let series = hash.as_ref().iter().take(3).fold("-".into(), |text, byte| format!("{text}{byte:02x}"));
        Self { cluster, backup, id, snapshots, restored, series }
    }

    fn scheduled(&self) -> impl Iterator<Item = &'a EtcdSnapshot> {
        let name = self.cluster.metadata.name.as_deref();
        self.snapshots.iter().copied().filter(move |it| label(&it.metadata, SCHEDULE_LABEL) == name)
    }

    pub fn series(&self) -> impl Iterator<Item = &'a EtcdSnapshot> {
        self.scheduled().filter(|it| it.name_any().ends_with(&self.series))
    }

    pub fn name(&self, time: Timestamp) -> String {
        let name = format!("{}-{}{}", self.cluster.name_any(), stamp(time), self.series);
        if self.restored.contains(&name) { self.name(after(time, Duration::from_secs(1))) } else { name }
    }

    /// It has a file of this very cluster's data. An earlier cluster of the same name had other data.
    fn is_ours(&self, snapshot: &EtcdSnapshot) -> bool {
        let artifact = snapshot.status.as_ref().and_then(|status| status.artifact.as_ref());
        artifact.is_some_and(|artifact| self.id.is_some() && artifact.cluster_id == self.id)
    }

    pub fn is_good(&self, snapshot: &EtcdSnapshot) -> bool {
        let had_quorum = snapshot.status.iter().flat_map(|it| &it.artifact).all(|it| !it.without_quorum);
        phase(snapshot) == Phase::Complete && self.is_ours(snapshot) && had_quorum && !is_marked(snapshot)
    }

    /// Scheduled or not.
    pub fn last_good(&self) -> Option<(&'a EtcdSnapshot, Timestamp)> {
        let good = self.snapshots.iter().copied().filter(|it| self.is_good(it));
        good.filter_map(|it| Some((it, it.status.as_ref()?.started_at.as_ref()?.0)))
            .min_by_key(|(_, time)| std::cmp::Reverse(*time))
    }

    pub fn is_dormant(&self) -> bool {
        self.cluster.spec.replicas == 0
    }

    /// Only the latest of the times that were missed is made up for, and one snapshot runs at a time.
    fn due(&self, time: Timestamp) -> Option<Write<EtcdSnapshot>> {
        let (cluster, name) = (self.cluster.name_any(), self.name(time));
        let covers = |it: &EtcdSnapshot| {
            is_under_way(it)
                || it.name_any() == name
                || it.creation_timestamp().is_some_and(|made| made.0 >= time)
        };
        if self.id.is_none() || self.is_dormant() || self.series().any(covers) {
            return None;
        }
        // It has no owner, so that it outlives the cluster.
        let mut snapshot =
            EtcdSnapshot::new(&name, EtcdSnapshotSpec::new(&cluster, self.backup.destination.clone()));
        snapshot.metadata.namespace = self.cluster.namespace();
        snapshot
            .labels_mut()
            .extend([SCHEDULE_LABEL, CLUSTER_LABEL].map(|key| (key.into(), cluster.clone())));
        record::begin(&mut snapshot);
        prevent_pruning(&mut snapshot.metadata);
        Some(Write::create(snapshot))
    }

    fn surplus(&self) -> Option<Write<EtcdSnapshot>> {
        if is_paused(&self.cluster.metadata) {
            return None;
        }
        // These have no file, and the newest says what is wrong.
        if let Some(failed) = self.scheduled().filter(|it| phase(it) == Phase::Failed).nth(1) {
            return Some(Write::delete(failed));
        }
        let (keep, mut newer) = (self.backup.keep?.max(1), 0);
        let expired: Vec<_> = (self.scheduled().filter(|it| self.is_ours(it)))
            .filter(|it| {
                let is_expired = newer >= keep;
                newer += u32::from(self.is_good(it));
                is_expired
            })
            .collect();
        // One at a time in each destination, so that neither a lower `keep` nor a refusal means many Pods.
        let is_going = |it: &EtcdSnapshot| is_marked(it) || phase(it) == Phase::Pruning;
        let is_free = |it: &&EtcdSnapshot| {
            !self.scheduled().any(|other| is_going(other) && other.spec.destination == it.spec.destination)
        };
        let oldest = expired.into_iter().rfind(is_free)?;
        Write::update(oldest, |it| drop(it.annotations_mut().insert(PRUNE.into(), "true".into())))
    }
}
