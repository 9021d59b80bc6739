//! A `BrokerCluster`'s spec.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::ServiceSpec;
use kube::{CustomResource, KubeSchema};
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use super::access::{Auth, Expose, Tls};
use super::settings::{Config, HttpService, Maintenance, RackAwareness, SecretKey, Storage};
use super::status::BrokerClusterStatus;
use crate::broker::Verbatim;
use crate::{Fields, Resources};

/// A CEL rule for a cluster that has formed. In `rule`, `BY_DEFAULT` says whether it has the current defaults.
fn once_formed(rule: &str) -> String {
    let rule = rule.replace("BY_DEFAULT", "(oldSelf.status.?defaultsVersion.orValue(1) >= 2)");
    format!("!has(oldSelf.status) || !has(oldSelf.status.clusterUUID) || {rule}")
}

/// A CEL rule that keeps `tls.<side>` managed, or not managed.
fn keeps_source(side: &str) -> String {
    let is_managed = |object| {
        format!(
            "({object}.spec.?tls.?{side}.?managed.hasValue() || BY_DEFAULT && !{object}.spec.?tls.?{side}.?plaintext.hasValue())"
        )
    };
    once_formed(&format!("{} == {}", is_managed("self"), is_managed("oldSelf")))
}

/// A CEL rule that keeps authentication on, or off. With the first defaults, `auth` changes no cluster property, so an
/// existing user may still be added or dropped.
fn keeps_auth() -> String {
    let is_on = |object| {
        format!("(has({object}.spec.auth) ? {object}.spec.auth.?enabled.orValue(true) : BY_DEFAULT)")
    };
    let (new, old) = (is_on("self"), is_on("oldSelf"));
    once_formed(&format!(
        "{new} == {old} || !BY_DEFAULT && (!{new} || self.spec.?auth.?secretRef.hasValue())"
    ))
}

