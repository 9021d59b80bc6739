//! Where a cluster's members are, and what their client ports speak.

use std::net::Ipv4Addr;

use k8s_openapi::api::core::v1::Pod;
use quorate_core::{EtcdCluster, MemberReport, PodTls, Record, external, names::CLIENT_PORT, pods};
use quorate_net::Destination;

use crate::Expected;

#[derive(Debug, PartialEq)]
pub enum Route {
    /// The Pod's name.
    Pod(String),
    Host(Ipv4Addr),
    /// It is a member, but has no running Pod.
    None,
}

/// What a member's client port speaks. Members differ while a cluster moves to TLS or away from it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Transport {
    Plain,
    Tls,
    /// A host that may not have been given its certificate yet.
    TlsOrPlain,
}

#[derive(Debug, PartialEq)]
pub struct Target {
    pub member: String,
    pub route: Route,
    /// Its client port.
    pub destination: Option<Destination>,
    /// What its certificate must name.
    pub tls_name: String,
    pub transport: Transport,
    /// It wants a client certificate.
    pub is_mutual: bool,
    /// The IDs that its address must report before it gets a plaintext connection.
    pub expected: Expected,
}

/// Every member. It uses Pods, so that it works when the EtcdMembers are gone.
pub fn all(cluster: &EtcdCluster, pods: &[Pod]) -> Vec<Target> {
    let (name, status) = (cluster.metadata.name.as_deref().unwrap_or_default(), cluster.status.as_ref());
    let expected =
        |id| Expected { cluster: status.and_then(|it| it.cluster_id), members: Vec::from_iter(id) };
    let of_pod = |pod: &Pod| {
        let (Record { member, layout, identity, .. }, tls) =
            (Record::read(&pod.metadata)?, PodTls::read(&pod.metadata));
        Some(Target {
            member,
            route: Route::Pod(pod.metadata.name.clone()?),
            destination: Destination::pod(pod, CLIENT_PORT),
            tls_name: layout.client_host(pod.metadata.namespace.as_deref().unwrap_or_default()),
            transport: if tls.server_secret.is_some() { Transport::Tls } else { Transport::Plain },
            is_mutual: tls.client_ca.is_some(),
            expected: expected(identity.member_id),
        })
    };
    let running = pods.iter().filter(|pod| pods::is_running(pod) && pods::is_current(pod));
    let mut targets: Vec<_> = running.filter_map(of_pod).collect();
    for MemberReport { name: member, id, .. } in status.iter().flat_map(|status| &status.members) {
        let host = external::address(name, member).filter(|_| cluster.spec.is_external());
        if targets.iter().all(|it| it.member != *member) {
            let tls = host.and(cluster.client_tls());
            targets.push(Target {
                member: member.clone(),
                route: host.map_or(Route::None, Route::Host),
                destination: host.map(|ip| Destination::host((ip, CLIENT_PORT).into())),
                tls_name: host.map(|it| it.to_string()).unwrap_or_default(),
                transport: match tls {
                    None => Transport::Plain,
                    Some(tls) if tls.allow_plaintext => Transport::TlsOrPlain,
                    Some(_) => Transport::Tls,
                },
                is_mutual: tls.is_some_and(|tls| tls.is_mutual()),
                expected: expected(*id),
            });
        }
    }
    targets
}
