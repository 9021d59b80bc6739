//! Who the members are, with no objects to go by: the spec's addresses, etcd's list, and the last report.

use std::{collections::BTreeSet, net::Ipv4Addr};

use quorate_core::{Identity, Layout, MemberId, Record, external, names::PEER_PORT};
use quorate_etcd::Peer;

use crate::{
    endpoint::{self, Kin, peer_url},
    plan::{seat::Seat, view::View},
    world::{Contact, Probe, addresses},
};

#[derive(Clone, Copy, Debug)]
pub struct Host {
    pub address: Ipv4Addr,
    /// The spec has it.
    pub is_listed: bool,
    /// What goes for its vote while there is no member list.
    pub was_voter: bool,
    /// An etcd answers there, though the cluster has no member at this address.
    pub has_stranger: bool,
    pub is_behind: Option<bool>,
}

impl Seat<'_> {
    /// It is still a member, but the spec no longer has its address.
    pub fn is_dropped(&self) -> bool {
        self.host.is_some_and(|host| !host.is_listed)
    }

    /// Whether it runs something other than what is published, if it says what it runs.
    pub fn is_behind(&self) -> Option<bool> {
        self.host?.is_behind
    }
}

fn founder_id(view: &View, address: Ipv4Addr) -> Option<MemberId> {
    endpoint::founder_id(view.stored.cluster_token.as_ref()?, &peer_url(address))
}

fn probe<'a>(view: &View<'a>, address: Ipv4Addr) -> Option<&'a Probe> {
    // Without a token, there is no telling a member from whatever else runs there.
    view.stored.cluster_token.as_ref()?;
    view.world.survey.probes.get(&address.to_string())
}

/// The leader's list, or else that of any member of this cluster that can read.
pub fn roster<'a>(view: &View<'a>) -> Option<&'a [Peer]> {
    let trusted = |address| {
        let probe = probe(view, address).filter(|probe| matches!(probe.contact, Contact::Reads(_)))?;
        let (status, roster) = (probe.status.as_ref()?, probe.roster.as_deref()?);
        let is_ours = match view.stored.cluster_id {
            Some(id) => id == status.cluster,
            None => founder_id(view, address) == Some(status.member),
        };
        let is_source = |peer: &Peer| peer.id == status.member && peer.urls.contains(&peer_url(address));
        (is_ours && roster.iter().any(is_source)).then_some((status.leader == Some(status.member), roster))
    };
    let rosters = addresses(view.world.cluster).into_iter().filter_map(trusted);
    rosters.max_by_key(|(is_leader, _)| *is_leader).map(|(_, roster)| roster)
}

/// A learner has no name until it starts, and its address may be dropped before any report has had it.
fn address(view: &View, peer: &Peer) -> Option<Ipv4Addr> {
    if peer.started || !peer.learner {
        return external::address(view.name, &peer.name);
    }
    peer.urls.first()?.strip_prefix("https://")?.strip_suffix(&format!(":{PEER_PORT}"))?.parse().ok()
}

pub fn all<'a>(view: &View<'a>) -> Vec<Seat<'a>> {
    let listed = view.spec.externally_managed_member_addresses.as_deref().unwrap_or_default();
    let named = view.roster.unwrap_or_default().iter().filter_map(|peer| address(view, peer));
    let known: BTreeSet<_> = addresses(view.world.cluster).into_iter().chain(named).collect();
    known.into_iter().filter_map(|address| seat(view, address, listed.contains(&address))).collect()
}

fn seat<'a>(view: &View<'a>, address: Ipv4Addr, is_listed: bool) -> Option<Seat<'a>> {
    let (name, peer_url) = (external::member(view.name, address), peer_url(address));
    let peer = view.roster.and_then(|roster| roster.iter().find(|peer| peer.urls.contains(&peer_url)));
    let last = view.stored.members.iter().find(|member| member.name == name);
    let (member_id, was_voter) = match (view.roster, view.stored.cluster_id) {
        (Some(_), _) => (peer.map(|peer| peer.id), false),
        (None, None) => (founder_id(view, address).filter(|_| is_listed), true),
        // With no report to go by, the object has been made again, from a spec that was true once.
        (None, Some(_)) => {
            (last.and_then(|it| it.id), last.map_or(view.stored.members.is_empty(), |it| it.voter))
        }
    };
    let probe = probe(view, address);
    let has_stranger = member_id.is_none()
        && probe.is_some_and(|probe| {
            let is_named = probe.status.is_some() || probe.metrics_id.is_some();
            match view.roster {
                Some(_) => is_named || matches!(probe.contact, Contact::Reads(_)),
                // An object that was applied again has no ID for its own members either.
                None => {
                    is_named
                        && Kin::of(view.world.cluster, view.world.objects).is_some_and(|kin| !kin.has(probe))
                }
            }
        });
    let mut layout = Layout::default();
    layout.peer_url = peer_url;
    let identity = Identity { cluster_id: view.stored.cluster_id, member_id, ..view.identity() };
    (is_listed || member_id.is_some()).then(|| Seat {
        record: Record::new(&name, &identity, &layout),
        host: Some(Host { address, is_listed, was_voter, has_stranger, is_behind: None }),
        probe,
        member: None,
        pod: None,
        claim: None,
        peer,
    })
}