/// The cluster that is wanted.
#[skip_serializing_none]
#[derive(CustomResource, KubeSchema, Clone, Debug, PartialEq, Serialize, Deserialize)]
#[kube(
    group = "quorate.io",
    version = "v1alpha1",
    kind = "BrokerCluster",
    doc = "A Redpanda cluster: one Broker, Pod and volume for each broker.",
    namespaced,
    category = "quorate",
    derive = "PartialEq",
    status = "BrokerClusterStatus",
    scale(
        spec_replicas_path = ".spec.replicas",
        status_replicas_path = ".status.readyReplicas",
        label_selector_path = ".status.selector"
    ),
    printcolumn(name = "Ready", type_ = "integer", json_path = ".status.readyBrokers"),
    printcolumn(name = "Wanted", type_ = "integer", json_path = ".status.wantedBrokers"),
    printcolumn(name = "Available", type_ = "string", json_path = r#".status.conditions[?(@.type=="Available")].status"#),
    printcolumn(name = "Version", type_ = "string", json_path = ".status.version"),
    printcolumn(name = "Leader", type_ = "string", json_path = ".status.leader"),
    printcolumn(name = "Reason", type_ = "string", json_path = r#".status.conditions[?(@.type=="Ready")].reason"#),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"),
    printcolumn(name = "Message", type_ = "string", priority = "1", json_path = r#".status.conditions[?(@.type=="Ready")].message"#),
    // A host name has 63 characters, and a broker's adds its pool, two hyphens and an index.
    validation = Rule::new("self.metadata.name.size() <= 40")
        .message("metadata.name may have at most 40 characters, because it is part of host names"),
    validation = Rule::new("self.metadata.name.matches('^[a-z][-a-z0-9]*$')")
        .message("metadata.name must start with a letter and have no dots, because it is part of Service names"),
    validation = Rule::new(once_formed("self.spec.?tls.?rpc.hasValue() == oldSelf.spec.?tls.?rpc.hasValue()"))
        .message("cannot be turned on or off once the cluster has formed: brokers that differ in it cannot talk")
        .field_path(".spec.tls.rpc"),
    validation = Rule::new(once_formed("self.spec.?tls.?admin.hasValue() == oldSelf.spec.?tls.?admin.hasValue()"))
        .message("cannot be turned on or off once the cluster has formed: Quorate could not reach the brokers to roll them")
        .field_path(".spec.tls.admin"),
    validation = Rule::new(keeps_source("peer"))
        .message("cannot change between managed and plaintext once the cluster has formed: brokers that differ in it cannot talk")
        .field_path(".spec.tls.peer"),
    validation = Rule::new(keeps_source("client"))
        .message("cannot change between managed and plaintext once the cluster has formed: Quorate could not reach the brokers to roll them")
        .field_path(".spec.tls.client"),
    validation = Rule::new(keeps_auth())
        .message("cannot be turned on or off like this once the cluster has formed: Quorate would be locked out")
        .field_path(".spec.auth"),
)]
#[x_kube(
    validation = Rule::new("has(self.version) || has(self.image) && self.image.matches('(@.*|:[^/]*)$')")
        .message("is required unless spec.image has a tag or digest").field_path(".version"),
    validation = Rule::new("self.replicas > 0 || has(self.pools) && self.pools.exists(pool, pool.replicas > 0)")
        .message("cannot be 0 unless a pool has brokers: the last broker cannot be decommissioned")
        .field_path(".replicas"),
)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct BrokerClusterSpec {
    /// Brokers outside any pool, from 0 to 64. Lowering it decommissions brokers, one at a time. The scale
    /// subresource covers only these.
    #[serde(default = "default_replicas")]
    #[schemars(range(max = 64))]
    pub replicas: u8,

    /// The Redpanda release, such as `25.2.1` or `v25.2.1`. If `image` has a tag, this must agree with it, or
    /// be left out.
    #[x_kube(validation = Rule::new("self.matches('^v?[0-9]{2}[.][0-9]{1,2}[.][0-9]{1,3}(-[-.a-z0-9]+)?$')")
        .message("must be a full Redpanda release, such as 25.2.1 or v25.2.1"))]
    #[schemars(length(max = 64))]
    pub version: Option<String>,

    /// The image's repository, to which `:v<version>` is added. The default is
    /// `docker.redpanda.com/redpandadata/redpanda`. One with a tag or digest is used as it is. `rpk` and `cp`
    /// must be on its `PATH`.
    #[x_kube(validation = Rule::new(
        r"self.matches('^(([a-zA-Z0-9.-]+|\\[[0-9a-fA-F:]+\\])(:[0-9]+)?/)?[a-z0-9][a-z0-9._/-]*(:\\w[\\w.-]*)?(@[a-z0-9]+:[0-9a-f]{32,})?$')"
    ).message("must be an image reference such as example.com:5000/redpanda, with or without a tag or digest"))]
    #[schemars(length(max = 512))]
    pub image: Option<String>,

    #[serde(default)]
    pub storage: Storage,

    /// The Redpanda container's requests and limits. Redpanda gets 90% of the memory, and a core for each
    /// whole CPU that has 1 GiB of that. Limits count before requests. Unset, the requests are 250m and 2276Mi.
    #[serde(default)]
    pub resources: Resources,

    /// More brokers, with settings of their own. Removing a pool decommissions its brokers.
    #[x_kube(merge_strategy = ListMerge::Map(vec!["name".into()]))]
    #[schemars(length(max = 8))]
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub pools: Vec<Pool>,

    #[serde(default)]
    pub config: Config,

    /// Part of a Pod template, merged over the generated one. The container is `redpanda`.
    #[serde(default, skip_serializing_if = "Fields::is_empty")]
    pub pod_template: Fields,

    /// Settings that differ between brokers. They are merged last, in this order.
    #[schemars(length(max = 128))]
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub per_broker: Vec<PerBroker>,

    /// More Services. Each is created from this whenever it is missing, and is otherwise left as it is.
    #[x_kube(merge_strategy = ListMerge::Map(vec!["name".into()]))]
    #[schemars(length(max = 128))]
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub kept_services: Vec<KeptService>,

    pub tls: Option<Tls>,

    pub auth: Option<Auth>,

    pub expose: Option<Expose>,

    pub rack_awareness: Option<RackAwareness>,

    /// Schema Registry, on port 8081.
    pub schema_registry: Option<HttpService>,

    /// HTTP Proxy, on port 8082.
    pub http_proxy: Option<HttpService>,

    /// An enterprise licence. It goes only to the Admin API, and stays loaded if this field is removed.
    pub license_secret_ref: Option<SecretKey>,

    pub maintenance: Option<Maintenance>,

    /// How long every other broker must have served before a healthy one is restarted. Quorate always waits 11 s.
    #[serde(default = "default_min_ready")]
    #[schemars(range(max = 86_400))]
    pub min_ready_seconds: u32,

    /// The DNS domain in `<pod>.<cluster>.<namespace>.svc.<domain>.`, which brokers advertise. Unset, it is
    /// the one that the controller's own Pod has.
    #[x_kube(validation = Rule::new("self.matches('^[a-z0-9]([-.a-z0-9]*[a-z0-9])?[.]?$')")
        .message("must be a DNS domain, such as cluster.local"))]
    #[schemars(length(max = 80))]
    pub cluster_domain: Option<String>,

    /// How long one step may take before status reports it as stalled. The step is still retried.
    #[serde(default = "default_progress_deadline")]
    #[schemars(range(min = 1, max = 2_147_483_647))]
    pub progress_deadline_seconds: u32,
}

