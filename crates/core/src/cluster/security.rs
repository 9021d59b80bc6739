//! Who may talk to a cluster: TLS, authentication and the NetworkPolicy.

use std::borrow::Cow;
use std::sync::LazyLock;

use k8s_openapi::api::networking::v1::NetworkPolicyPeer;
use k8s_openapi::jiff::SignedDuration;
use kube::KubeSchema;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use crate::{EtcdCluster, EtcdClusterSpec};

pub(crate) const NAME: &str = "^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$";
pub(crate) const NAMESPACE: &str = "^[a-z0-9]([-a-z0-9]*[a-z0-9])?$";
pub(super) const AT_LEAST_A_MINUTE: &str = "self.matches('[1-9][0-9]*[dhm]|([6-9][0-9]|[1-9][0-9]{2,})s')";
const AT_LEAST_TEN_MINUTES: &str =
    "self.matches('[1-9][0-9]*[dh]|[1-9][0-9]+m|([6-9][0-9]{2}|[1-9][0-9]{3,})s')";

/// Transport security. Peers use mutual TLS, by default with a CA created for this cluster only.
#[skip_serializing_none]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Tls {
    pub client: Option<ClientTls>,
    pub peer: Option<PeerTls>,
}

/// Where the certificates of the client port come from. The default is `managed`. If this field is unset, a new
/// cluster also gets `managed`, and an existing cluster keeps the TLS or plain HTTP that it has.
#[skip_serializing_none]
#[derive(KubeSchema, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[x_kube(
    validation = Rule::new(
        "[has(self.managed), has(self.serverSecretRef), has(self.certManager), has(self.plaintext)].filter(set, set).size() <= 1"
    ).message("takes only one of managed, serverSecretRef, certManager and plaintext"),
    validation = Rule::new("!has(self.operatorClientSecretRef) || has(self.serverSecretRef)")
        .message("goes with serverSecretRef only").field_path(".operatorClientSecretRef"),
    validation = Rule::new("!has(self.plaintext) || !self.?allowPlaintext.orValue(false)")
        .message("is for a cluster with TLS; remove plaintext to start moving to it").field_path(".allowPlaintext"),
)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ClientTls {
    /// Certificates that Quorate issues, from a CA for this cluster only. Every client needs a certificate.
    pub managed: Option<ManagedTls>,

    /// A Secret with the members' `tls.crt`, `tls.key` and `ca.crt`.
    pub server_secret_ref: Option<SecretRef>,

    /// A Secret with a client certificate for Quorate. If this is set, every client needs a certificate.
    pub operator_client_secret_ref: Option<SecretRef>,

    /// Certificates that cert-manager issues.
    pub cert_manager: Option<ClientIssuers>,

    /// No TLS. Anyone who can reach a member can read, write and remove members, unless `auth` is on.
    pub plaintext: Option<Plaintext>,

    /// Also serve plain HTTP on the client port, while clients move to TLS or away from it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub allow_plaintext: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Plaintext {}

impl EtcdCluster {
    /// The TLS that clients are to be served with, or `None` for plain HTTP. Where the spec does not say, it is
    /// also `None` until the cluster controller has stored the cluster's defaults.
    pub fn client_tls(&self) -> Option<&ClientTls> {
        let defaults = self.status.as_ref().and_then(|status| status.defaults.as_ref());
        self.spec.client_tls(defaults.is_some_and(|defaults| defaults.client_tls))
    }
}

impl EtcdClusterSpec {
    /// The TLS that clients are to be served with, given whether the cluster has it by default.
    pub fn client_tls(&self, by_default: bool) -> Option<&ClientTls> {
        static MANAGED: LazyLock<ClientTls> = LazyLock::new(ClientTls::default);
        match self.tls.as_ref().and_then(|tls| tls.client.as_ref()) {
            Some(client) => client.plaintext.is_none().then_some(client),
            None => by_default.then(|| &*MANAGED),
        }
    }
}

impl ClientTls {
    /// Whether Quorate issues the certificates.
    pub fn is_managed(&self) -> bool {
        self.server_secret_ref.is_none() && self.cert_manager.is_none() && self.plaintext.is_none()
    }

    /// Whether every client that uses TLS needs a certificate.
    pub fn is_mutual(&self) -> bool {
        self.is_managed()
            || self.operator_client_secret_ref.is_some()
            || self.cert_manager.as_ref().is_some_and(|it| it.operator_client_issuer_ref.is_some())
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ClientIssuers {
    /// Issues the members' server certificate.
    pub server_issuer_ref: IssuerRef,

    /// Issues a client certificate for Quorate. If this is set, every client needs a certificate.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub operator_client_issuer_ref: Option<IssuerRef>,
}

/// Where the peer certificate comes from. The default is `managed`.
#[skip_serializing_none]
#[derive(KubeSchema, Clone, Debug, PartialEq, Serialize, Deserialize)]
#[x_kube(validation = Rule::new("[has(self.managed), has(self.secretRef), has(self.certManager)].filter(set, set).size() <= 1")
    .message("takes only one of managed, secretRef and certManager"),
    validation = Rule::new("!has(self.unverified) || !(has(self.managed) || has(self.secretRef) || has(self.certManager))")
        .message("goes with no source of certificates").field_path(".unverified"))]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct PeerTls {
    pub managed: Option<ManagedTls>,

    /// A Secret with `tls.crt`, `tls.key` and `ca.crt`.
    pub secret_ref: Option<SecretRef>,

    /// A certificate that cert-manager issues.
    pub cert_manager: Option<PeerIssuer>,

    /// For an adopted cluster whose peers do not verify certificates: `Plain` HTTP, or etcd's `AutoTLS`.
    pub unverified: Option<UnverifiedPeers>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum UnverifiedPeers {
    Plain,
    #[serde(rename = "AutoTLS")]
    AutoTls,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct PeerIssuer {
    /// Issues the peer certificate.
    pub issuer_ref: IssuerRef,
}

/// Certificates that Quorate issues, from a CA for this cluster only.
#[skip_serializing_none]
#[derive(KubeSchema, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ManagedTls {
    /// How long a certificate lasts, in `d`, `h`, `m` and `s`. It is renewed when a third of that time is left. The
    /// default is 365d.
    #[x_kube(validation = Rule::new(AT_LEAST_A_MINUTE).message("must be at least 1m"))]
    pub duration: Option<Period>,

    /// How long the CA lasts. It is rotated when a third of that time is left, which must be long enough for a
    /// rolling restart. The default is 3650d.
    #[x_kube(validation = Rule::new(AT_LEAST_TEN_MINUTES).message("must be at least 10m, because a rotation rolls the members"))]
    pub ca_duration: Option<Period>,

    /// How long the old CA is still trusted once a rotation has replaced the certificates. For a client CA that
    /// Quorate created, the default is `duration`, so that no valid certificate is locked out. Otherwise it is 0s.
    pub ca_overlap: Option<Period>,
}

impl ManagedTls {
    /// How long a certificate lasts.
    pub fn lifetime(&self) -> SignedDuration {
        self.duration.as_ref().map_or(SignedDuration::from_hours(365 * 24), Period::value)
    }
}

/// A Secret in the same namespace.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct SecretRef {
    /// The name of an object in the same namespace.
    #[schemars(length(max = 253), pattern(NAME))]
    pub name: String,
}

/// One of cert-manager's issuers.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct IssuerRef {
    /// The issuer's name.
    #[schemars(length(max = 253), pattern(NAME))]
    pub name: String,

    /// `Issuer`, which is the default, `ClusterIssuer`, or an external issuer's kind.
    pub kind: Option<String>,

    /// An external issuer's API group.
    pub group: Option<String>,
}

