//! Chooses the members to connect to, and the credentials.

use std::net::Ipv4Addr;

use anyhow::{Result, ensure};
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use quorate_core::{ConditionType, EtcdCluster, MemberReport, PodTls, Record, external, pods};
use quorate_etcd::Expected;

use crate::actions::checks::{ensure_members, is_current};
use crate::conditions::condition;

#[derive(Debug, PartialEq)]
pub enum Route {
    /// Through the API server.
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
    /// What its certificate must name.
    pub tls_name: String,
    pub transport: Transport,
    /// It wants a client certificate.
    pub is_mutual: bool,
    /// The IDs that a host must report before it gets a plaintext connection.
    pub expected: Expected,
}

#[derive(Debug)]
pub struct Access {
    /// In order of preference.
    pub targets: Vec<Target>,
    pub has_tls: bool,
    pub is_mutual: bool,
    pub signs_in: bool,
}

impl Access {
    /// It uses Pods, so that it works when the EtcdMembers are gone.
    pub fn new(cluster: &EtcdCluster, pods: &[Pod], wanted: &[String]) -> Result<Self> {
        let (name, status) = (cluster.name_any(), cluster.status.clone().unwrap_or_default());
        let serves = |member: &str| status.members.iter().any(|it| it.name == member && it.serving);
        let running = pods.iter().filter(|pod| pods::is_running(pod) && is_current(pod));
        let of_pod = |pod: &Pod| {
            let Record { member, layout, .. } = Record::read(&pod.metadata)?;
            let tls = PodTls::read(&pod.metadata);
            Some(Target {
                member,
                route: Route::Pod(pod.name_any()),
                tls_name: layout.client_host(&pod.namespace().unwrap_or_default()),
                transport: if tls.server_secret.is_some() { Transport::Tls } else { Transport::Plain },
                is_mutual: tls.client_ca.is_some(),
                expected: Expected::default(),
            })
        };
        let mut targets: Vec<_> = running.filter_map(of_pod).collect();
        for MemberReport { name: member, id, .. } in &status.members {
            let host = external::address(&name, member).filter(|_| cluster.spec.is_external());
            if targets.iter().all(|it| it.member != *member) {
                let tls = host.and(cluster.client_tls());
                targets.push(Target {
                    member: member.clone(),
                    route: host.map_or(Route::None, Route::Host),
                    tls_name: host.map(|it| it.to_string()).unwrap_or_default(),
                    transport: match tls {
                        None => Transport::Plain,
                        Some(tls) if tls.allow_plaintext => Transport::TlsOrPlain,
                        Some(_) => Transport::Tls,
                    },
                    is_mutual: tls.is_some_and(|tls| tls.is_mutual()),
                    expected: Expected { cluster: status.cluster_id, members: Vec::from_iter(*id) },
                });
            }
        }
        ensure_members(&name, &Vec::from_iter(targets.iter().map(|it| it.member.as_str())), wanted)?;
        targets.retain(|it| wanted.is_empty() || wanted.contains(&it.member));
        ensure!(!targets.is_empty(), "no member of {name} is running");
        // Checking a password takes a quorum. Without one, only a certificate gets an answer.
        let is_lost = condition(cluster, ConditionType::Available).is_some_and(quorate_core::says_no_quorum);
        targets.sort_by_key(|it| {
            let follows = status.leader.as_ref() != Some(&it.member);
            (it.route == Route::None, is_lost && !it.is_mutual, follows, !serves(&it.member))
        });

        let has_tls = targets.iter().any(|it| it.transport != Transport::Plain);
        let is_mutual = targets.iter().any(|it| it.is_mutual);
        let mut signs_in = status.auth_enabled == Some(true) && !(is_lost && is_mutual);
        // A host that the controller has not just found serving may be another cluster. Dialling checks the rest.
        if signs_in && cluster.spec.is_external() && !has_tls {
            signs_in = targets.iter().any(|it| serves(&it.member));
            let unverified = targets.iter_mut().filter(|it| signs_in && !serves(&it.member));
            unverified.for_each(|it| it.route = Route::None);
        }
        Ok(Self { targets, has_tls, is_mutual, signs_in })
    }
}
