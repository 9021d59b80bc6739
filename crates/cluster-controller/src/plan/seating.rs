//! Who the members are: what their objects record, matched with etcd's list.

use std::collections::BTreeMap;

use quorate_core::{Identity, Record, metadata::is_terminating, names};
use quorate_etcd::Peer;

use super::{seat::Seat, view::View};
use crate::world::{World, named};

impl<'a> View<'a> {
    /// What member objects, claims and Pods record, in that order of authority.
    pub fn records(&self) -> impl Iterator<Item = Record> {
        let objects = self.world.objects;
        let members = objects.members.iter().map(|member| {
            let mut record = Record::of(member);
            record.retired = member.spec.intent.has_left();
            record
        });
        let metas = objects
            .claims
            .iter()
            .map(|claim| &claim.metadata)
            .chain(objects.pods.iter().map(|pod| &pod.metadata));
        members.chain(metas.filter(|meta| !is_terminating(meta)).filter_map(Record::read))
    }

    pub fn seat_members(&mut self) {
        let mut records = BTreeMap::<String, Record>::new();
        for record in self.records().filter(|record| self.is_current(&record.identity)) {
            let first = records.entry(record.member.clone()).or_insert_with(|| record.clone());
            first.identity.member_id = first.identity.member_id.or(record.identity.member_id);
            first.identity.cluster_id =
                self.stored.cluster_id.or(first.identity.cluster_id).or(record.identity.cluster_id);
            first.version = first.version.or(record.version);
        }
        self.seats =
            records.into_values().filter(|record| !record.retired).map(|record| self.seat(record)).collect();
    }

    fn seat(&self, record: Record) -> Seat<'a> {
        let World { objects, survey, .. } = self.world;
        let pod = named(&objects.pods, &record.layout.pod_name);
        Seat {
            member: named(&objects.members, &record.member),
            claim: named(&objects.claims, &record.layout.claim_name),
            probe: pod
                .filter(|pod| !is_terminating(&pod.metadata))
                .and_then(|pod| survey.probes.get(pod.metadata.uid.as_ref()?)),
            peer: None,
            host: None,
            pod,
            record,
        }
    }

    pub fn seat_roster(&mut self) {
        // Addresses get reused, so a list counts only if it names the Pod that was asked as its source.
        let trusted = |seat: &Seat<'a>| {
            let (roster, status) = (seat.probe?.roster.as_deref()?, seat.status().filter(|_| seat.reads())?);
            let is_source =
                |peer: &Peer| peer.id == status.member && peer.urls.contains(&seat.record.layout.peer_url);
            roster.iter().any(is_source).then_some((status.leader == Some(status.member), roster))
        };
        self.roster = self
            .seats
            .iter()
            .filter_map(trusted)
            .max_by_key(|(is_leader, _)| *is_leader)
            .map(|(_, roster)| roster);

        for peer in self.roster.unwrap_or_default() {
            let is_its = |seat: &Seat| match seat.record.identity.member_id {
                Some(id) => id == peer.id,
                None => peer.urls.contains(&seat.record.layout.peer_url),
            };
            if let Some(seat) = self.seats.iter_mut().find(|seat| is_its(seat)) {
                seat.peer = Some(peer);
            } else if let Some(record) = self.forgotten(peer) {
                self.seats.push(Seat { peer: Some(peer), ..self.seat(record) });
            }
        }
        self.seats.sort_by_cached_key(|seat| (names::serial(self.name, seat.name()), seat.name().to_owned()));
    }

    /// An entry in etcd at an address that we handed out, of which no object is left.
    fn forgotten(&self, peer: &Peer) -> Option<Record> {
        let host = peer.urls.first()?.split_once("://")?.1.split('.').next()?;
        let layout = self.layout(host);
        // A recreated cluster counts serials from its claims, and the newest member may have none.
        let is_handed_out =
            names::serial(self.name, host)? <= self.stored.next_serial? || (peer.learner && !peer.started);
        let is_ours = is_handed_out && peer.urls.contains(&layout.peer_url);
        let is_known = self.seat_named(host).is_some() || named(&self.world.objects.members, host).is_some();
        // An ID in a record seals the member, and one that has never started must still be able to.
        let member_id = peer.started.then_some(peer.id);
        (is_ours && !is_known).then(|| Record::new(host, &Identity { member_id, ..self.identity() }, &layout))
    }
}