/// etcd's own users and roles.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Auth {
    /// Whether clients must authenticate. Once this has been true, only `false` turns authentication off.
    // With no default in the schema, the API server can tell a `false` from a line that was dropped.
    #[serde(default)]
    #[schemars(skip_serializing_if = "std::ops::Not::not")]
    pub enabled: bool,

    /// A Secret with root's `password`. If unset, Quorate creates `<cluster>-root`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub root_credentials_secret_ref: Option<SecretRef>,

    /// Other namespaces whose `EtcdUser`s may use this cluster. Whoever can create one there can get access to any
    /// key. Removing a namespace revokes its users.
    #[schemars(length(max = 256), inner(length(max = 63), pattern(NAMESPACE)))]
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub allowed_namespaces: Vec<String>,
}

/// A NetworkPolicy that admits only the members themselves, Quorate's controllers, and the peers listed here.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct NetworkPolicySpec {
    /// Who may connect to the client port, as in a NetworkPolicy's `from`.
    #[schemars(length(max = 64))]
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub clients: Vec<NetworkPolicyPeer>,

    /// Who may connect to the metrics port.
    #[schemars(length(max = 64))]
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub scrapers: Vec<NetworkPolicyPeer>,
}

/// A length of time in days, hours, minutes and seconds, such as `90d` or `2160h0m0s`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Period(String);

impl Period {
    /// Periods are capped at this, since X.509 has no dates past the year 9999.
    const LONGEST: SignedDuration = SignedDuration::from_hours(100 * 365 * 24);

    pub fn value(&self) -> SignedDuration {
        let seconds = |part: &str| {
            let units = [('d', 86_400), ('h', 3600), ('m', 60), ('s', 1)];
            units.into_iter().find_map(|(unit, seconds)| {
                part.strip_suffix(unit)?.parse::<i64>().ok()?.checked_mul(seconds)
            })
        };
        let parts = self.0.split_inclusive(char::is_alphabetic).filter_map(seconds);
        SignedDuration::from_secs(parts.fold(0, i64::saturating_add)).min(Self::LONGEST)
    }
}

impl JsonSchema for Period {
    fn schema_name() -> Cow<'static, str> {
        "Period".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": "string", "maxLength": 32, "pattern": "^([0-9]{1,9}[dhms])+$"})
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn periods_add_up_and_have_a_ceiling() {
        let seconds = |text: &str| Period(text.into()).value().as_secs();
        assert_eq!(["90d", "2160h0m0s", "1h30m", "0s"].map(seconds), [7_776_000, 7_776_000, 5400, 0]);
        assert_eq!(seconds("999999999d"), Period::LONGEST.as_secs());
    }
}
