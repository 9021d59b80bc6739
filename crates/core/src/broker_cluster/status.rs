//! What the broker cluster controller has measured and what it has decided.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use k8s_openapi::jiff::Timestamp;
use kube::KubeSchema;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use crate::{DisruptionKind, Reservation, StepTimer};

/// What the broker cluster controller has measured, and what it has decided.
#[skip_serializing_none]
#[derive(KubeSchema, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct BrokerClusterStatus {
    /// The `metadata.generation` that this status was written for.
    pub observed_generation: Option<i64>,

    /// `Ready`, `Available`, `Progressing`, `Degraded` and `Secured`.
    #[x_kube(merge_strategy = ListMerge::Map(vec!["type".into()]))]
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,

    /// Brokers that serve and have a ready Pod.
    #[serde(default)]
    pub ready_brokers: u16,

    /// `spec.replicas` and those of every pool.
    #[serde(default)]
    pub wanted_brokers: u16,

    /// The ready brokers outside any pool, for the scale subresource.
    #[serde(default)]
    pub ready_replicas: u16,

    /// Selects the Pods outside any pool, for the scale subresource.
    pub selector: Option<String>,

    /// The broker that leads Redpanda's controller.
    pub leader: Option<String>,

    /// The lowest release among the brokers that report one.
    pub version: Option<String>,

    /// How many partitions have no leader. Unset while the cluster's health cannot be read.
    pub leaderless_partitions: Option<i64>,

    /// How many partitions have a replica that is down or behind. Unset while the cluster's health cannot be read.
    pub under_replicated_partitions: Option<i64>,

    /// Each broker, as measured.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub brokers: Vec<BrokerReport>,

    /// The step under way, which `progressDeadlineSeconds` times.
    pub step: Option<StepTimer>,

    /// Set once the cluster has formed. Brokers that report another are not this cluster.
    #[serde(rename = "clusterUUID")]
    pub cluster_uuid: Option<String>,

    /// The brokers that form the new cluster. They stay as they are once it has formed, so that scaling rolls nothing.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub founders: Vec<String>,

    /// The DNS domain that the controller found, kept so that moving the controller rolls nothing.
    pub cluster_domain: Option<String>,

    /// 2 if the cluster has TLS, authentication and rack awareness unless its spec opts out. 1 if it has them only on
    /// request, because it was adopted, or created by a release without those defaults.
    pub defaults_version: Option<u8>,

    pub applied_config: Option<AppliedConfig>,

    /// Identifies the version of the Secret whose licence was last loaded.
    pub applied_license: Option<String>,

    pub disruption: Option<Disruption>,

    pub reservation: Option<Reservation>,
}

/// One broker, as measured.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct BrokerReport {
    /// The name of its Pod.
    pub name: String,

    /// Redpanda's ID of the node.
    #[serde(rename = "nodeID")]
    pub node_id: Option<i32>,

    /// It has just answered as a ready member of this cluster, which has a leader and counts it as alive.
    #[serde(default)]
    pub serving: bool,

    /// When it was first seen serving in this process, or not serving. Health data can be 10 s older.
    pub since: Option<Time>,

    /// The serving Pod's UID and restart count, which show a restart that fell between two probes.
    pub process: Option<String>,

    /// The release that it last reported.
    pub version: Option<String>,

    /// How full its volume is. At 100, only `storage_min_free_bytes` are left, and the cluster takes no writes.
    pub disk_used_percent: Option<u8>,

    /// The rack that Redpanda lists it in.
    pub rack: Option<String>,

    /// The address that its Pod advertises outside Kubernetes, with `spec.expose`.
    pub external_address: Option<String>,

    /// Why it is not serving.
    pub message: Option<String>,
}

/// The cluster properties that were last set.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct AppliedConfig {
    /// A hash of their names and values. For a value from a Secret, it has the Secret's version instead.
    pub checksum: String,
    /// Redpanda's config version after that.
    pub version: i64,
    /// Their names, so that one dropped from the spec can be reset.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub properties: Vec<String>,
    /// The `storage_min_free_bytes` that Quorate chose. Any other value is somebody else's, and is left alone.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub min_free_bytes: Option<i64>,
}

/// The one broker that may be disrupted. The slot is taken by compare-and-swap, before anything happens.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Disruption {
    /// The name of its Pod.
    pub broker: String,
    /// What is being done to it.
    pub kind: DisruptionKind,
    /// When the slot was taken.
    pub since: Time,

    /// The roll grant that it gets. A scale-down has none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub grant: Option<String>,
}

impl Disruption {
    pub fn new(broker: &str, kind: DisruptionKind, now: Timestamp) -> Self {
        Self { broker: broker.into(), kind, since: Time(now), grant: None }
    }
}
