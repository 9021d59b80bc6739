//! Where a cluster's members are probed.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;

use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use quorate_core::{EtcdCluster, PodTls, Record, metadata::is_terminating, names::CLIENT_PORT, pods};
use quorate_net::Destination;

use crate::ephemeral;
use crate::observations::{ExpectedIds, Objects};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Endpoint {
    pub destination: Destination,
    /// The name in its certificate, if it speaks TLS to clients.
    pub tls_name: Option<String>,
    /// Set where no certificate proves whose etcd answers: on a host, or at a Pod that speaks plain HTTP.
    pub expected: Option<ExpectedIds>,
    /// It is externally managed, so no Pod says what it runs.
    pub is_host: bool,
    /// A host that may serve only one of TLS and plain HTTP, while the cluster moves between them.
    pub may_be_plain: bool,
    pub has_volume_monitor: bool,
}

impl Endpoint {
    pub fn new(destination: Destination, tls_name: Option<String>) -> Self {
        Self {
            destination,
            tls_name,
            expected: None,
            is_host: false,
            may_be_plain: false,
            has_volume_monitor: false,
        }
    }

    /// Whether an open connection to `other` leads here too.
    pub fn is_same_target(&self, other: &Self) -> bool {
        (&self.destination, &self.tls_name, self.may_be_plain)
            == (&other.destination, &other.tls_name, other.may_be_plain)
    }
}

/// By Pod UID, or by address for externally managed members.
pub fn endpoints(cluster: &EtcdCluster, objects: &Objects) -> BTreeMap<String, Endpoint> {
    if let Some(expected) = ExpectedIds::of_hosts(cluster, objects) {
        let tls = cluster.client_tls();
        let host = |ip: Ipv4Addr| {
            let endpoint =
                Endpoint::new(Destination::host((ip, CLIENT_PORT).into()), tls.map(|_| ip.to_string()));
            let may_be_plain = tls.is_some_and(|tls| tls.allow_plaintext);
            let expected = Some(expected.clone());
            (ip.to_string(), Endpoint { expected, is_host: true, may_be_plain, ..endpoint })
        };
        return cluster.host_addresses().into_iter().map(host).collect();
    }
    // With no member object left, these Pods may no longer be ours, until a person asks for a recovery.
    if objects.members.is_empty() && objects.unreadable.is_empty() && objects.open_requests().next().is_none()
    {
        return BTreeMap::new();
    }
    // A recovery must know whether a terminating Pod still answers.
    let is_recovering = cluster.status.as_ref().is_some_and(|status| status.recovery.is_some());
    let pods = objects.pods.iter().filter(|pod| is_recovering || !is_terminating(&pod.metadata));
    pods.filter_map(|pod| Some((pod.uid()?, of_pod(cluster, pod)?))).collect()
}

fn of_pod(cluster: &EtcdCluster, pod: &Pod) -> Option<Endpoint> {
    let destination = Destination::pod(pod, CLIENT_PORT).filter(|_| !pods::has_ended(pod))?;
    let record = Record::read(&pod.metadata).unwrap_or_default();
    let host = record.layout.client_host(&pod.namespace().unwrap_or_default());
    let tls_name = PodTls::read(&pod.metadata).server_secret.and(Some(host));
    Some(Endpoint {
        expected: tls_name.is_none().then(|| ExpectedIds::of_member(cluster, &record)),
        has_volume_monitor: ephemeral::may_run_volume_monitor(pod),
        ..Endpoint::new(destination, tls_name)
    })
}
