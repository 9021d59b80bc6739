//! The Service and DNS names of a cluster and its members.

use std::collections::BTreeSet;
use std::net::Ipv4Addr;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::{Resource, ResourceExt};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use crate::{EtcdCluster, EtcdClusterSpec, Layout, UnverifiedPeers, external, names};

const LABEL: &str = "^[a-z]([-a-z0-9]*[a-z0-9])?$";

/// Overrides the names of the cluster's Services, for example to keep those that it had before it was adopted.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct ServiceNames {
    /// The headless Service, which gives each Pod its DNS name. The default is the cluster's name.
    #[schemars(length(max = 63), pattern(LABEL))]
    pub headless: Option<String>,

    /// The Service that clients connect to. The default is `<cluster>-client`.
    #[schemars(length(max = 63), pattern(LABEL))]
    pub client: Option<String>,

    /// The DNS domain, such as `cluster.local`, for certificates that have only fully qualified names. If unset,
    /// names end at `svc`.
    #[schemars(length(max = 128), pattern("^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$"))]
    pub domain: Option<String>,
}

impl EtcdCluster {
    /// The hosts of externally managed members: those in the spec, and those that status lists as members.
    pub fn host_addresses(&self) -> BTreeSet<Ipv4Addr> {
        let name = self.metadata.name.as_deref().unwrap_or_default();
        let reported =
            self.status.iter().flat_map(|status| &status.members).filter(|member| member.id.is_some());
        let listed = self.spec.externally_managed_member_addresses.iter().flatten().copied();
        listed.chain(reported.filter_map(|member| external::address(name, &member.name))).collect()
    }

    /// The URLs that clients inside Kubernetes connect to: the client Service, or externally managed members' hosts.
    pub fn client_urls(&self) -> Vec<String> {
        let hosts = match &self.spec.externally_managed_member_addresses {
            Some(addresses) => addresses.iter().map(ToString::to_string).collect(),
            None => {
                let (service, namespace) = (self.spec.client_service(&self.name_any()), self.namespace());
                let domain = self.spec.domain().map(|domain| format!(".{domain}")).unwrap_or_default();
                vec![format!("{service}.{}.svc{domain}", namespace.unwrap_or_default())]
            }
        };
        let scheme = if self.client_tls().is_some() { "https" } else { "http" };
        hosts.iter().map(|host| format!("{scheme}://{host}:{}", names::CLIENT_PORT)).collect()
    }

    /// The owner reference for the cluster's objects.
    pub fn as_owner(&self) -> Option<OwnerReference> {
        Some(OwnerReference { block_owner_deletion: Some(true), ..self.controller_owner_ref(&())? })
    }
}

impl EtcdClusterSpec {
    pub fn headless_service(&self, cluster: &str) -> String {
        self.services.as_ref().and_then(|names| names.headless.clone()).unwrap_or_else(|| cluster.into())
    }

    pub fn client_service(&self, cluster: &str) -> String {
        let given = self.services.as_ref().and_then(|names| names.client.clone());
        given.unwrap_or_else(|| names::client_service(cluster))
    }

    pub fn domain(&self) -> Option<&str> {
        self.services.as_ref()?.domain.as_deref()
    }

    pub fn unverified_peers(&self) -> Option<UnverifiedPeers> {
        self.tls.as_ref()?.peer.as_ref()?.unverified
    }

    /// The layout of a new member.
    pub fn layout(&self, namespace: &str, cluster: &str, member: &str) -> Layout {
        let make = if self.has_managed_peers() { Layout::native } else { Layout::headless };
        let (subdomain, domain) = (self.headless_service(cluster), self.domain().map(Into::into));
        let mut layout = Layout { subdomain, domain, ..make(namespace, cluster, member) };
        if layout.peer_service.is_none() {
            let scheme =
                if self.unverified_peers() == Some(UnverifiedPeers::Plain) { "http" } else { "https" };
            layout.peer_url = format!("{scheme}://{}:{}", layout.client_host(namespace), names::PEER_PORT);
            layout.peer_tls_secret.take_if(|_| self.unverified_peers().is_some());
        }
        layout
    }
}
