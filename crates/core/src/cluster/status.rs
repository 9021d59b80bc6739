//! What the cluster controller has measured and what it has decided.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use kube::KubeSchema;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    ClusterId, Database, EtcdVersion, Intent, MemberId, Reservation, VolumeUse, recovery::Recovering,
};

/// What the cluster controller has measured, and what it has decided.
#[derive(KubeSchema, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct EtcdClusterStatus {
    /// The `metadata.generation` that this status was written for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,

    /// `Ready`, `Available`, `Progressing`, `Degraded`, `Secured`, `SpaceAvailable`, `FaultTolerant`, and with
    /// `spec.backup`, `BackedUp`.
    #[x_kube(merge_strategy = ListMerge::Map(vec!["type".into()]))]
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,

    /// Voters that have just served a linearizable read.
    #[serde(default)]
    pub ready_members: u8,

    /// Selects the cluster's Pods.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub selector: Option<String>,

    /// The member that leads.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub leader: Option<String>,

    /// The lowest release among the voters, when they last all answered.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub version: Option<EtcdVersion>,

    /// Whether etcd demanded credentials when it last served.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub auth_enabled: Option<bool>,

    /// Each member, as measured.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub members: Vec<MemberReport>,

    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub database: Option<Database>,

    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub volume: Option<VolumeUse>,

    /// The step under way, which `progressDeadlineSeconds` times.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub step: Option<StepTimer>,

    /// Set once the cluster has formed. Only an `EtcdRecovery` from a snapshot changes it.
    #[serde(rename = "clusterID", default, skip_serializing_if = "Option::is_none")]
    pub cluster_id: Option<ClusterId>,

    /// etcd's `--initial-cluster-token`. An `EtcdRecovery` must quote it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cluster_token: Option<String>,

    /// Counts the times that membership was written afresh, and so tells older claims from current ones.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub incarnation: Option<u32>,

    /// The members that found the cluster, until it has formed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub founders: Vec<String>,

    /// The snapshot that the cluster was founded from.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub restored_from: Option<String>,

    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub recovery: Option<Recovering>,

    /// The serial of the next member. None is used twice.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub next_serial: Option<u32>,

    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub defaults: Option<Defaults>,

    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub disruption: Option<Disruption>,

    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reservation: Option<Reservation>,
}

/// One member, as measured.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct MemberReport {
    /// The name of its `EtcdMember`, or `<cluster>-<address>` if it is externally managed.
    pub name: String,

    /// etcd's ID of the member, in hex.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub id: Option<MemberId>,

    /// It votes. A learner does not.
    #[serde(default)]
    pub voter: bool,

    /// It has just served a linearizable read.
    #[serde(default)]
    pub serving: bool,

    /// The release that it reports.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub version: Option<EtcdVersion>,

    /// Of an externally managed member: it runs another release or configuration than is published for it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub behind: bool,

    /// The node that its Pod is on.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub node: Option<String>,

    /// That node's zone, if it has one and the controller may read Nodes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub zone: Option<String>,

    /// Why it is not serving.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct StepTimer {
    /// The step, as a reason of `Progressing`.
    pub reason: String,
    /// The member or broker that it is about.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub member: Option<String>,
    /// When it began.
    pub since: Time,
}

/// The defaults that the cluster was created with, kept so that upgrading Quorate rolls nothing.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Defaults {
    /// Stands in for `spec.image`.
    pub image: String,
    /// Stands in for `spec.options.autoCompactionRetention`.
    pub auto_compaction_retention: String,
    /// From the volume's size. It follows a larger volume only once the room is needed, because that takes a roll.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub quota_backend_bytes: Option<i64>,
    /// The room on the volume for log entries, from which `--snapshot-count` follows.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub wal_bytes: Option<i64>,
    /// The edition of the Pod that members get. It moves to the newest when every member is to restart anyway.
    pub pod_edition: u32,
    /// The release that the cluster was founded on, if that is known. One that may have run 3.4 takes an extra
    /// roll on its way to 3.6.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub founded_on: Option<EtcdVersion>,
    /// Stands in for `spec.tls.client`: managed TLS if true, and else plain HTTP. It follows the spec, so
    /// taking that field out changes neither into the other.
    #[serde(rename = "clientTLS", default, skip_serializing_if = "std::ops::Not::not")]
    pub client_tls: bool,
}

/// The one member that may be disrupted. The slot is taken by compare-and-swap, before anything happens.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Disruption {
    /// The member's name.
    pub member: String,
    /// What is being done to it.
    pub kind: DisruptionKind,
    /// What becomes of a member that is leaving.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub then: Option<Intent>,
}

impl Disruption {
    pub fn new(member: &str, kind: DisruptionKind, then: Option<Intent>) -> Self {
        Self { member: member.into(), kind, then }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub enum DisruptionKind {
    Restart,
    ScaleDown,
    Replace,
    Defragment,
}
