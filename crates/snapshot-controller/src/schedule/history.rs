//! A cluster's snapshots, as its schedule sees them.

use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use quorate_core::metadata::{annotation, is_terminating, label};
use quorate_core::snapshot::{Backup, EtcdSnapshot, SCHEDULE_LABEL, SnapshotPhase as Phase};
use quorate_core::{ClusterId, ConditionType, EtcdCluster, Reason, reason_of};
use ring::digest::{SHA256, digest};

use crate::snapshot::{plan::is_marked, record};
use crate::time::after;

/// On a scheduled snapshot: the time in the schedule that it is for. Its name has the time at which it was created.
pub const SCHEDULED_FOR: &str = "quorate.io/scheduled-for";

pub struct History<'a> {
    pub cluster: &'a EtcdCluster,
    pub backup: &'a Backup,
    pub id: Option<ClusterId>,
    /// The newest first.
    pub snapshots: Vec<&'a EtcdSnapshot>,
    /// The names of those that a backup tool restored. Their files may be gone, or may still be needed by the
    /// originals, so they are neither counted nor pruned.
    restored: Vec<String>,
    /// The suffix of snapshot names: a hash of the cluster's UID, its ID and the destination. If any changes, a
    /// snapshot is due at once. It also keeps a restored cluster from using a name that is yet to be restored.
    series: String,
}

/// The `Growing` stage does not count. The cluster serves then, perhaps with one member, and needs snapshots.
pub fn is_recovering(cluster: &EtcdCluster) -> bool {
    let recovery = cluster.status.as_ref().and_then(|status| status.recovery.as_ref());
    recovery.is_some_and(|recovery| recovery.stage != quorate_core::recovery::RecoveryStage::Growing)
}

pub fn phase(snapshot: &EtcdSnapshot) -> Phase {
    snapshot.status.as_ref().map(|status| status.phase).unwrap_or_default()
}

pub fn is_for(snapshot: &EtcdSnapshot, time: Timestamp) -> bool {
    annotation(&snapshot.metadata, SCHEDULED_FOR).and_then(|text| text.parse().ok()) == Some(time)
}

pub fn found_no_room(snapshot: &EtcdSnapshot) -> bool {
    let reason =
        snapshot.status.as_ref().and_then(|status| reason_of(&status.conditions, ConditionType::Ready));
    reason == Some(Reason::DestinationFull)
}

pub fn is_under_way(snapshot: &EtcdSnapshot) -> bool {
    matches!(phase(snapshot), Phase::Pending | Phase::Started)
}

impl<'a> History<'a> {
    pub fn new(cluster: &'a EtcdCluster, backup: &'a Backup, snapshots: &[&'a EtcdSnapshot]) -> Self {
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

    pub fn scheduled(&self) -> impl Iterator<Item = &'a EtcdSnapshot> {
        let name = self.cluster.metadata.name.as_deref();
        self.snapshots.iter().copied().filter(move |it| label(&it.metadata, SCHEDULE_LABEL) == name)
    }

    pub fn series(&self) -> impl Iterator<Item = &'a EtcdSnapshot> {
        self.scheduled().filter(|it| it.name_any().ends_with(&self.series))
    }

    pub fn name(&self, time: Timestamp) -> String {
        // This format makes names sort by time.
        let name = format!("{}-{}{}", self.cluster.name_any(), time.strftime("%Y%m%d-%H%M%S"), self.series);
        if self.restored.contains(&name) { self.name(after(time, Duration::from_secs(1))) } else { name }
    }

    /// Its file has this cluster's ID. An earlier cluster of the same name had other data.
    pub fn is_ours(&self, snapshot: &EtcdSnapshot) -> bool {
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
}
