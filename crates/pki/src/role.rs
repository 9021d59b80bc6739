//! The certificates that a cluster has: where each comes from, where it is kept, and what it must say.

use derive_more::Display;
use kube::ResourceExt;
use quorate_core::{EtcdCluster, IssuerRef, ManagedTls, canonical_host, names};
use quorate_tls::Usage;

/// Each side has a CA of its own, so that no client's certificate opens the peer port.
#[derive(Clone, Copy, Debug, Display, PartialEq, Eq)]
pub enum Side {
    #[display("peer")]
    Peer,
    #[display("client")]
    Client,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Peer,
    Server,
    /// This controller, as a client.
    Operator,
    Application,
}

pub enum Source<'a> {
    Managed(ManagedTls),
    /// The first certificate is the one that members show.
    Provided(Vec<(Role, Origin<'a>)>),
}

#[derive(Clone, Copy)]
pub enum Origin<'a> {
    Secret(&'a str),
    Issuer(&'a IssuerRef),
}

impl Side {
    /// `None` for a side that has no certificates of ours.
    pub fn source(self, cluster: &EtcdCluster) -> Option<Source<'_>> {
        let tls = cluster.spec.tls.as_ref();
        let (provided, managed) = match self {
            Self::Peer if cluster.spec.unverified_peers().is_some() => return None,
            Self::Peer => {
                let peer = tls.and_then(|tls| tls.peer.as_ref());
                let secret = peer.and_then(|peer| Some(Origin::Secret(&peer.secret_ref.as_ref()?.name)));
                let issuer =
                    peer.and_then(|peer| Some(Origin::Issuer(&peer.cert_manager.as_ref()?.issuer_ref)));
                (vec![(Role::Peer, secret.or(issuer))], peer.and_then(|peer| peer.managed.clone()))
            }
            Self::Client => {
                let client = cluster.client_tls()?;
                let [server, operator] = match &client.cert_manager {
                    Some(issuers) => {
                        [Some(&issuers.server_issuer_ref), issuers.operator_client_issuer_ref.as_ref()]
                            .map(|issuer| issuer.map(Origin::Issuer))
                    }
                    None => [&client.server_secret_ref, &client.operator_client_secret_ref]
                        .map(|secret| Some(Origin::Secret(&secret.as_ref()?.name))),
                };
                (vec![(Role::Server, server), (Role::Operator, operator)], client.managed.clone())
            }
        };
        let provided: Vec<_> =
            provided.into_iter().filter_map(|(role, origin)| Some((role, origin?))).collect();
        Some(if provided.is_empty() {
            Source::Managed(managed.unwrap_or_default())
        } else {
            Source::Provided(provided)
        })
    }

    pub fn roles(self, source: &Source) -> Vec<Role> {
        match (source, self) {
            (Source::Provided(provided), _) => provided.iter().map(|(role, _)| *role).collect(),
            (Source::Managed(_), Self::Peer) => vec![Role::Peer],
            (Source::Managed(_), Self::Client) => vec![Role::Server, Role::Operator, Role::Application],
        }
    }

    /// The Secret with a managed CA's key. No Pod mounts it.
    pub fn ca_secret(self, cluster: &str) -> String {
        match self {
            Self::Peer => names::peer_ca_secret(cluster),
            Self::Client => names::client_ca_secret(cluster),
        }
    }

    pub fn ca_label(self) -> &'static str {
        match self {
            Self::Peer => "peer-ca",
            Self::Client => "client-ca",
        }
    }
}

/// The name that covers the members' own Services, if they have any.
pub fn services_wildcard(cluster: &EtcdCluster) -> Option<String> {
    let has_services = cluster.spec.has_managed_peers() && !cluster.spec.is_external();
    has_services.then(|| format!("*.{}.svc", cluster.namespace().unwrap_or_default()))
}

impl Role {
    pub fn label(self) -> &'static str {
        match self {
            Self::Peer => "peer",
            Self::Server => "server",
            Self::Operator => "operator",
            Self::Application => "client",
        }
    }

    /// The Secret that it is used from.
    pub fn secret(self, cluster: &EtcdCluster) -> String {
        let name = &cluster.name_any();
        match self {
            Self::Peer if cluster.spec.has_managed_peers() => names::peer_tls_secret(name),
            Self::Application => names::client_tls_secret(name),
            Self::Peer | Self::Server | Self::Operator => names::checked_secret(name, self.label()),
        }
    }

    /// The name of its cert-manager Certificate, and of the Secret that this fills.
    pub fn certificate(self, cluster: &str) -> String {
        let role = if self == Self::Operator { "operator-client" } else { self.label() };
        format!("{cluster}-{role}-tls")
    }

    pub fn needed_usages(self) -> &'static [Usage] {
        match self {
            Self::Peer => &[Usage::Server, Usage::Client],
            Self::Server => &[Usage::Server],
            Self::Operator | Self::Application => &[Usage::Client],
        }
    }

    /// etcd's HTTP gateway dials etcd itself with the server's certificate.
    pub fn usages(self) -> &'static [Usage] {
        if self == Self::Server { Self::Peer.needed_usages() } else { self.needed_usages() }
    }

    /// The names by which members are dialled. A certificate from elsewhere is refused without them.
    pub fn needed_names(self, cluster: &EtcdCluster) -> Vec<String> {
        let (name, namespace) = (cluster.name_any(), cluster.namespace().unwrap_or_default());
        let end = cluster.spec.domain().map(|domain| format!(".{domain}")).unwrap_or_default();
        match self {
            Self::Peer | Self::Server if cluster.spec.is_external() => {
                let addresses = cluster.spec.externally_managed_member_addresses.iter().flatten();
                addresses.map(ToString::to_string).collect()
            }
            Self::Peer | Self::Server => {
                vec![format!("*.{}.{namespace}.svc{end}", cluster.spec.headless_service(&name))]
            }
            Self::Operator | Self::Application => Vec::new(),
        }
    }

    /// The names in a certificate that we issue or ask for.
    pub fn names(self, cluster: &EtcdCluster, domain: &str) -> Vec<String> {
        let (name, namespace) = (cluster.name_any(), cluster.namespace().unwrap_or_default());
        let members = format!("*.{}.{namespace}.svc", cluster.spec.headless_service(&name));
        match self {
            Self::Peer | Self::Server if cluster.spec.is_external() => {
                cluster.host_addresses().iter().map(ToString::to_string).collect()
            }
            // This wildcard is safe because its CA signs for this cluster alone.
            Self::Peer if cluster.spec.has_managed_peers() => {
                services_wildcard(cluster).into_iter().chain([members]).collect()
            }
            Self::Server => {
                let forms = |service: String| {
                    let short = format!("{service}.{namespace}");
                    [service, short.clone(), format!("{short}.svc"), format!("{short}.svc.{domain}")]
                };
                let services = [cluster.spec.client_service(&name), cluster.spec.headless_service(&name)];
                let names =
                    services.into_iter().flat_map(forms).chain([format!("{members}.{domain}"), members]);
                let exposed =
                    cluster.spec.expose.iter().flat_map(|it| &it.hosts).map(|it| canonical_host(it));
                names.chain(["localhost", "127.0.0.1", "::1"].map(Into::into)).chain(exposed).collect()
            }
            // etcd looks up the full name of a peer's source address.
            Self::Peer => {
                [format!("{members}.{domain}")].into_iter().chain(self.needed_names(cluster)).collect()
            }
            Self::Operator | Self::Application => Vec::new(),
        }
    }
}
