//! `EtcdRecovery`: a user's request to recover a cluster, and the data that its members start from.

use k8s_openapi::api::core::v1::LocalObjectReference;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use kube::{CustomResource, KubeSchema};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use crate::SecretRef;
use crate::snapshot::{BackupTarget, Location, RestorePoint};

/// Which cluster to recover, and from what.
#[derive(CustomResource, KubeSchema, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[kube(
    group = "quorate.io",
    version = "v1alpha1",
    kind = "EtcdRecovery",
    plural = "etcdrecoveries",
    doc = "A request to recover an EtcdCluster from its volumes, a surviving member, a snapshot or a backup. It runs once.",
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

    /// The cluster's `status.clusterToken`. Together with `incarnation`, it stops the request from ever running twice.
    #[schemars(length(min = 1, max = 253))]
    pub cluster_token: String,

    /// The cluster's `status.incarnation`, which every recovery raises.
    pub incarnation: u32,

    /// What to recover from.
    pub from: RecoverySource,

    /// A Secret with an age private key, for an encrypted snapshot or backup.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub decryption_secret_ref: Option<SecretRef>,

    /// Recover even if the cluster has a quorum, or may have one.
    #[serde(default)]
    pub force: bool,
}

#[skip_serializing_none]
#[derive(KubeSchema, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[x_kube(validation = Rule::new("[has(self.volumes), has(self.survivor), has(self.snapshot), has(self.backup)].exists_one(x, x)")
    .message("must have exactly one of volumes, survivor, snapshot and backup"))]
#[non_exhaustive]
pub struct RecoverySource {
    pub volumes: Option<FromVolumes>,

    pub survivor: Option<FromSurvivor>,

    pub snapshot: Option<FromSnapshot>,

    pub backup: Option<FromBackup>,
}

/// Recreate the `EtcdMember` objects for the Pods and claims that have survived. Nothing is lost.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct FromVolumes {}

/// Stop every member, and start a new cluster on the data of one. Writes that it lacks are lost.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct FromSurvivor {
    /// The member to start from. If unset, it is the member with the most data.
    #[schemars(length(max = 253))]
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub member: Option<String>,
}

/// Stop every member, and start a new cluster from a snapshot. Every later write is lost.
#[skip_serializing_none]
#[derive(KubeSchema, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[x_kube(validation = Rule::new("has(self.name) != has(self.source)").message("must have exactly one of name and source"))]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct FromSnapshot {
    /// An `EtcdSnapshot` in this namespace.
    #[x_kube(validation = Rule::new("self.matches('^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$')").message("must be the name of an EtcdSnapshot"))]
    #[schemars(length(max = 253))]
    pub name: Option<String>,

    /// A snapshot's file, such as one from `etcdctl snapshot save`.
    #[x_kube(validation = Rule::new(NAMES_A_FILE).message(MUST_NAME_A_FILE))]
    pub source: Option<Location>,

    /// Accept a file that has no SHA-256 trailer, such as a copy of a member's `db`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub skip_hash_check: bool,
}

/// Stop every member, and start a new cluster from a point in a backup. With neither `time` nor `revision`, it is the
/// latest. Every later write is lost.
#[skip_serializing_none]
#[derive(KubeSchema, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct FromBackup {
    #[serde(flatten)]
    pub target: BackupTarget,

    /// The backup's destination or folder. If unset, it is this cluster's own backup, in `spec.backup.destination`.
    pub source: Option<Location>,
}

pub(crate) const NAMES_A_FILE: &str =
    "self.?s3.?key.orValue('') != '' || self.?pvc.?subPath.orValue('') != ''";
pub(crate) const MUST_NAME_A_FILE: &str = "must name the snapshot's file, in s3.key or pvc.subPath";

/// The recovery's progress, and which writes it may lose.
#[skip_serializing_none]
#[derive(KubeSchema, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
// No controller sees a request whose cluster does not exist, so the API server sets this default status.
#[schemars(extend("default" = {
    "phase": "Pending",
    "message": "Waiting for the cluster controller. If this lasts, check that it runs and that the cluster exists",
}))]
#[non_exhaustive]
pub struct EtcdRecoveryStatus {
    /// The `metadata.generation` that this status was written for.
    pub observed_generation: Option<i64>,

    /// It is `Complete` once `replicas` members serve. `Refused` means that nothing was done.
    #[serde(default)]
    pub phase: RecoveryPhase,

    /// The step in progress, or why the recovery ended.
    #[serde(default)]
    pub message: String,

    /// `Ready`, with the reason `Recovering`, `Recovered`, `RecoveryRefused` or `RecoveryFailed`.
    #[x_kube(merge_strategy = ListMerge::Map(vec!["type".into()]))]
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,

