//! A `Broker`'s spec.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use kube::{CustomResource, KubeSchema};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use super::names;
use super::status::BrokerStatus;
use super::template::{ClaimTemplate, PodTemplate};
use crate::metadata::annotation;

/// The desired state of one broker. A `BrokerCluster` writes it for its own Brokers.
#[skip_serializing_none]
#[derive(CustomResource, KubeSchema, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[kube(
    group = "quorate.io",
    version = "v1alpha1",
    kind = "Broker",
    doc = "One Redpanda broker: a Pod and its claims. Deleting it while its cluster lives releases both.",
    namespaced,
    category = "quorate",
    derive = "PartialEq",
    status = "BrokerStatus",
    printcolumn(name = "Cluster", type_ = "string", json_path = ".spec.clusterRef.name"),
    printcolumn(name = "ID", type_ = "integer", json_path = ".status.nodeID"),
    printcolumn(name = "Phase", type_ = "string", json_path = ".status.phase"),
    printcolumn(name = "Ready", type_ = "string", json_path = r#".status.conditions[?(@.type=="Ready")].status"#),
    printcolumn(name = "Reason", type_ = "string", json_path = r#".status.conditions[?(@.type=="Stable")].reason"#),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"),
    printcolumn(name = "Pod", type_ = "string", priority = "1", json_path = ".status.podName"),
    printcolumn(name = "Message", type_ = "string", priority = "1", json_path = r#".status.conditions[?(@.type=="Stable")].message"#),
    validation = Rule::new("self.metadata.name.size() <= 63")
        .message("metadata.name may have at most 63 characters, because it is a label's value"),
)]
#[x_kube(
    validation = Rule::new("has(self.pool) ? has(oldSelf.pool) && self.pool == oldSelf.pool : !has(oldSelf.pool)")
        .message("cannot change").field_path(".pool"),
    validation = Rule::new(
        "self.clusterRef.name.size() + (has(self.pool) ? self.pool.size() + 1 : 0) + string(self.networkIndex).size() < 63"
    ).message("the Pod's name, <cluster>[-<pool>]-<networkIndex>, may have at most 63 characters"),
    validation = Rule::new("self.clusterRef.name.matches('^[a-z][-a-z0-9]*$')")
        .message("must start with a letter and have no dots, because it is part of host names")
        .field_path(".clusterRef.name"),
)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct BrokerSpec {
    /// Brokers of one namespace that give the same name are one cluster. No `BrokerCluster` need exist.
    #[x_kube(validation = Rule::new("self == oldSelf").message("cannot change"))]
    pub cluster_ref: NameRef,

    /// The pool in the Pod's name, if any.
    #[schemars(length(max = 63), regex(pattern = "^[a-z0-9]([-a-z0-9]*[a-z0-9])?$"))]
    pub pool: Option<String>,

    /// The number in the Pod's name, `<cluster>[-<pool>]-<networkIndex>`. It is not the node ID.
    #[x_kube(validation = Rule::new("self == oldSelf").message("cannot change"))]
    #[schemars(range(max = 2_147_483_647))]
    pub network_index: u32,

    /// The broker's Pod. Any change makes the Pod outdated.
    pub pod_template: PodTemplate,

    pub storage: BrokerStorage,

    /// Any text, such as a hash, that represents configuration which the Pod reads only when it starts. A change makes the Pod outdated.
    #[schemars(length(max = 128))]
    pub config_checksum: Option<String>,

    /// The version of the cluster config that needs a restart. A Pod created with another is outdated. Unset
    /// asks for no restart.
    pub restart_config_version: Option<i64>,

    #[serde(default)]
    pub admin: Admin,

    /// Moves the broker's data to the others, removes it from the cluster, and deletes its Pod and claims.
    #[serde(default)]
    pub decommission: bool,
}

impl BrokerSpec {
    pub fn new(cluster: &str, network_index: u32, pod_template: PodTemplate, storage: BrokerStorage) -> Self {
        Self { cluster_ref: NameRef::new(cluster), network_index, pod_template, storage, ..Self::default() }
    }

    pub fn pod_name(&self) -> String {
        names::pod(&self.cluster_ref.name, self.pool.as_deref(), self.network_index)
    }