fn default_replicas() -> u8 {
    3
}

fn default_min_ready() -> u32 {
    10
}

fn default_progress_deadline() -> u32 {
    1800
}

/// Brokers named `<cluster>-<pool>-<index>`.
#[skip_serializing_none]
#[derive(KubeSchema, Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Pool {
    /// It is part of its brokers' names.
    #[x_kube(validation = Rule::new("self.matches('^[a-z]([-a-z0-9]*[a-z0-9])?$')")
        .message("must be lowercase letters, digits and hyphens, and start with a letter"))]
    #[schemars(length(max = 16))]
    pub name: String,

    /// Brokers in the pool.
    #[schemars(range(max = 64))]
    pub replicas: u8,

    /// Replaces the cluster's.
    pub storage: Option<Storage>,

    /// Replaces the cluster's.
    pub resources: Option<Resources>,

    /// Merged over the cluster's `config.node`.
    #[serde(default, skip_serializing_if = "Fields::is_empty")]
    pub node_config: Fields,

    /// Merged over the cluster's `podTemplate`.
    #[serde(default, skip_serializing_if = "Fields::is_empty")]
    pub pod_template: Fields,
}

/// In any text here, `{pod}` stands for the name of the broker's Pod.
#[derive(KubeSchema, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct PerBroker {
    /// The Pod of the one broker that this is for. Unset, it is for every broker.
    #[schemars(length(max = 63), regex(pattern = "^[a-z][-a-z0-9]*-[0-9]+$"))]
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,

    /// Merged over `config.node`.
    #[serde(default, skip_serializing_if = "Fields::is_empty")]
    pub node_config: Fields,

    /// Merged over `config.sections`.
    #[serde(default, skip_serializing_if = "Fields::is_empty")]
    pub sections: Fields,

    /// Merged over `podTemplate`.
    #[serde(default, skip_serializing_if = "Fields::is_empty")]
    pub pod_template: Fields,
}

/// A Service that lives as long as the cluster.
#[derive(KubeSchema, Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct KeptService {
    /// The Service's name.
    #[schemars(length(max = 63), regex(pattern = "^[a-z]([-a-z0-9]*[a-z0-9])?$"))]
    pub name: String,
    /// The Service's labels.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub labels: BTreeMap<String, String>,
    /// The Service's annotations.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub annotations: BTreeMap<String, String>,
    /// A Service's spec.
    pub spec: Verbatim<ServiceSpec>,
}