    /// Which acknowledged writes the recovered cluster may lack, and each old member's revision.
    pub may_lose: Option<String>,

    /// The member that the new cluster starts from.
    pub member: Option<String>,

    /// The old members' claims. They are retired, and Quorate never deletes them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub kept_claims: Vec<String>,

    /// When the recovery started.
    pub started_at: Option<Time>,

    /// When it ended.
    pub finished_at: Option<Time>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum RecoveryPhase {
    #[default]
    Pending,
    Running,
    Complete,
    /// Nothing was done.
    Refused,
    Failed,
}

impl EtcdRecovery {
    /// It has no final phase yet. Editing a refused or failed request opens it again.
    pub fn is_open(&self) -> bool {
        self.status.as_ref().is_none_or(|status| match status.phase {
            RecoveryPhase::Pending | RecoveryPhase::Running => true,
            RecoveryPhase::Complete => false,
            RecoveryPhase::Refused | RecoveryPhase::Failed => {
                status.observed_generation != self.metadata.generation
            }
        })
    }

    pub fn phase(&self) -> RecoveryPhase {
        self.status.as_ref().map(|status| status.phase).unwrap_or_default()
    }
}

/// The recovery that would lose the least data, while the cluster is down. Quorate never starts it by itself.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SuggestedRecovery {
    /// What to recover from.
    pub from: SourceKind,
    /// The `EtcdSnapshot` to restore. Unset if Quorate knows of no snapshot.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub snapshot: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum SourceKind {
    Volumes,
    Survivor,
    Snapshot,
    Backup,
}

/// The recovery that the cluster is carrying out. It is stored before anything happens, so that it can be resumed.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Recovering {
    /// The `EtcdRecovery`'s name.
    pub name: String,
    /// Its UID.
    pub uid: String,
    /// Its generation when the recovery started.
    pub generation: i64,
    pub stage: RecoveryStage,
    /// The member that the new cluster starts from, unless all the old members are kept.
    pub member: Option<String>,
    pub seed: Option<Seed>,
    /// Which acknowledged writes the recovered cluster may lack.
    pub may_lose: String,
    /// The old members' claims.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub kept_claims: Vec<String>,
    pub displaced: Option<Displaced>,
}

/// An earlier recovery that had gone too far to be undone. It resumes if the recovery that replaced it is cancelled.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Displaced {
    /// Its `EtcdRecovery`'s name.
    pub name: String,
    /// The stage that it had reached.
    pub stage: RecoveryStage,
    /// The member that it starts from.
    pub member: Option<String>,
    pub seed: Option<Seed>,
}

impl Recovering {
    pub fn is_restore(&self) -> bool {
        self.seed.as_ref().is_some_and(|seed| seed.snapshot.is_some())
    }

    /// Whether this is the stored copy of `request`, at its current generation.
    pub fn is_for(&self, request: &EtcdRecovery) -> bool {
        request.metadata.uid.as_ref() == Some(&self.uid)
            && request.metadata.generation == Some(self.generation)
    }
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

/// `Rebuilding` recreates the `EtcdMember` objects. `Stopping` stops the old members before a survivor is forced
/// into a new cluster, and `Seeding` prepares the first member's volume. From `Starting` on, the cluster is in its
/// new incarnation.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum RecoveryStage {
    #[default]
    Rebuilding,
    Stopping,
    Seeding,
    Starting,
    Growing,
}

/// The data to prepare a member's volume with. Without a snapshot, the member's own data becomes a one-member cluster.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Seed {
    /// The file to restore, or with `backup`, the folder.
    pub snapshot: Option<Location>,
    pub backup: Option<BackupTarget>,
    /// A point that the backup is known to have reached. A backup that now ends before it has lost files.
    pub confirmed: Option<RestorePoint>,
    /// The Secret with the age private key.
    pub decryption_secret: Option<String>,
    /// The Secret with the password that root is given in the restored data.
    pub root_secret: Option<String>,
    /// The file may lack its SHA-256 trailer.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub skip_hash_check: bool,
    /// The checksum that the snapshot's file must have.
    pub checksum: Option<String>,
    /// The revision to start from, with all earlier revisions compacted. For a survivor it is set in a second step,
    /// once that is a one-member cluster.
    pub revision: Option<i64>,
    /// The cluster's `spec.agentPodTemplate`, as JSON.
    pub agent_pod_template: Option<String>,
}

impl Seed {
    /// What is restored, for status.
    pub fn describe(&self) -> Option<String> {
        let uri = self.snapshot.as_ref()?.uri();
        let Some(target) = &self.backup else { return Some(uri) };
        let cluster = target.cluster.as_ref().map(|cluster| format!(" of {cluster}")).unwrap_or_default();
        Some(format!("the backup{cluster} in {uri}, {}", target.describe()))
    }
}
