//! The labels, annotations and object names of brokers. Users and other controllers rely on these.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;

pub use crate::names::CLUSTER_LABEL;

/// On a Pod or claim: the `Broker` that holds it. It is removed when the object is released.
pub const BROKER_LABEL: &str = "quorate.io/broker";
pub const POOL_LABEL: &str = "quorate.io/pool";
/// On a `Broker`: the name of its Pod, so that two Brokers with the same Pod name can find each other. On an exposed
/// Pod: its own name, which its Service selects.
pub const POD_LABEL: &str = "quorate.io/pod";

/// On a `Broker`: a [`Grant`](super::Grant).
pub const ROLL_GRANT: &str = "quorate.io/roll-grant";
/// On a `BrokerCluster`, and copied to its Brokers: a [`DeletionPolicy`](super::DeletionPolicy).
pub const DELETION_POLICY: &str = "quorate.io/broker-deletion-policy";
/// On a claim: the node whose data it holds. On a `Broker`: the ID to expect, if nothing else records one.
pub const NODE_ID: &str = "quorate.io/node-id";
/// On a claim: the Redpanda cluster that its data belongs to.
pub const CLUSTER_UUID: &str = "quorate.io/cluster-uuid";
/// On a released claim: what its Broker had started in Redpanda, for the next one to finish.
pub const UNFINISHED: &str = "quorate.io/unfinished";
/// On a `Broker`: the user's confirmation that this node's data is lost, so a new node may replace it.
pub const REPLACE_NODE_ID: &str = "quorate.io/replace-node-id";
/// On a Pod: the `spec.configChecksum` that it was created with.
pub const CONFIG_CHECKSUM: &str = "quorate.io/config-checksum";
/// On a Pod: the `spec.restartConfigVersion` that it was created with.
pub const CONFIG_VERSION: &str = "quorate.io/config-version";
/// On a Pod: the `spec.admin` that it last matched, as JSON.
pub const ADMIN: &str = "quorate.io/admin";
/// On a Pod template: the label of the Pod's node that names its rack.
pub const RACK_LABEL: &str = "quorate.io/rack-label";
/// On a Pod with [`RACK_LABEL`], once it has a node: its rack, as the argument of `rpk redpanda start --set`.
pub const RACK_SETTING: &str = "quorate.io/rack-setting";
/// On a claim and its template: the cluster's `status.defaultsVersion`, which must outlive the cluster object.
pub const DEFAULTS_VERSION: &str = "quorate.io/defaults-version";

pub const FINALIZER: &str = "quorate.io/broker";
/// On a `BrokerCluster` whose policy is `cascade`. It keeps the policy readable until the Brokers have gone.
pub const CASCADE_FINALIZER: &str = "quorate.io/delete-broker-claims";

/// Matches every broker's Pod and claims, released ones included.
pub const SELECTOR: &str = "app.kubernetes.io/name=redpanda,quorate.io/cluster";

pub const ADMIN_PORT: u16 = 9644;
pub const RPC_PORT: u16 = 33145;

// What a managed Secret holds. See [`secret`].
pub const SERVER_TLS: &str = "server-tls";
pub const PEER_TLS: &str = "peer-tls";
pub const SUPERUSER: &str = "superuser";

/// A managed Secret. The name has the store in it, since an `EtcdCluster` may share the cluster's.
pub fn secret(cluster: &str, role: &str) -> String {
    format!("{}-{role}", client_secret(cluster))
}

/// Whether a Secret is one that Quorate manages. Somebody's copy of one has the same labels.
pub fn is_managed_secret(cluster: &str, name: &str) -> bool {
    let roles = ["client-ca", "peer-ca", SERVER_TLS, PEER_TLS, SUPERUSER];
    name == client_secret(cluster) || roles.iter().any(|role| name == secret(cluster, role))
}

/// The Secret with all that a client needs.
pub fn client_secret(cluster: &str) -> String {
    format!("{cluster}-redpanda")
}

/// Whether an owner is a `BrokerCluster`.
pub fn is_cluster(owner: &OwnerReference) -> bool {
    owner.kind == "BrokerCluster" && owner.api_version.starts_with("quorate.io/")
}

/// Selects one cluster's objects. It names the kind, since an `EtcdCluster` may share the name.
pub fn selector(cluster: &str) -> BTreeMap<String, String> {
    [("app.kubernetes.io/name".into(), "redpanda".into()), (CLUSTER_LABEL.into(), cluster.into())].into()
}

/// [`selector`] as `kubectl --selector` takes it.
pub fn selector_string(cluster: &str) -> String {
    format!("{SELECTOR}={cluster}")
}

pub fn pod(cluster: &str, pool: Option<&str>, index: u32) -> String {
    match pool {
        Some(pool) => format!("{cluster}-{pool}-{index}"),
        None => format!("{cluster}-{index}"),
    }
}

/// The name that a StatefulSet would give it, so that its claims can be adopted.
pub fn claim(template: &str, pod: &str) -> String {
    format!("{template}-{pod}")
}
