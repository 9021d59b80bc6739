//! Where a cluster's members are asked.

use std::{collections::BTreeMap, net::SocketAddr};

use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use quorate_core::{EtcdCluster, PodTls, Record, metadata::is_terminating, names::CLIENT_PORT, pods};

use crate::world::{Objects, addresses};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Endpoint {
    pub address: SocketAddr,
    /// The name in its certificate, if it speaks TLS to clients.
    pub tls_name: Option<String>,
    /// There is no Pod to say what it runs, so it is asked that too.
    pub is_host: bool,
}

/// By Pod UID, or by address for externally managed members.
pub fn all(cluster: &EtcdCluster, objects: &Objects) -> BTreeMap<String, Endpoint> {
    if cluster.spec.is_external() {
        let has_tls = cluster.spec.tls.as_ref().is_some_and(|tls| tls.client.is_some());
        let host = |ip: std::net::Ipv4Addr| {
            let tls_name = has_tls.then(|| ip.to_string());
            (ip.to_string(), Endpoint { address: (ip, CLIENT_PORT).into(), tls_name, is_host: true })
        };
        return addresses(cluster).into_iter().map(host).collect();
    }
    // A recovery must know whether an old member that will not go away still answers.
    let is_recovering = cluster.status.as_ref().is_some_and(|status| status.recovery.is_some());
    let pods = objects.pods_to_probe().iter().filter(|pod| is_recovering || !is_terminating(&pod.metadata));
    pods.filter_map(|pod| Some((pod.uid()?, of_pod(pod)?))).collect()
}

fn of_pod(pod: &Pod) -> Option<Endpoint> {
    let ip = pod.status.as_ref().filter(|_| !pods::has_ended(pod))?.pod_ip.as_ref()?.parse().ok()?;
    let tls_name = PodTls::read(&pod.metadata).server_secret.map(|_| {
        let layout = Record::read(&pod.metadata).map(|record| record.layout).unwrap_or_default();
        layout.client_host(&pod.namespace().unwrap_or_default())
    });
    Some(Endpoint { address: SocketAddr::new(ip, CLIENT_PORT), tls_name, is_host: false })
}