    /// The templates' claims, and then the existing claims.
    pub fn claim_names(&self) -> Vec<String> {
        let (pod, storage) = (self.pod_name(), &self.storage);
        let templated = storage.volume_claim_templates.iter().map(|it| names::claim(&it.metadata.name, &pod));
        templated.chain(storage.existing_claims.iter().map(|claim| claim.name.clone())).collect()
    }
}

/// An object in the same namespace.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct NameRef {
    /// The name of an object in the same namespace.
    #[schemars(length(max = 253), regex(pattern = "^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$"))]
    pub name: String,
}

impl NameRef {
    pub fn new(name: &str) -> Self {
        Self { name: name.into() }
    }
}

/// The broker's claims. Their names cannot change.
#[derive(KubeSchema, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[x_kube(
    validation = Rule::new("self.volumeClaimTemplates.size() + self.existingClaims.size() > 0")
        .message("needs a volumeClaimTemplate or an existingClaim: without a claim, every restart loses the data"),
    validation = Rule::new(
        "self.volumeClaimTemplates.all(a, self.volumeClaimTemplates.exists_one(b, a.metadata.name == b.metadata.name)) \
         && self.existingClaims.all(a, self.existingClaims.exists_one(b, a.name == b.name))"
    ).message("names a claim twice"),
    validation = Rule::new(
        "self.volumeClaimTemplates.size() == oldSelf.volumeClaimTemplates.size() \
         && self.volumeClaimTemplates.all(a, oldSelf.volumeClaimTemplates.exists(b, a.metadata.name == b.metadata.name))"
    ).message("cannot be added, removed or renamed").field_path(".volumeClaimTemplates"),
    validation = Rule::new("self.existingClaims == oldSelf.existingClaims")
        .message("cannot change").field_path(".existingClaims"),
)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct BrokerStorage {
    /// Claims that the controller creates, or adopts if they exist.
    #[schemars(length(max = 8))]
    #[serde(default)]
    pub volume_claim_templates: Vec<ClaimTemplate>,

    /// Claims that the controller adopts, and never creates or replaces.
    #[schemars(length(max = 8))]
    #[serde(default)]
    pub existing_claims: Vec<ExistingClaim>,
}

impl BrokerStorage {
    pub fn new(volume_claim_templates: Vec<ClaimTemplate>, existing_claims: Vec<ExistingClaim>) -> Self {
        Self { volume_claim_templates, existing_claims }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ExistingClaim {
    /// The claim's name.
    #[schemars(length(max = 253), regex(pattern = "^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$"))]
    pub name: String,
    /// The Pod's volume to back with it. Unset, the Pod template must name the claim itself.
    #[schemars(length(max = 63), regex(pattern = "^[a-z0-9]([-a-z0-9]*[a-z0-9])?$"))]
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub volume: Option<String>,
}

/// How to call the Admin API on the cluster's Pods. Changing it restarts nothing.
#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Admin {
    /// The Admin API's port.
    #[schemars(range(min = 1))]
    #[serde(default = "default_port")]
    pub port: u16,

    /// Turns on TLS.
    pub tls: Option<AdminTls>,

    /// A Secret with a superuser's `username` and `password`.
    pub credentials_secret_ref: Option<NameRef>,
}

fn default_port() -> u16 {
    names::ADMIN_PORT
}

impl Default for Admin {
    fn default() -> Self {
        Self { port: default_port(), tls: None, credentials_secret_ref: None }
    }
}

impl Admin {
    /// The settings that a Pod last matched. An outdated Pod may accept only these.
    pub fn of_pod(pod: &ObjectMeta) -> Option<Self> {
        serde_json::from_str(annotation(pod, names::ADMIN)?).ok()
    }
}

#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct AdminTls {
    /// A Secret whose `ca.crt` verifies the brokers' certificates.
    pub ca_secret_ref: NameRef,

    /// A Secret with the `tls.crt` and `tls.key` to present, if the brokers ask for a client certificate.
    pub client_secret_ref: Option<NameRef>,

    /// The name to expect in every broker's certificate. Unset, it is `<pod>.<subdomain>.<namespace>.svc`.
    #[schemars(length(min = 1, max = 253))]
    pub server_name: Option<String>,
}

impl AdminTls {
    pub fn new(ca_secret: &str) -> Self {
        Self { ca_secret_ref: NameRef::new(ca_secret), client_secret_ref: None, server_name: None }
    }
}
