//! The addresses by which clients outside Kubernetes reach the brokers.

use std::net::Ipv6Addr;

use itertools::Itertools;
use k8s_openapi::api::core::v1::Service;
use quorate_core::{ExposeType, broker_cluster::Expose, canonical_host};
use quorate_core::{metadata::annotation, names::external_service};
use quorate_pods::{Advertised, EXTERNAL, NODE_IP, POD};

use super::member::Member;
use crate::observations::Objects;

/// Marks a Service of `spec.expose`. One from `keptServices` has the same labels and owner.
pub const EXPOSED: &str = "quorate.io/exposed";

pub fn services(objects: &Objects) -> impl Iterator<Item = &Service> {
    objects
        .services
        .iter()
        .map(AsRef::as_ref)
        .filter(|it: &&Service| annotation(&it.metadata, EXPOSED).is_some())
}

pub fn service<'a>(objects: &'a Objects, name: &str) -> Option<&'a Service> {
    services(objects).find(|service| service.metadata.name.as_deref() == Some(name))
}

pub fn load_balancer(service: &Service) -> impl Iterator<Item = String> {
    let ingress = service.status.as_ref().and_then(|status| status.load_balancer.as_ref()?.ingress.as_ref());
    ingress
        .into_iter()
        .flatten()
        .filter_map(|it| it.hostname.as_deref().or(it.ip.as_deref()))
        .map(canonical_host)
}

/// What a broker is to advertise. While its Service has no address, it keeps the one that it has.
pub fn advertised(expose: &Expose, objects: &Objects, member: &Member) -> Option<Advertised> {
    let from_service = || {
        let service = service(objects, &external_service(&member.name))?;
        let own =
            dialable(expose).find(|host| host.contains(POD)).map(|host| host.replace(POD, &member.name));
        let host = match expose.type_ {
            ExposeType::LoadBalancer => own.or_else(|| load_balancer(service).min())?,
            ExposeType::NodePort => own.or_else(|| dialable(expose).next()).unwrap_or_else(|| NODE_IP.into()),
        };
        Some(Advertised { host, port: port(expose, service)? })
    };
    from_service()
        .or_else(|| quorate_pods::advertised(&member.broker?.spec.pod_template.metadata.annotations))
}

/// What a broker's Pod advertises now.
pub fn running(member: &Member) -> Option<Advertised> {
    member
        .external
        .as_ref()
        .and_then(|_| quorate_pods::advertised(member.pod?.metadata.annotations.as_ref()?))
}

/// The same as `host:port`, once its node is known.
pub fn address(member: &Member) -> Option<String> {
    let running = running(member)?;
    Some(join(&host(member, &running)?, running.port))
}

/// Every name that a client may connect to.
pub fn hosts(expose: &Expose, objects: &Objects, members: &[Member]) -> Vec<String> {
    let expand = |host: &String| match host.contains(POD) {
        true => members.iter().map(|member| canonical_host(&host.replace(POD, &member.name))).collect(),
        false => vec![canonical_host(host)],
    };
    let own = |member: &Member| [running(member), member.external.clone()].map(|it| host(member, &it?));
    let found = services(objects).flat_map(load_balancer).chain(members.iter().flat_map(own).flatten());
    expose.hosts.iter().flat_map(expand).chain(found).collect()
}

/// Where a client first connects: the cluster's Service if that has an address, or else the brokers' own.
pub fn bootstrap_servers(
    expose: &Expose,
    objects: &Objects,
    cluster: &str,
    members: &[Member],
) -> Option<String> {
    let shared = service(objects, &external_service(cluster)).and_then(|service| {
        let host =
            dialable(expose).find(|host| !host.contains(POD)).or_else(|| load_balancer(service).min())?;
        Some(join(&host, port(expose, service)?))
    });
    let wanted =
        |member: &Member| member.external.as_ref().and_then(|it| Some(join(&host(member, it)?, it.port)));
    shared.or_else(|| Some(members.iter().filter_map(wanted).join(",")).filter(|all| !all.is_empty()))
}

fn dialable(expose: &Expose) -> impl Iterator<Item = String> {
    expose.hosts.iter().filter(|host| !host.starts_with('*')).map(|host| canonical_host(host))
}

fn port(expose: &Expose, service: &Service) -> Option<u16> {
    let mut ports = service.spec.iter().flat_map(|spec| spec.ports.iter().flatten());
    match expose.type_ {
        ExposeType::LoadBalancer => Some(EXTERNAL.1),
        ExposeType::NodePort => {
            ports.find(|port| port.port == i32::from(EXTERNAL.1))?.node_port?.try_into().ok()
        }
    }
}

fn host(member: &Member, advertised: &Advertised) -> Option<String> {
    match &*advertised.host {
        NODE_IP => member.pod?.status.as_ref()?.host_ip.as_deref().map(canonical_host),
        host => Some(host.into()),
    }
}

fn join(host: &str, port: u16) -> String {
    if host.parse::<Ipv6Addr>().is_ok() { format!("[{host}]:{port}") } else { format!("{host}:{port}") }
}
