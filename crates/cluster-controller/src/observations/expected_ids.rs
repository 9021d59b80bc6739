//! Telling the cluster's members from any other etcd at their addresses.

use std::collections::BTreeSet;

use kube::ResourceExt;
use quorate_core::external::{self, peer_url};
use quorate_core::{ClusterId, EtcdCluster, MemberId, Record, metadata::annotation, named};
use quorate_etcd::Read;

use super::objects::Objects;
use super::probes::{Contact, Probe, ProbeResults};

/// On the ConfigMap, for a cluster object that is recreated: etcd may not give its cluster ID before a sign-in.
pub const MEMBER_IDS: &str = "quorate.io/member-ids";

/// The IDs that prove that an etcd belongs to this cluster. No other etcd is sent root's password or token.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ExpectedIds {
    cluster: Option<ClusterId>,
    members: BTreeSet<MemberId>,
}

impl ExpectedIds {
    /// `None` unless the members are externally managed.
    pub fn of_hosts(cluster: &EtcdCluster, objects: &Objects) -> Option<Self> {
        cluster.spec.is_external().then_some(())?;
        let status = cluster.status.as_ref();
        let reported = status.into_iter().flat_map(|status| &status.members).filter_map(|member| member.id);
        let token = status.and_then(|status| status.cluster_token.as_deref());
        let founders =
            cluster.host_addresses().into_iter().filter_map(|ip| founder_id(token?, &peer_url(ip)));
        let map = named(&objects.config_maps, &external::config_map(&cluster.name_any()));
        let recorded = map.and_then(|map| annotation(&map.metadata, MEMBER_IDS)).unwrap_or_default();
        let recorded = recorded.split(',').filter_map(|id| id.trim().parse::<MemberId>().ok());
        let members = reported.chain(founders).chain(recorded).collect();
        Some(Self { cluster: status.and_then(|status| status.cluster_id), members })
    }

    /// A Pod's status can show an address that another Pod has by now.
    pub fn of_member(cluster: &EtcdCluster, record: &Record) -> Self {
        let status = cluster.status.as_ref();
        let reported =
            status.and_then(|it| it.members.iter().find(|member| member.name == record.member)?.id);
        let as_founder = founder_id(&record.identity.cluster_token, &record.layout.peer_url);
        Self {
            cluster: status.and_then(|status| status.cluster_id),
            members: [record.identity.member_id, reported, as_founder].into_iter().flatten().collect(),
        }
    }

    pub fn matches(&self, probe: &Probe) -> bool {
        match &probe.status {
            Some(status) => Some(status.cluster) == self.cluster || self.members.contains(&status.member),
            None => probe.metrics_id.is_some_and(|id| self.members.contains(&id)),
        }
    }
}

/// The ID that etcd gives a founder. No other cluster has it, because the token is unique.
pub fn founder_id(token: &str, peer_url: &str) -> Option<MemberId> {
    let text = format!("{peer_url}{token}");
    let digest = ring::digest::digest(&ring::digest::SHA1_FOR_LEGACY_USE_ONLY, text.as_bytes());
    Some(MemberId(u64::from_be_bytes(*digest.as_ref().first_chunk()?)))
}

/// Whether the cluster's own members demand credentials. `None` while none of them serves a read.
pub fn is_auth_on(cluster: &EtcdCluster, objects: &Objects, results: &ProbeResults) -> Option<bool> {
    let expected = ExpectedIds::of_hosts(cluster, objects);
    let reading = results.probes.values().filter(|probe| probe.reads());
    let ours = reading.filter(|probe| expected.as_ref().is_none_or(|it| it.matches(probe)));
    ours.map(|probe| probe.contact == Contact::Reads(Read::Denied)).max()
}
