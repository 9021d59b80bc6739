//! Finds externally managed members. They have no objects, so this uses the spec's addresses, etcd's list and
//! the stored status.

use std::{collections::BTreeSet, net::Ipv4Addr};

use quorate_core::external::{self, peer_url};
use quorate_core::{Identity, Layout, MemberId, Record, names::PEER_PORT};
use quorate_etcd::Peer;

use super::cluster::Facts;
use super::member::{Host, Member};
use crate::observations::{self, ExpectedIds, Probe};

pub fn find_members(facts: &mut Facts) {
    facts.member_list = member_list(facts);
    let in_etcd = facts.member_list.unwrap_or_default().iter().filter_map(|peer| address(facts, peer));
    let known: BTreeSet<_> = facts.cluster.host_addresses().into_iter().chain(in_etcd).collect();
    facts.members = known.into_iter().filter_map(|address| member(facts, address)).collect();
}

fn founder_id(facts: &Facts, address: Ipv4Addr) -> Option<MemberId> {
    observations::founder_id(facts.stored.cluster_token.as_ref()?, &peer_url(address))
}

fn probe<'a>(facts: &Facts<'a>, address: Ipv4Addr) -> Option<&'a Probe> {
    // Without a token, a member cannot be told from any other etcd there.
    facts.stored.cluster_token.as_ref()?;
    facts.results.probes.get(&address.to_string())
}

/// The leader's list, or else that of any member of this cluster that can read.
fn member_list<'a>(facts: &Facts<'a>) -> Option<&'a [Peer]> {
    let lists = facts.cluster.host_addresses().into_iter().filter_map(|address| {
        let probe = probe(facts, address)?;
        let status = probe.status.as_ref()?;
        let is_ours = match facts.stored.cluster_id {
            Some(id) => id == status.cluster,
            None => founder_id(facts, address) == Some(status.member),
        };
        Some((probe.leads(), probe.member_list_of(&peer_url(address)).filter(|_| is_ours)?))
    });
    lists.max_by_key(|(leads, _)| *leads).map(|(_, list)| list)
}

/// A learner has no name until it starts, and its address may leave the spec before status has listed it.
fn address(facts: &Facts, peer: &Peer) -> Option<Ipv4Addr> {
    if peer.started || !peer.learner {
        return external::address(facts.name, &peer.name);
    }
    peer.urls.first()?.strip_prefix("https://")?.strip_suffix(&format!(":{PEER_PORT}"))?.parse().ok()
}

fn member<'a>(facts: &Facts<'a>, address: Ipv4Addr) -> Option<Member<'a>> {
    let (name, peer_url) = (external::member(facts.name, address), peer_url(address));
    let is_listed = facts.spec.externally_managed_member_addresses.iter().flatten().any(|it| *it == address);
    let peer = facts.member_list.and_then(|list| list.iter().find(|peer| peer.urls.contains(&peer_url)));
    let last = facts.stored.members.iter().find(|member| member.name == name);
    let (member_id, was_voter) = match (facts.member_list, facts.stored.cluster_id) {
        (Some(_), _) => (peer.map(|peer| peer.id), false),
        (None, None) => (founder_id(facts, address).filter(|_| is_listed), true),
        // If status lists no members, the object was recreated from a spec that once matched the cluster.
        (None, Some(_)) => {
            (last.and_then(|it| it.id), last.map_or(facts.stored.members.is_empty(), |it| it.voter))
        }
    };
    let probe = probe(facts, address);
    let has_other_etcd = member_id.is_none() && probe.is_some_and(|probe| is_other_etcd(facts, probe));
    let mut layout = Layout::default();
    layout.peer_url = peer_url;
    let identity = Identity { cluster_id: facts.stored.cluster_id, member_id, ..facts.identity() };
    (is_listed || member_id.is_some()).then(|| Member {
        record: Record::new(&name, &identity, &layout),
        host: Some(Host { address, is_listed, was_voter, has_other_etcd }),
        probe,
        peer,
        ..Member::default()
    })
}

/// For an address at which no member ID is known.
fn is_other_etcd(facts: &Facts, probe: &Probe) -> bool {
    let gives_id = probe.status.is_some() || probe.metrics_id.is_some();
    match facts.member_list {
        Some(_) => gives_id || probe.reads(),
        // The status of a recreated object has no IDs for its own members either.
        None if !gives_id => false,
        None => ExpectedIds::of_hosts(facts.cluster, facts.objects).is_some_and(|ids| !ids.matches(probe)),
    }
}
