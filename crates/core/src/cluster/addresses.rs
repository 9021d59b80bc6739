//! The names that a cluster and its members go by.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{EtcdClusterSpec, Layout, UnverifiedPeers, names};

const LABEL: &str = "^[a-z]([-a-z0-9]*[a-z0-9])?$";

/// Other names for the cluster's Services, such as those that it had before it was adopted.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct ServiceNames {
    /// The Service under which each Pod has its name. The default is the cluster's name.
    #[schemars(length(max = 63), pattern(LABEL))]
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub headless: Option<String>,

    /// The default is `<cluster>-client`.
    #[schemars(length(max = 63), pattern(LABEL))]
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub client: Option<String>,

    /// The DNS domain, such as `cluster.local`, if the certificates have only full names. Else names end at `svc`.
    #[schemars(length(max = 128), pattern("^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$"))]
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub domain: Option<String>,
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
