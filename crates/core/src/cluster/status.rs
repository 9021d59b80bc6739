//! What the cluster controller has measured and what it has decided.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use kube::KubeSchema;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use crate::recovery::{Recovering, SuggestedRecovery};
use crate::snapshot::BackupStatus;
use crate::{
    ClusterId, Database, Deferred, Disruption, EtcdVersion, MemberId, Reason, Reservation, RollState,
    VolumeUse,
};

/// What the cluster controller has measured, and what it has decided.
#[skip_serializing_none]
#[derive(KubeSchema, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct EtcdClusterStatus {
    /// The `metadata.generation` that this status was written for.
    pub observed_generation: Option<i64>,

    /// `Ready`, `Available`, `Progressing`, `Degraded`, `Secured`, `SpaceAvailable`, `FaultTolerant`, and with
    /// `spec.backup`, `BackedUp` and `BackupVerified`.
    #[x_kube(merge_strategy = ListMerge::Map(vec!["type".into()]))]
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,

    /// The number of voters that have just served a linearizable read.
    #[serde(default)]
    pub ready_members: u8,

    /// Selects the cluster's Pods.
    pub selector: Option<String>,

    /// The name of the leader.
    pub leader: Option<String>,

    /// The lowest release among the voters, as of the last time that they all answered.
    pub version: Option<EtcdVersion>,

    /// Whether etcd required credentials when it last served.
    pub auth_enabled: Option<bool>,

    /// Each member, as measured.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub members: Vec<MemberReport>,

    pub database: Option<Database>,

    pub volume: Option<VolumeUse>,

    /// The step in progress. `progressDeadlineSeconds` applies to it.
    pub step: Option<StepTimer>,

    pub deferred: Option<Deferred>,

    /// `Started` while the cluster counts towards the controller's `maxConcurrentRolls`, and `Queued` while it
    /// waits for other clusters' rolls to finish.
    pub roll: Option<RollState>,

    /// Set once the cluster has formed. Only an `EtcdRecovery` from a snapshot changes it.
    #[serde(rename = "clusterID")]
    pub cluster_id: Option<ClusterId>,

    /// etcd's `--initial-cluster-token`. An `EtcdRecovery` must have it in its `clusterToken`.
    pub cluster_token: Option<String>,

    /// How many times the membership has been created anew, by a bootstrap or a recovery. It tells older claims
    /// from current ones.
    pub incarnation: Option<u32>,

    /// The members that bootstrap the cluster. Set only until it has formed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub founders: Vec<String>,

    /// The snapshot or backup that the cluster was bootstrapped from.
    pub restored_from: Option<String>,

    pub backup: Option<BackupStatus>,

    pub recovery: Option<Recovering>,

    pub suggested_recovery: Option<SuggestedRecovery>,

    /// The number in the next member's name. No number is used twice.
    pub next_serial: Option<u32>,

    pub defaults: Option<Defaults>,

    pub disruption: Option<Disruption>,

    pub reservation: Option<Reservation>,
}

/// One member, as measured.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct MemberReport {
    /// The name of its `EtcdMember`, or `<cluster>-<address>` if it is externally managed.
    pub name: String,

    /// etcd's ID of the member, in hex.
    pub id: Option<MemberId>,

    /// True for a voting member, and false for a learner.
    #[serde(default)]
    pub voter: bool,

    /// True if it has just served a linearizable read.
    #[serde(default)]
    pub serving: bool,

    /// The release that it reports.
    pub version: Option<EtcdVersion>,

    /// True if an externally managed member does not run the release or configuration that is published for it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub behind: bool,

    /// The node that its Pod is on.
    pub node: Option<String>,

    /// That node's zone, if it has one and the controller may read Nodes.
    pub zone: Option<String>,

    /// Why it is not serving.
    pub message: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct StepTimer {
    /// The step, named by its reason in the `Progressing` condition.
    pub reason: String,
    /// The member or broker that it is about.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub member: Option<String>,
    /// When it began.
    pub since: Time,
}

impl StepTimer {
    pub fn is(&self, reason: Reason) -> bool {
        self.reason == reason.to_string()
    }
}

/// The defaults that the cluster was created with, stored so that upgrading Quorate restarts no member.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Defaults {
    /// Used if `spec.image` is unset.
    pub image: String,
    /// Used if `spec.options.autoCompactionRetention` is unset.
    pub auto_compaction_retention: String,
    /// The quota, derived from the volume's size. After the volume grows, it is raised only when the space is
    /// needed, because that requires a roll.
    pub quota_backend_bytes: Option<i64>,
    /// The space on the volume for write-ahead log entries. `--snapshot-count` is derived from it.
    pub wal_bytes: Option<i64>,
    /// The version of Quorate's Pod spec that members get. It moves to the newest when every member has to restart
    /// anyway.
    pub pod_edition: u32,
    /// The release that the cluster was bootstrapped on, if known. A cluster that may have run 3.4 needs an extra
    /// roll when it upgrades to 3.6.
    pub founded_on: Option<EtcdVersion>,
    /// Used if `spec.tls.client` is unset: managed TLS if true, and plain HTTP otherwise. It follows the spec, so
    /// removing that field does not switch between TLS and plain HTTP.
    #[serde(rename = "clientTLS", default, skip_serializing_if = "std::ops::Not::not")]
    pub client_tls: bool,
}
