//! The parts of a cluster's spec that become Redpanda's own settings.

use std::collections::BTreeMap;

use kube::KubeSchema;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use crate::{Amount, Fields, MaintenanceWindow};

/// Each broker's volume.
#[derive(KubeSchema, Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Storage {
    /// Raising it expands the claims. Lowering it below what a volume has is refused; move to a new pool
    /// instead.
    #[x_kube(validation = Rule::new("isQuantity(string(self)) && quantity(string(self)).compareTo(quantity('128Mi')) >= 0")
        .message("must be a quantity of at least 128Mi, such as 100Gi"))]
    #[serde(default = "default_size")]
    pub size: Amount,

    /// For claims created from now on. Unset, it is the default class.
    #[x_kube(validation = Rule::new("self.matches('^([a-z0-9]([-.a-z0-9]*[a-z0-9])?)?$')")
        .message("must be the name of a StorageClass"))]
    #[schemars(length(max = 253))]
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub storage_class_name: Option<String>,
}

fn default_size() -> Amount {
    Amount::new("20Gi")
}

impl Default for Storage {
    fn default() -> Self {
        Self { size: default_size(), storage_class_name: None }
    }
}

/// Settings of Redpanda itself.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Config {
    /// Broker properties: the `redpanda` section of `redpanda.yaml`. A change rolls the brokers.
    #[serde(default, skip_serializing_if = "Fields::is_empty")]
    pub node: Fields,

    /// Cluster properties. They are set through the Admin API, and roll only brokers that ask for it.
    #[serde(default, skip_serializing_if = "Fields::is_empty")]
    pub cluster: Fields,

    /// Cluster properties whose values are text in Secrets, such as `cloud_storage_secret_key`. The values go only
    /// to the Admin API.
    #[schemars(extend("maxProperties" = 16))]
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub cluster_secrets: BTreeMap<String, SecretKey>,

    /// The other sections of `redpanda.yaml`, such as `rpk` and `schema_registry`. A change rolls the brokers.
    #[serde(default, skip_serializing_if = "Fields::is_empty")]
    pub sections: Fields,
}

/// One value of a Secret in the cluster's namespace. White space around it is ignored.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct SecretKey {
    /// The Secret's name.
    #[schemars(length(max = 253), regex(pattern = "^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$"))]
    pub name: String,

    /// The key in its data.
    #[schemars(length(max = 253), regex(pattern = "^[-._a-zA-Z0-9]+$"))]
    pub key: String,
}

/// Gives each broker its node's label as its rack, so that a partition's replicas go to different racks.
#[skip_serializing_none]
#[derive(KubeSchema, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct RackAwareness {
    /// The default is true. Without `rackAwareness`, it is on only if `status.defaultsVersion` is 2.
    pub enabled: Option<bool>,

    /// The default is `topology.kubernetes.io/zone`.
    #[x_kube(validation = Rule::new("!format.qualifiedName().validate(self).hasValue()")
        .message("must be the name of a label, such as topology.kubernetes.io/zone"))]
    #[schemars(length(max = 317))]
    pub node_label: Option<String>,
}

/// A service that each broker can run beside Kafka. It has the Kafka listener's TLS, and asks for a user's name and
/// password if Kafka does.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct HttpService {
    /// A change rolls the brokers.
    pub enabled: bool,
}

/// When planned work may run.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Maintenance {
    /// When a healthy broker may be restarted. If unset, at any time. Repairs and scaling never wait.
    #[schemars(length(max = 16))]
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub windows: Vec<MaintenanceWindow>,
}
