//! The addresses that a Pod's broker may advertise.

use std::net::IpAddr;

use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use quorate_core::{broker::names::CLUSTER_LABEL, metadata::label};
use quorate_redpanda::Location;

#[derive(Clone, Debug, PartialEq)]
pub struct Address {
    /// `<hostname>.<subdomain>.<namespace>.svc`
    pub host: String,
    pub ips: Vec<IpAddr>,
}

impl Address {
    pub fn new(hostname: &str, subdomain: &str, namespace: &str) -> Self {
        Self { host: format!("{hostname}.{subdomain}.{namespace}.svc"), ips: Vec::new() }
    }

    pub fn of(pod: &Pod) -> Self {
        let (spec, name) = (pod.spec.as_ref(), pod.name_any());
        let hostname = spec.and_then(|spec| spec.hostname.as_deref()).unwrap_or(&name);
        let subdomain = spec.and_then(|spec| spec.subdomain.as_deref());
        let subdomain = subdomain.or(label(&pod.metadata, CLUSTER_LABEL)).unwrap_or_default();
        let status = pod.status.as_ref();
        let more = status.and_then(|status| status.pod_ips.as_ref()).into_iter().flatten().map(|ip| &ip.ip);
        let ips = status.and_then(|status| status.pod_ip.as_ref()).into_iter().chain(more);
        Self {
            ips: ips.filter_map(|ip| ip.parse().ok()).collect(),
            ..Self::new(hostname, subdomain, &pod.namespace().unwrap_or_default())
        }
    }

    /// Whether a broker that advertises `address` is here, whatever the cluster's DNS domain.
    pub fn has(&self, address: &str) -> bool {
        let up_to_svc = address.match_indices('.').nth(3).and_then(|(dot, _)| address.get(..dot));
        Location { host: &self.host, ips: &self.ips }.has(up_to_svc.unwrap_or(address))
    }
}
