//! Finds a cluster's last snapshot.

use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use quorate_core::ClusterId;
use quorate_core::snapshot::{EtcdSnapshot, SnapshotPhase};
use serde::Serialize;

/// A complete snapshot. Part of the JSON report.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Snapshot {
    pub name: String,
    #[serde(serialize_with = "crate::text::serialize_time")]
    pub time: Timestamp,
    pub uri: String,
    pub revision: i64,
    pub size_bytes: i64,
    pub without_quorum: bool,
    /// The cluster that it was taken from.
    #[serde(skip)]
    pub cluster: String,
    #[serde(skip)]
    pub cluster_id: Option<ClusterId>,
}

impl Snapshot {
    pub fn of(object: &EtcdSnapshot) -> Option<Self> {
        let status = object.status.as_ref().filter(|status| status.phase == SnapshotPhase::Complete)?;
        let artifact = status.artifact.as_ref()?;
        Some(Self {
            name: object.name_any(),
            time: status.started_at.as_ref().or(object.metadata.creation_timestamp.as_ref())?.0,
            uri: artifact.uri.clone(),
            revision: artifact.revision,
            size_bytes: artifact.size_bytes,
            without_quorum: artifact.without_quorum,
            cluster: object.spec.cluster_ref.name.clone(),
            cluster_id: artifact.cluster_id,
        })
    }

    /// The newest snapshot with this cluster ID. An earlier cluster of the same name had other data.
    pub fn last<'a>(
        all: impl Iterator<Item = &'a Self>,
        name: &str,
        id: Option<ClusterId>,
    ) -> Option<&'a Self> {
        let own: Vec<_> =
            all.filter(|it| it.cluster == name && id.is_some() && it.cluster_id == id).collect();
        let newest = |it: &&Snapshot| (it.time, it.revision);
        let good = own.iter().copied().filter(|it| !it.without_quorum).max_by_key(newest);
        // A member with no quorum may have fallen behind long before, so a later file can hold older data.
        let is_ahead = |it: &&Snapshot| good.is_none_or(|good| it.revision > good.revision);
        own.into_iter().filter(|it| it.without_quorum).filter(is_ahead).chain(good).max_by_key(newest)
    }
}
