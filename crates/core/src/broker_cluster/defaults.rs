//! Fills in what a spec leaves unsaid. The defaults depend on when the cluster was created, so that no running
//! cluster locks its clients out.

use serde_json::json;

use super::access::{AdminTls, Auth, ListenerTls, SecretName, Tls, TlsSource};
use super::settings::RackAwareness;
use super::spec::BrokerClusterSpec;
use crate::ManagedTls;
use crate::broker::names;

/// The `status.defaultsVersion` of a new cluster: managed TLS, SASL, a generated superuser, and zones as racks. An
/// older or adopted cluster has version 1, which is none of these.
pub const DEFAULTS_VERSION: u8 = 2;

pub const ENABLE_SASL: &str = "enable_sasl";
pub const REQUIRE_AUTH: &str = "admin_api_require_auth";
const ZONE_LABEL: &str = "topology.kubernetes.io/zone";

/// A spec with its defaults, and what Quorate must provide for it.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Effective {
    /// `tls.admin`, `tls.kafka`, `tls.rpc` and `auth.secretRef` name the managed Secrets too.
    pub spec: BrokerClusterSpec,
    pub defaults_version: u8,
    /// Set if some listener uses a certificate from the managed client CA.
    pub client_tls: Option<ManagedTls>,
    pub peer_tls: Option<ManagedTls>,
    pub generates_superuser: bool,
    /// The node label that names a broker's rack.
    pub rack_label: Option<String>,
}

impl Effective {
    pub fn new(cluster: &str, written: &BrokerClusterSpec, defaults_version: u8) -> Self {
        let (mut spec, by_default) = (written.clone(), defaults_version >= DEFAULTS_VERSION);
        let managed = |source: &Option<TlsSource>| match source.clone().unwrap_or_default() {
            TlsSource { plaintext: Some(_), .. } => None,
            TlsSource { managed, .. } => managed.or(by_default.then(ManagedTls::default)),
        };
        let secret = |role| SecretName { name: names::secret(cluster, role) };
        let listener =
            |role, require_client_auth| ListenerTls { secret_ref: secret(role), require_client_auth };

        let Tls { admin, kafka, rpc, client, peer } = spec.tls.get_or_insert_default();
        let client_tls = managed(client).filter(|_| admin.is_none() || kafka.is_none());
        if client_tls.is_some() {
            admin.get_or_insert_with(|| AdminTls {
                secret_ref: secret(names::SERVER_TLS),
                client_secret_ref: None,
            });
            kafka.get_or_insert_with(|| listener(names::SERVER_TLS, false));
        }
        let peer_tls = managed(peer).filter(|_| rpc.is_none());
        if peer_tls.is_some() {
            *rpc = Some(listener(names::PEER_TLS, true));
        }

        let has_auth = written.auth.as_ref().map_or(by_default, |auth| auth.enabled != Some(false));
        let generates_superuser = has_auth && written.superuser_secret().is_none();
        if generates_superuser {
            spec.auth = Some(Auth { enabled: None, secret_ref: Some(secret(names::SUPERUSER)) });
        }
        let racks = written.rack_awareness.clone().or(by_default.then(RackAwareness::default));
        let racks = racks.filter(|racks| racks.enabled != Some(false));
        let rack_label = racks.map(|racks| racks.node_label.unwrap_or_else(|| ZONE_LABEL.into()));

        let is_closed = has_auth && by_default;
        let flags = [
            (ENABLE_SASL, is_closed),
            (REQUIRE_AUTH, is_closed),
            ("enable_rack_awareness", rack_label.is_some()),
        ];
        for (property, _) in flags.into_iter().filter(|(_, is_on)| *is_on) {
            spec.config.cluster.0.entry(property).or_insert(json!(true));
        }
        Self { spec, defaults_version, client_tls, peer_tls, generates_superuser, rack_label }
    }

    /// Whether listeners that the user adds get TLS and authentication too.
    pub fn is_closed_by_default(&self) -> bool {
        self.defaults_version >= DEFAULTS_VERSION
    }
}

impl BrokerClusterSpec {
    pub fn superuser_secret(&self) -> Option<&str> {
        Some(&self.auth.as_ref()?.secret_ref.as_ref()?.name)
    }
}
