//! A `Broker`'s status.

use std::num::ParseIntError;
use std::str::FromStr;

use derive_more::Display;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::KubeSchema;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

/// What is known of the broker, and what its controller has decided.
#[skip_serializing_none]
#[derive(KubeSchema, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct BrokerStatus {
    /// The `metadata.generation` that this status was written for.
    pub observed_generation: Option<i64>,

    /// Where the broker is in its life. `Ready` says whether it serves.
    #[serde(default)]
    pub phase: Phase,

    /// Set while this Broker, and no other, has the right to the name.
    pub pod_name: Option<String>,

    /// Redpanda's ID of the node, once it has registered.
    #[serde(rename = "nodeID")]
    pub node_id: Option<NodeId>,

    /// The cluster that the node's data belongs to. Answers from any other cluster are ignored.
    #[serde(rename = "clusterUUID")]
    pub cluster_uuid: Option<String>,

    /// What a roll grant must name.
    pub checksum: Option<String>,

    /// Why a roll grant is wanted. It stays set for as long as the grant is needed.
    pub needs_grant: Option<Need>,

    /// The node that the controller put in maintenance mode. It leaves any other node's maintenance mode alone.
    #[serde(rename = "maintenanceNodeID")]
    pub maintenance_node_id: Option<NodeId>,

    /// An adopted Pod whose `preStop` hook may turn on maintenance mode, which the controller turns off once the Pod is replaced.
    #[serde(rename = "hookedPodUID")]
    pub hooked_pod_uid: Option<String>,

    /// The controller has asked Redpanda to decommission the node, or is about to.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub decommission_started: bool,

    /// Nodes whose data is lost. Each is decommissioned once a new one has registered.
    #[serde(rename = "replacedNodeIDs", default, skip_serializing_if = "Vec::is_empty")]
    pub replaced_node_ids: Vec<NodeId>,

    pub unbinding: Option<Unbinding>,

    /// `Ready`, `PodScheduled`, `StorageBound`, `BrokerRegistered`, `ConfigSynced`, `Quiesced` and `Stable`.
    #[x_kube(merge_strategy = ListMerge::Map(vec!["type".into()]))]
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Phase {
    #[default]
    Pending,
    Provisioning,
    Running,
    Stuck,
    Decommissioning,
    Decommissioned,
}

/// `Outdated`: the Pod serves, and must be recreated. `Broken`: it must be recreated, and does not
/// serve. `DeadNode`: its volume is on a node that no longer exists.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Need {
    Outdated,
    Broken,
    DeadNode,
}

/// The Pod and claims that are being deleted because their node no longer exists.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Unbinding {
    /// The Pod's UID.
    #[serde(rename = "podUID")]
    pub pod_uid: String,
    /// The claims' UIDs.
    #[serde(rename = "claimUIDs")]
    pub claim_uids: Vec<String>,
}

/// Redpanda's ID of a node.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    Display,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    JsonSchema,
)]
#[serde(transparent)]
pub struct NodeId(pub i32);

impl FromStr for NodeId {
    type Err = ParseIntError;

    fn from_str(text: &str) -> Result<Self, ParseIntError> {
        text.trim().parse().map(Self)
    }
}
