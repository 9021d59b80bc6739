//! The Admin API's responses. It leaves out unset fields and empty lists, and so do these types.

use std::{collections::BTreeMap, fmt, time::Duration};

use quorate_core::broker::NodeId;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// How old health data can be.
pub const HEALTH_LAG: Duration = Duration::from_secs(10);
/// How long a broker that died is still reported as alive.
pub const ALIVE_TIMEOUT: Duration = Duration::from_secs(5);
/// What Redpanda returns in place of a secret cluster property's value.
pub const REDACTED: &str = "[secret]";
/// The default of `storage_min_free_bytes`.
pub const MIN_FREE_BYTES: i64 = 5 << 30;

/// Cluster properties by name.
pub type Properties = BTreeMap<String, Value>;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Membership {
    Active,
    /// Being decommissioned.
    Draining,
    #[default]
    #[serde(other)]
    Unknown,
}

#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Broker {
    pub node_id: NodeId,
    #[serde(default)]
    pub membership_status: Membership,
    /// A broker that has just died still looks alive.
    pub is_alive: Option<bool>,
    #[serde(default)]
    pub internal_rpc_address: String,
    #[serde(default)]
    pub internal_rpc_port: u16,
    /// Such as `v24.3.1 - 0a1b2c`. Absent until the broker has sent a health report.
    pub version: Option<String>,
    #[serde(default)]
    pub maintenance_status: Maintenance,
    pub rack: Option<String>,
    /// The data disk comes first. Absent until the broker has sent a health report.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub disk_space: Vec<DiskSpace>,
}

/// In bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct DiskSpace {
    pub free: i64,
    pub total: i64,
}

impl Broker {
    /// Whether it is known to be alive.
    pub fn is_live(&self) -> bool {
        self.is_alive == Some(true)
    }

    pub fn in_maintenance(&self) -> bool {
        self.maintenance_status.draining
    }
}

#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Maintenance {
    /// Maintenance mode is on. This has nothing to do with [`Membership::Draining`].
    pub draining: bool,
    /// This and the rest appear once the broker reports a drain.
    pub finished: Option<bool>,
    pub errors: Option<bool>,
    pub transferring: Option<i64>,
    pub failed: Option<i64>,
}

