use k8s_openapi::{
    api::core::v1::LocalObjectReference,
    apimachinery::pkg::apis::meta::v1::{Condition, Time},
};
use kube::{CustomResource, KubeSchema};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Location;
use crate::{ClusterId, EtcdVersion};

#[derive(CustomResource, KubeSchema, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[kube(
    group = "quorate.io",
    version = "v1alpha1",
    kind = "EtcdSnapshot",
    doc = "One verified snapshot of an EtcdCluster.",
    namespaced,
    category = "quorate",
    derive = "PartialEq",
    status = "EtcdSnapshotStatus"
)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct EtcdSnapshotSpec {
    pub cluster_ref: LocalObjectReference,
    pub destination: Location,
}

#[derive(KubeSchema, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct EtcdSnapshotStatus {
    #[serde(default)]
    pub phase: SnapshotPhase,

    #[x_kube(merge_strategy = ListMerge::Map(vec!["type".into()]))]
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,

    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub started_at: Option<Time>,

    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub artifact: Option<Artifact>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub enum SnapshotPhase {
    #[default]
    Pending,
    Started,
    Complete,
    Failed,
}

/// The file that was published.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Artifact {
    pub uri: String,
    /// The file, as `bootstrap.restore.source` takes it.
    pub location: Location,
    pub size_bytes: i64,
    /// `sha256:` and the digest of the whole file.
    pub checksum: String,
    /// The snapshot holds every write up to this revision.
    pub revision: i64,
    #[serde(rename = "clusterID", default, skip_serializing_if = "Option::is_none")]
    pub cluster_id: Option<ClusterId>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub etcd_version: Option<EtcdVersion>,
}
