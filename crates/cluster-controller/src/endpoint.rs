//! Where a cluster's members are asked, and how they are told from whatever else answers there.

use std::{
    collections::{BTreeMap, BTreeSet},
    net::{Ipv4Addr, SocketAddr},
};

use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use quorate_core::{
    ClusterId, EtcdCluster, MemberId, PodTls, Record, external,
    metadata::{annotation, is_terminating},
    names::{CLIENT_PORT, PEER_PORT},
    pods,
};

use crate::{
    ephemeral,
    world::{Objects, Probe, addresses, named},
};

/// On the ConfigMap, for an object that is applied again: etcd may not give its cluster's ID before a sign-in.
pub const MEMBER_IDS: &str = "quorate.io/member-ids";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Endpoint {
    pub address: SocketAddr,
    /// The name in its certificate, if it speaks TLS to clients.
    pub tls_name: Option<String>,
    /// Set where no certificate says whose etcd answers: on a host, or at a Pod that speaks plain HTTP.
    pub kin: Option<Kin>,
    /// It is externally managed, so no Pod says what it runs.
    pub is_host: bool,
    /// A host that may serve only one of TLS and plain HTTP, while the cluster moves between them.
    pub may_be_plain: bool,
    pub has_volume_monitor: bool,
}

impl Endpoint {
    pub fn new(address: SocketAddr, tls_name: Option<String>) -> Self {
        Self { address, tls_name, kin: None, is_host: false, may_be_plain: false, has_volume_monitor: false }
    }
}

/// The IDs that show an etcd to be of this cluster. No other is given root's password or token.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Kin {
    cluster: Option<ClusterId>,
    members: BTreeSet<MemberId>,
}

impl Kin {
    /// `None` unless the members are externally managed.
    pub fn of(cluster: &EtcdCluster, objects: &Objects) -> Option<Self> {
        cluster.spec.is_external().then(|| {
            let status = cluster.status.as_ref();
            let reported =
                status.into_iter().flat_map(|status| &status.members).filter_map(|member| member.id);
            let token = status.and_then(|status| status.cluster_token.as_deref());
            let founders =
                addresses(cluster).into_iter().filter_map(|address| founder_id(token?, &peer_url(address)));
            let map = named(&objects.config_maps, &external::config_map(&cluster.name_any()));
            let recorded = map.and_then(|map| annotation(&map.metadata, MEMBER_IDS)).unwrap_or_default();
            let recorded = recorded.split(',').filter_map(|id| id.trim().parse::<MemberId>().ok());
            Self {
                cluster: status.and_then(|status| status.cluster_id),
                members: reported.chain(founders).chain(recorded).collect(),
            }
        })
    }

    /// A Pod's status can show an address that another Pod has by now.
    fn of_member(cluster: &EtcdCluster, record: &Record) -> Self {
        let status = cluster.status.as_ref();
        let reported =
            status.and_then(|it| it.members.iter().find(|member| member.name == record.member)?.id);
        let as_founder = founder_id(&record.identity.cluster_token, &record.layout.peer_url);
        Self {
            cluster: status.and_then(|status| status.cluster_id),
            members: [record.identity.member_id, reported, as_founder].into_iter().flatten().collect(),
        }
    }

    pub fn has(&self, probe: &Probe) -> bool {
        match &probe.status {
            Some(status) => Some(status.cluster) == self.cluster || self.members.contains(&status.member),
            None => probe.metrics_id.is_some_and(|id| self.members.contains(&id)),
        }
    }
}

pub fn peer_url(address: Ipv4Addr) -> String {
    format!("https://{address}:{PEER_PORT}")
}

/// The ID that etcd gives a founder. Nobody else's cluster has it, because the token is this one's alone.
pub fn founder_id(token: &str, peer_url: &str) -> Option<MemberId> {
    let text = format!("{peer_url}{token}");
    let digest = ring::digest::digest(&ring::digest::SHA1_FOR_LEGACY_USE_ONLY, text.as_bytes());
    Some(MemberId(u64::from_be_bytes(*digest.as_ref().first_chunk()?)))
}

/// By Pod UID, or by address for externally managed members.
pub fn all(cluster: &EtcdCluster, objects: &Objects) -> BTreeMap<String, Endpoint> {
    if let Some(kin) = Kin::of(cluster, objects) {
        let tls = cluster.client_tls();
        let host = |ip: Ipv4Addr| {
            let endpoint = Endpoint::new((ip, CLIENT_PORT).into(), tls.map(|_| ip.to_string()));
            let may_be_plain = tls.is_some_and(|tls| tls.allow_plaintext);
            (ip.to_string(), Endpoint { kin: Some(kin.clone()), is_host: true, may_be_plain, ..endpoint })
        };
        return addresses(cluster).into_iter().map(host).collect();
    }
    // A recovery must know whether an old member that will not go away still answers.
    let is_recovering = cluster.status.as_ref().is_some_and(|status| status.recovery.is_some());
    let pods = objects.pods_to_probe().iter().filter(|pod| is_recovering || !is_terminating(&pod.metadata));
    pods.filter_map(|pod| Some((pod.uid()?, of_pod(cluster, pod)?))).collect()
}

fn of_pod(cluster: &EtcdCluster, pod: &Pod) -> Option<Endpoint> {
    let ip = pod.status.as_ref().filter(|_| !pods::has_ended(pod))?.pod_ip.as_ref()?.parse().ok()?;
    let record = Record::read(&pod.metadata).unwrap_or_default();
    let tls_name = PodTls::read(&pod.metadata)
        .server_secret
        .map(|_| record.layout.client_host(&pod.namespace().unwrap_or_default()));
    Some(Endpoint {
        kin: tls_name.is_none().then(|| Kin::of_member(cluster, &record)),
        has_volume_monitor: ephemeral::has_volume_monitor(pod),
        ..Endpoint::new(SocketAddr::new(ip, CLIENT_PORT), tls_name)
    })
}
