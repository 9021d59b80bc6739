#![expect(clippy::duplicated_attributes, reason = "clippy takes two columns of one type for a repeat")]

use k8s_openapi::api::core::v1::LocalObjectReference;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use kube::{CustomResource, KubeSchema};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use super::Location;
use super::location::{HAS_NAME, MUST_HAVE_NAME};
use crate::{ClusterId, EtcdVersion};

/// On an `EtcdSnapshot` that a cluster's schedule created, and may prune: the cluster's name.
pub const SCHEDULE_LABEL: &str = "quorate.io/schedule";
/// On an `EtcdSnapshot` that was taken before a change of version: the release that the cluster was to go to.
pub const BEFORE_VERSION_LABEL: &str = "quorate.io/before-version";
/// On the Pod of a cluster's continuous backup: the cluster's name.
pub const BACKUP_LABEL: &str = "quorate.io/backup";
/// `"true"` on an `EtcdSnapshot` that has ended deletes its file, and then the object.
pub const PRUNE: &str = "quorate.io/prune";
/// The `app.kubernetes.io/name` of the Pods that take snapshots. They also have their cluster's label.
pub const AGENT: &str = "quorate-snapshot";

/// Which cluster to copy, and where to.
#[derive(CustomResource, KubeSchema, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[kube(
    group = "quorate.io",
    version = "v1alpha1",
    kind = "EtcdSnapshot",
    doc = "One verified snapshot of an EtcdCluster. Deleting it leaves its file.",
    namespaced,
    category = "quorate",
    derive = "PartialEq",
    status = "EtcdSnapshotStatus",
    printcolumn(name = "Cluster", type_ = "string", json_path = ".spec.clusterRef.name"),
    printcolumn(name = "Phase", type_ = "string", json_path = ".status.phase"),
    printcolumn(name = "Revision", type_ = "integer", json_path = ".status.artifact.revision"),
    printcolumn(name = "Bytes", type_ = "integer", json_path = ".status.artifact.sizeBytes"),
    printcolumn(
        name = "Reason",
        type_ = "string",
        json_path = r#".status.conditions[?(@.type=="Ready")].reason"#
    ),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"),
    printcolumn(
        name = "Message",
        type_ = "string",
        priority = "1",
        json_path = r#".status.conditions[?(@.type=="Ready")].message"#
    )
)]
#[x_kube(validation = Rule::new("self == oldSelf").message("cannot change; make another EtcdSnapshot"))]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct EtcdSnapshotSpec {
    /// An `EtcdCluster` in the same namespace.
    #[x_kube(validation = Rule::new(HAS_NAME).message(MUST_HAVE_NAME))]
    pub cluster_ref: LocalObjectReference,

    /// The prefix or folder to store the file under. The file gets a unique name.
    pub destination: Location,
}

impl EtcdSnapshotSpec {
    pub fn new(cluster: &str, destination: Location) -> Self {
        Self { cluster_ref: LocalObjectReference { name: cluster.into() }, destination }
    }
}

/// The snapshot's progress, and its file.
#[skip_serializing_none]
#[derive(KubeSchema, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct EtcdSnapshotStatus {
    /// `Complete` means that the file is published, and `Pruning` that it is being removed.
    #[serde(default)]
    pub phase: SnapshotPhase,

    /// `Ready`, whose reason explains the phase.
    #[x_kube(merge_strategy = ListMerge::Map(vec!["type".into()]))]
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,

    /// The current attempt, or the last one. The first is 1.
    pub attempt: Option<u32>,

    /// When the next attempt starts, after one that failed or after a wait in the queue.
    pub retry_at: Option<Time>,

    /// When that attempt began. The snapshot's data is at least this recent.
    pub started_at: Option<Time>,

    /// When it became `Complete` or `Failed`.
    pub finished_at: Option<Time>,

    pub artifact: Option<Artifact>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum SnapshotPhase {
    #[default]
    Pending,
    Started,
    Complete,
    Failed,
    // Its file is being removed.
    Pruning,
}

/// The file that was published.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Artifact {
    /// `s3://<bucket>/<key>` or `pvc://<claim>/<path>`.
    pub uri: String,
    /// The file, in the form that `bootstrap.restore.source` takes.
    pub location: Location,
    /// The size of the whole file.
    pub size_bytes: i64,
    /// `sha256:` and what `sha256sum` prints for the file.
    pub checksum: String,
    /// The file has every write up to this revision, and may have a few more.
    pub revision: i64,
    /// The ID of the cluster that it came from, in hex.
    #[serde(rename = "clusterID")]
    pub cluster_id: Option<ClusterId>,
    /// The release that wrote it.
    pub etcd_version: Option<EtcdVersion>,
    /// The member that it came from.
    pub member: Option<String>,
    /// True if that member had no quorum, so the snapshot may lack writes that the cluster acknowledged.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub without_quorum: bool,
}
