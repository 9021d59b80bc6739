use quorate_core::broker_cluster::{BrokerClusterSpec, Effective};

use super::names::{ADMIN, KAFKA, RPC};

/// How many brokers form a new cluster. All of them must start before any can serve, so more would not help.
pub const FOUNDERS: usize = 3;

/// Which of Quorate's own Pod settings a broker gets.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Edition {
    /// Those of format version 1. A running broker keeps them until something else restarts it.
    First,
    Current,
}

/// Where clients outside Kubernetes reach a broker.
#[derive(Clone, Debug, PartialEq)]
pub struct Advertised {
    pub host: String,
    pub port: u16,
}

/// The inputs that a broker is rendered from.
#[derive(Clone, Copy)]
pub struct RenderContext<'a> {
    pub name: &'a str,
    pub namespace: &'a str,
    pub effective: &'a Effective,
    pub domain: &'a str,
    pub is_ipv6: bool,
    pub founders: &'a [String],
    /// The managed CAs, as PEM.
    pub peer_ca: Option<&'a str>,
    pub client_ca: Option<&'a str>,
    pub edition: Edition,
    pub external: Option<&'a Advertised>,
}

impl<'a> RenderContext<'a> {
    /// For a cluster on IPv4 with no founders, no managed CAs and no outside access.
    pub fn new(name: &'a str, namespace: &'a str, effective: &'a Effective, domain: &'a str) -> Self {
        Self {
            name,
            namespace,
            effective,
            domain,
            is_ipv6: false,
            founders: &[],
            peer_ca: None,
            client_ca: None,
            edition: Edition::Current,
            external: None,
        }
    }

    pub(super) fn spec(&self) -> &'a BrokerClusterSpec {
        &self.effective.spec
    }

    /// The headless Service's full name.
    pub fn service(&self) -> String {
        format!("{}.{}.svc.{}.", self.name, self.namespace, self.domain.trim_end_matches('.'))
    }

    pub fn host(&self, pod: &str) -> String {
        format!("{pod}.{}", self.service())
    }

    /// A broker's Admin API, by the name that the controllers expect in its certificate.
    pub fn admin_address(&self, pod: &str) -> String {
        format!("{pod}.{}.{}.svc:{}", self.name, self.namespace, ADMIN.1)
    }

    pub fn config_map(&self) -> String {
        format!("{}-bootstrap", self.name)
    }

    /// What a broker advertises to clients inside Kubernetes.
    pub(super) fn client_host(&self, pod: &str) -> String {
        let host = self.host(pod);
        // Some TLS clients compare the final dot with the certificate, which cannot have one.
        if self.effective.client_tls.is_some() { host.trim_end_matches('.').into() } else { host }
    }

    pub(super) fn any_address(&self) -> &'static str {
        if self.is_ipv6 { "::" } else { "0.0.0.0" }
    }

    /// The Secret of each listener that has TLS, and whether it requires client certificates.
    pub(super) fn secured_listeners(&self) -> Vec<(&'static str, &str, bool)> {
        let Some(tls) = &self.spec().tls else { return Vec::new() };
        let admin =
            tls.admin.as_ref().map(|tls| (ADMIN.0, &*tls.secret_ref.name, tls.client_secret_ref.is_some()));
        let others = [(KAFKA.0, &tls.kafka), (RPC.0, &tls.rpc)].into_iter().filter_map(|(listener, tls)| {
            tls.as_ref().map(|tls| (listener, &*tls.secret_ref.name, tls.require_client_auth))
        });
        admin.into_iter().chain(others).collect()
    }
}
