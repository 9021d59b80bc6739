//! Finds the members from what their objects record, and matches them with etcd's list.

use std::collections::BTreeMap;

use quorate_core::{Identity, Record, metadata::is_terminating, named, names, pods};
use quorate_etcd::Peer;

use super::{cluster::Facts, member::Member};

pub fn find_members(facts: &mut Facts) {
    let mut records = BTreeMap::<String, Record>::new();
    for record in facts.records().filter(|record| facts.is_current(&record.identity)) {
        let first = records.entry(record.member.clone()).or_insert_with(|| record.clone());
        first.identity.member_id = first.identity.member_id.or(record.identity.member_id);
        first.identity.cluster_id =
            facts.stored.cluster_id.or(first.identity.cluster_id).or(record.identity.cluster_id);
        first.version = first.version.or(record.version);
    }
    facts.members =
        records.into_values().filter(|record| !record.retired).map(|record| member(facts, record)).collect();

    let lists = facts.members.iter().filter(|member| !member.is_foreign()).filter_map(|member| {
        Some((member.probe?.leads(), member.probe?.member_list_of(&member.record.layout.peer_url)?))
    });
    facts.member_list = lists.max_by_key(|(leads, _)| *leads).map(|(_, list)| list);

    for peer in facts.member_list.unwrap_or_default() {
        let is_its = |member: &Member| match member.record.identity.member_id {
            Some(id) => id == peer.id,
            None => peer.urls.contains(&member.record.layout.peer_url),
        };
        if let Some(member) = facts.members.iter_mut().find(|member| is_its(member)) {
            member.peer = Some(peer);
        } else if let Some(record) = without_objects(facts, peer) {
            facts.members.push(Member { peer: Some(peer), ..member(facts, record) });
        }
    }
    let by_age = |member: &Member| (names::serial(facts.name, member.name()), member.name().to_owned());
    facts.members.sort_by_cached_key(by_age);

    // Losing a kubelet both breaks the port-forward and marks the Pod as not ready, even if its etcd still serves.
    if facts.environment.is_forwarded && !facts.members.iter().any(|it| it.reads() || it.revision().is_some())
    {
        for member in &mut facts.members {
            member.is_cut_off = member.live_pod().is_some_and(pods::was_reported_ready);
        }
    }
}

fn member<'a>(facts: &Facts<'a>, record: Record) -> Member<'a> {
    let pod = named(&facts.objects.pods, &record.layout.pod_name);
    let uid = pod.filter(|pod| !is_terminating(&pod.metadata)).and_then(|pod| pod.metadata.uid.as_ref());
    Member {
        object: named(&facts.objects.members, &record.member),
        claim: named(&facts.objects.claims, &record.layout.claim_name),
        probe: uid.and_then(|uid| facts.results.probes.get(uid)),
        peer: None,
        host: None,
        is_cut_off: false,
        pod,
        record,
    }
}

/// The record for an entry in etcd that has one of Quorate's addresses, but no object left.
fn without_objects(facts: &Facts, peer: &Peer) -> Option<Record> {
    let name = peer.urls.first()?.split_once("://")?.1.split('.').next()?;
    let layout = facts.layout(name);
    // A recreated cluster counts serials from its claims, and the newest member may have none.
    let was_assigned =
        names::serial(facts.name, name)? <= facts.stored.next_serial? || (peer.learner && !peer.started);
    let is_ours = was_assigned && peer.urls.contains(&layout.peer_url);
    let is_known = facts.member(name).is_some() || named(&facts.objects.members, name).is_some();
    // An ID in a record seals the member, and one that has never started must still be able to.
    let member_id = peer.started.then_some(peer.id);
    (is_ours && !is_known).then(|| Record::new(name, &Identity { member_id, ..facts.identity() }, &layout))
}
