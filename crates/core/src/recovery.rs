//! `EtcdRecovery`: a person's request to bring a cluster back, and what its members are started from.

use k8s_openapi::{
    api::core::v1::LocalObjectReference,
    apimachinery::pkg::apis::meta::v1::{Condition, Time},
};
use kube::{CustomResource, KubeSchema};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::snapshot::Location;

/// Which cluster to bring back, and from what.
#[derive(CustomResource, KubeSchema, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[kube(
    group = "quorate.io",
    version = "v1alpha1",
    kind = "EtcdRecovery",
    plural = "etcdrecoveries",
    doc = "A request to bring an EtcdCluster back from whatever has survived. It runs once.",
    namespaced,
    category = "quorate",
    derive = "PartialEq",
    status = "EtcdRecoveryStatus",
    printcolumn(name = "Cluster", type_ = "string", json_path = ".spec.clusterRef.name"),
    printcolumn(name = "Phase", type_ = "string", json_path = ".status.phase"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"),
    printcolumn(name = "Message", type_ = "string", json_path = ".status.message"),
    validation = Rule::new(
        "self.spec == oldSelf.spec || has(oldSelf.status) && oldSelf.status.phase in ['Refused', 'Failed']"
    ).message("can change only after the request has been refused or has failed; make another").field_path(".spec"),
)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct EtcdRecoverySpec {
    /// An `EtcdCluster` in the same namespace.
    #[x_kube(validation = Rule::new("self.?name.orValue('') != ''").message("must name an EtcdCluster"))]
    pub cluster_ref: LocalObjectReference,

    /// The cluster's `status.clusterToken`. With `incarnation`, it keeps the request from ever running again.
    #[schemars(length(min = 1, max = 253))]
    pub cluster_token: String,

    /// The cluster's `status.incarnation`, which every recovery raises.
    pub incarnation: u32,

    /// What to bring it back from.
    pub from: RecoverySource,

    /// Go ahead even if the cluster has a quorum, or may have one.
    #[serde(default)]
    pub force: bool,
}

#[derive(KubeSchema, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[x_kube(validation = Rule::new("[has(self.volumes), has(self.survivor), has(self.snapshot)].exists_one(x, x)")
    .message("must have exactly one of volumes, survivor and snapshot"))]
#[non_exhaustive]
pub struct RecoverySource {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub volumes: Option<FromVolumes>,

    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub survivor: Option<FromSurvivor>,

    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub snapshot: Option<FromSnapshot>,
}

/// Make the member objects again for the Pods and claims that have survived. Nothing is lost.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct FromVolumes {}

/// Stop every member, and start a new cluster on the data of one. Writes that it lacks are lost.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct FromSurvivor {
    /// Unset, it is the member with the most data.
    #[schemars(length(max = 253))]
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub member: Option<String>,
}

/// Stop every member, and start a new cluster from a snapshot. Every later write is lost.
#[derive(KubeSchema, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[x_kube(validation = Rule::new("has(self.name) != has(self.source)").message("must have exactly one of name and source"))]
#[non_exhaustive]
pub struct FromSnapshot {
    /// An `EtcdSnapshot` in this namespace.
    #[x_kube(validation = Rule::new("self.matches('^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$')").message("must be the name of an EtcdSnapshot"))]
    #[schemars(length(max = 253))]
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,

    /// A snapshot's file, such as one from `etcdctl snapshot save`.
    #[x_kube(validation = Rule::new(NAMES_A_FILE).message(MUST_NAME_A_FILE))]
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub source: Option<Location>,
}

pub(crate) const NAMES_A_FILE: &str =
    "self.?s3.?key.orValue('') != '' || self.?pvc.?subPath.orValue('') != ''";
pub(crate) const MUST_NAME_A_FILE: &str = "must name the snapshot's file, in s3.key or pvc.subPath";

/// How far the recovery has come, and what it may cost.
#[derive(KubeSchema, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
// No controller hears of a request whose cluster does not exist, so the API server says this much.
#[schemars(extend("default" = {
    "phase": "Pending",
    "message": "Waiting for the cluster controller. If this lasts, check that it runs and that the cluster exists",
}))]
#[non_exhaustive]
pub struct EtcdRecoveryStatus {
    /// The `metadata.generation` that this status was written for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,

    /// It is `Complete` once `replicas` members serve. `Refused` means that nothing was done.
    #[serde(default)]
    pub phase: RecoveryPhase,

    /// The step under way, or why it ended.
    #[serde(default)]
    pub message: String,

    /// `Ready`, with the reason `Recovering`, `Recovered`, `RecoveryRefused` or `RecoveryFailed`.
    #[x_kube(merge_strategy = ListMerge::Map(vec!["type".into()]))]
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,

    /// Which acknowledged writes the recovered cluster may lack, and each old member's revision.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub may_lose: Option<String>,

    /// The member that the new cluster starts from.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub member: Option<String>,

    /// The old members' claims. They are retired, and Quorate never deletes them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub kept_claims: Vec<String>,

    /// When the cluster took it up.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub started_at: Option<Time>,

    /// When it ended.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub finished_at: Option<Time>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub enum RecoveryPhase {
    #[default]
    Pending,
    Running,
    Complete,
    /// Nothing was done.
    Refused,
    Failed,
}

/// The recovery that a cluster has taken up. It is stored before anything happens, so that it can be resumed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Recovering {
    /// The `EtcdRecovery`'s name.
    pub name: String,
    /// Its UID.
    pub uid: String,
    /// Its generation when it was taken up.
    pub generation: i64,
    pub stage: RecoveryStage,
    /// The member that the new cluster starts from, unless all the old ones carry on.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub member: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub seed: Option<Seed>,
    /// Which acknowledged writes the recovered cluster may lack.
    pub may_lose: String,
    /// The old members' claims.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub kept_claims: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub displaced: Option<Displaced>,
}

/// An earlier recovery that had gone too far to be undone. It goes on if the one that took over is called off.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Displaced {
    /// Its `EtcdRecovery`'s name.
    pub name: String,
    /// How far it had come.
    pub stage: RecoveryStage,
    /// The member that it starts from.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub member: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub seed: Option<Seed>,
}

impl From<Recovering> for Displaced {
    fn from(Recovering { name, stage, member, seed, .. }: Recovering) -> Self {
        Self { name, stage, member, seed }
    }
}

impl From<Displaced> for Recovering {
    fn from(Displaced { name, stage, member, seed }: Displaced) -> Self {
        Self { name, stage, member, seed, ..Self::default() }
    }
}

/// `Rebuilding` makes member objects again. `Stopping` stops the old members before a survivor is forced, and
/// `Seeding` prepares the first member's volume. From `Starting` on, the cluster is in its new incarnation.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub enum RecoveryStage {
    #[default]
    Rebuilding,
    Stopping,
    Seeding,
    Starting,
    Growing,
}

/// What a member's volume is to be prepared with. Without a snapshot, its own data becomes a cluster of one.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Seed {
    /// The file to restore.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub snapshot: Option<Location>,
    /// What the snapshot's file must hash to.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub checksum: Option<String>,
    /// The revision to start from, with all before it compacted. A survivor gets it in a second step, once it
    /// is a cluster of one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub revision: Option<i64>,
}
