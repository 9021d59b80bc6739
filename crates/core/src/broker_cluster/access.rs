//! Who may reach a cluster: TLS, credentials, and access from outside Kubernetes.

use std::collections::BTreeMap;

use kube::KubeSchema;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use crate::cluster::settings::KEYS_ARE_VALID;
use crate::{ExposeType, ManagedTls, Plaintext};

/// TLS for each listener. `admin`, `kafka` and `rpc` name your own certificates. `client` and `peer` say what the
/// other listeners get.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Tls {
    /// For the Admin API.
    pub admin: Option<AdminTls>,
    /// For Kafka clients.
    pub kafka: Option<ListenerTls>,
    /// Between brokers. The certificate must also be good for client use.
    pub rpc: Option<ListenerTls>,
    /// For Kafka, the Admin API, Schema Registry and HTTP Proxy.
    pub client: Option<TlsSource>,
    /// Between brokers. Managed TLS is mutual, with a CA of its own.
    pub peer: Option<TlsSource>,
}

/// With neither field, it is `managed` if `status.defaultsVersion` is 2, and otherwise `plaintext`. It cannot change
/// once the cluster has formed.
#[skip_serializing_none]
#[derive(KubeSchema, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[x_kube(validation = Rule::new("!has(self.managed) || !has(self.plaintext)").message("takes only one of managed and plaintext"))]
#[non_exhaustive]
pub struct TlsSource {
    pub managed: Option<ManagedTls>,

    /// No TLS.
    pub plaintext: Option<Plaintext>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct AdminTls {
    /// Holds `tls.crt`, `tls.key` and `ca.crt`, for `*.<cluster>.<namespace>.svc` and its full form.
    pub secret_ref: SecretName,

    /// The certificate that Quorate presents, from the same CA. With it, the Admin API requires one from every client.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub client_secret_ref: Option<SecretName>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ListenerTls {
    /// Holds `tls.crt`, `tls.key` and `ca.crt`, for `*.<cluster>.<namespace>.svc` and its full form.
    pub secret_ref: SecretName,

    /// Whether whoever connects must present a certificate.
    #[serde(default)]
    pub require_client_auth: bool,
}

/// The superuser. A new cluster creates that user, and requires credentials for Kafka and the Admin API.
#[skip_serializing_none]
#[derive(KubeSchema, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[x_kube(validation = Rule::new("!has(self.secretRef) || self.?enabled.orValue(true)")
    .message("has no effect while enabled is false").field_path(".secretRef"))]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Auth {
    /// With `false`, anyone who can reach a broker is a superuser. The default is true. Without `auth`, it is on only
    /// if `status.defaultsVersion` is 2.
    pub enabled: Option<bool>,

    /// Holds the superuser's `username` and `password`. If unset, Quorate creates `<cluster>-redpanda-superuser`.
    pub secret_ref: Option<SecretName>,
}

/// A Secret in the cluster's namespace.
#[derive(KubeSchema, Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct SecretName {
    /// The name of a Secret in the same namespace.
    #[x_kube(validation = Rule::new("self.matches('^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$')")
        .message("must be the name of a Secret"))]
    #[schemars(length(max = 253))]
    pub name: String,
}

/// A Service for each broker, `<pod>-external`, and one for the first connection, `<cluster>-external`. Clients must
/// need a password or a certificate.
#[derive(KubeSchema, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Expose {
    /// The Services' type.
    #[serde(rename = "type", default)]
    pub type_: ExposeType,

    /// The DNS names and IP addresses that clients connect to, which are added to a managed certificate. `{pod}`
    /// stands for a broker's name, and each broker advertises the first entry that has it. Otherwise a broker advertises
    /// its load balancer's address. With `NodePort`, it advertises the first entry, or else its node's IP.
    #[x_kube(validation = Rule::new(
        "self.all(host, isIP(host) || host.matches('^([*][.])?(([A-Za-z0-9]|[{]pod[}])(([-A-Za-z0-9]|[{]pod[}]){0,61}([A-Za-z0-9]|[{]pod[}]))?[.])*\
         [A-Za-z]([-A-Za-z0-9]{0,61}[A-Za-z0-9])?[.]?$'))"
    ).message("each entry must be a DNS name, such as {pod}.example.com, or an IP address, with no scheme or port"))]
    #[schemars(length(max = 16), inner(length(max = 190)))]
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub hosts: Vec<String>,

    /// Annotations for these Services. One whose value has `{pod}` goes only on the brokers' own Services.
    #[x_kube(
        validation = Rule::new(KEYS_ARE_VALID).message("each key must be a valid annotation name"),
        validation = Rule::new("self.all(key, !key.startsWith('quorate.io/'))").message("must not set quorate.io/*"),
    )]
    #[schemars(extend("maxProperties" = 64))]
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub annotations: BTreeMap<String, String>,
}