impl Maintenance {
    /// Whether the broker is in maintenance and has handed over its leaderships. A dead broker is never
    /// drained.
    pub fn is_drained(&self) -> bool {
        self.draining && self.finished == Some(true)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct NodeConfig {
    #[serde(with = "maybe_id")]
    pub node_id: Option<NodeId>,
    pub advertised_rpc_api: Option<Endpoint>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Endpoint {
    pub address: String,
    pub port: u16,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct BrokerUuid {
    pub node_id: NodeId,
    pub uuid: String,
}

/// Up to [`HEALTH_LAG`] old. Maintenance and decommissioning do not count against it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Health {
    pub is_healthy: bool,
    /// `nodes_down`, `leaderless_partitions`, `under_replicated_partitions`, `no_elected_controller`,
    /// `no_health_report`, and in later versions others.
    pub unhealthy_reasons: Vec<String>,
    #[serde(with = "maybe_id")]
    pub controller_id: Option<NodeId>,
    pub all_nodes: Vec<NodeId>,
    pub nodes_down: Vec<NodeId>,
    /// At most 128 names.
    pub leaderless_partitions: Vec<String>,
    pub leaderless_count: u64,
    /// At most 128 names.
    pub under_replicated_partitions: Vec<String>,
    pub under_replicated_count: u64,
}

impl Health {
    /// Whether some broker's report is missing, so that the counts may be too low.
    pub fn is_incomplete(&self) -> bool {
        self.unhealthy_reasons.iter().any(|reason| reason == "no_health_report")
    }

    /// How many partitions have no leader, also where the count is left out.
    pub fn leaderless(&self) -> u64 {
        self.leaderless_count.max(self.leaderless_partitions.len() as u64)
    }

    pub fn under_replicated(&self) -> u64 {
        self.under_replicated_count.max(self.under_replicated_partitions.len() as u64)
    }
}

/// The partitions that a restart of the answering broker would harm.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Risks {
    /// Their only replica is here, so no wait makes the restart safer.
    pub rf1_offline: Vec<String>,
    pub full_acks_produce_unavailable: Vec<String>,
    pub unavailable: Vec<String>,
    pub acks1_data_loss: Vec<String>,
}

impl Risks {
    /// The partitions at a risk that waiting can remove.
    pub fn avoidable(&self) -> impl Iterator<Item = &String> {
        self.unavailable.iter().chain(&self.full_acks_produce_unavailable).chain(&self.acks1_data_loss)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Decommission {
    /// The broker has been removed.
    pub finished: bool,
    pub replicas_left: i64,
    /// Partitions whose replica fits on no other broker.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub allocation_failures: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ConfigStatus {
    pub node_id: NodeId,
    /// A changed property waits for this broker to restart.
    #[serde(default)]
    pub restart: bool,
    #[serde(default)]
    pub config_version: i64,
    #[serde(default)]
    pub invalid: Vec<String>,
    #[serde(default)]
    pub unknown: Vec<String>,
}

/// The cluster properties that Quorate reads back.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(default)]
pub struct Settings {
    pub admin_api_require_auth: bool,
    pub enable_sasl: bool,
    pub kafka_enable_authorization: Option<bool>,
    /// No broker takes a write while any has this little disk space left.
    pub storage_min_free_bytes: i64,
    pub superusers: Vec<String>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            admin_api_require_auth: false,
            enable_sasl: false,
            kafka_enable_authorization: None,
            storage_min_free_bytes: MIN_FREE_BYTES,
            superusers: Vec::new(),
        }
    }
}

impl Settings {
    /// Without this, every Kafka client is a superuser.
    pub fn authorizes_kafka(&self) -> bool {
        self.kafka_enable_authorization.unwrap_or(self.enable_sasl)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Partition {
    /// `redpanda` for the controller, which has a replica on every broker.
    pub ns: String,
    pub topic: String,
    pub partition_id: i32,
    #[serde(default)]
    pub replicas: Vec<Replica>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Replica {
    pub node_id: NodeId,
}

impl Partition {
    pub fn is_on(&self, node: NodeId) -> bool {
        self.replicas.iter().any(|replica| replica.node_id == node)
    }
}

/// Redpanda requires both fields, even when empty.
#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ConfigPatch {
    pub upsert: Properties,
    /// These go back to their defaults.
    pub remove: Vec<String>,
}

impl fmt::Debug for ConfigPatch {
    /// Values can be secret.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ConfigPatch")
            .field("upsert", &self.upsert.keys())
            .field("remove", &self.remove)
            .finish()
    }
}

#[derive(Deserialize)]
pub(crate) struct Readiness {
    pub status: String,
}

#[derive(Deserialize)]
pub(crate) struct ClusterUuid {
    pub cluster_uuid: String,
}

#[derive(Deserialize)]
pub(crate) struct Leadership {
    #[serde(default, with = "maybe_id")]
    pub leader_id: Option<NodeId>,
}

#[derive(Deserialize)]
pub(crate) struct PreRestart {
    pub risks: Risks,
}

#[derive(Deserialize)]
pub(crate) struct PostRestart {
    pub load_reclaimed_pc: u8,
}

#[derive(Deserialize)]
pub(crate) struct ConfigVersion {
    pub config_version: i64,
}

/// Redpanda writes "nobody" as -1.
mod maybe_id {
    use serde::{Deserialize, Deserializer, Serializer};

    use super::NodeId;

    pub fn serialize<S: Serializer>(id: &Option<NodeId>, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_i32(id.map_or(-1, |id| id.0))
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<NodeId>, D::Error> {
        Ok(Option::<NodeId>::deserialize(deserializer)?.filter(|id| id.0 >= 0))
    }
}
