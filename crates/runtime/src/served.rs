use std::fs::read_to_string;

use quorate_net::Network;

use crate::{dns, remote::DEFAULT_NAMESPACE};

const NAMESPACE_FILE: &str = "/var/run/secrets/kubernetes.io/serviceaccount/namespace";

/// The Kubernetes cluster that a reconciler was built for. It never sees another cluster's objects.
#[derive(Clone)]
#[non_exhaustive]
pub struct ServedCluster {
    /// The name of its Secret. `None` for the cluster that the process runs in.
    pub name: Option<String>,
    pub domain: String,
    /// Where Quorate is installed in that cluster.
    pub install_namespace: String,
    /// How its Pods are reached.
    pub network: Network,
}

impl ServedCluster {
    pub(crate) fn local() -> Self {
        let namespace = read_to_string(NAMESPACE_FILE);
        Self {
            name: None,
            domain: dns::from_resolv_conf(&read_to_string("/etc/resolv.conf").unwrap_or_default()).into(),
            install_namespace: namespace.as_deref().map_or(DEFAULT_NAMESPACE, str::trim).into(),
            network: Network::direct(),
        }
    }
}
