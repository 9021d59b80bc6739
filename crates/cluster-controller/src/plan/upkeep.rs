//! Changes that are made in place and disrupt nothing: seals, metadata, and clearing away members that left.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use kube::ResourceExt;
use quorate_core::{
    EtcdMember, Identity, Intent, Reason, Record, Write,
    metadata::{is_terminating, label},
    names,
};
use quorate_etcd::Peer;

use super::{
    Step, adopted, defaults,
    seat::{Seat, provisioned},
    view::View,
};
use crate::world::named;

pub fn steps(view: &View) -> Vec<Step> {
    let ledger = view.record(|status| {
        status.next_serial = Some(view.next_serial());
        status.defaults = Some(defaults::next(view));
    });
    // A member may be cleared away only once its serial is stored as used.
    if let Some(step) = ledger {
        return vec![step];
    }
    let members = view.world.objects.members.iter().filter(|member| !is_terminating(&member.metadata));
    let writes = members.filter_map(|member| match view.seat_named(&member.name_any()) {
        Some(seat) => Write::update(member.as_ref(), |member| update(view, seat, member)),
        None => clear_away(view, member),
    });
    writes.chain(strays(view)).map(Step::Member).chain(adopted::mark(view)).collect()
}

/// Members that left, and founders of an attempt that was given up, whose objects were deleted too early.
fn strays(view: &View) -> Option<Write<EtcdMember>> {
    let objects = view.world.objects;
    let is_stray = |meta: &&ObjectMeta| {
        !is_terminating(meta)
            && !Record::is_retired(meta)
            && label(meta, names::MEMBER_LABEL)
                .is_some_and(|member| named(&objects.members, member).is_none())
    };
    let claims = objects.claims.iter().map(|claim| &claim.metadata);
    let metas = claims.chain(objects.pods.iter().map(|pod| &pod.metadata));
    let record = metas.filter(is_stray).filter_map(Record::read).find(|record| {
        match view.is_current(&record.identity) {
            true => view.roster.is_some() && view.seat_named(&record.member).is_none(),
            false => record.identity.cluster_id.is_none(),
        }
    })?;
    let mut member = view.new_member(&record, view.template()?);
    member.spec.intent = Intent::Retire;
    Some(Write::create(member))
}

fn update(view: &View, seat: &Seat, member: &mut EtcdMember) {
    view.stamp(Some(seat.name())).apply(&mut member.metadata);
    let spec = &mut member.spec;
    spec.additional_metadata.clone_from(&view.spec.additional_metadata);
    if seat.claim.is_some_and(|claim| claim.spec.as_ref().is_some_and(|spec| spec.volume_name.is_some())) {
        spec.storage.size = view.spec.storage.size.clone();
    }
    (spec.voter, spec.seed) = (seat.is_voter(), None);
    spec.intent = match (spec.intent, view.spec.replicas) {
        (Intent::Run, 0) if !view.seats.iter().any(Seat::is_losing_claim) => Intent::Sleep,
        (Intent::Sleep, 1..) if !view.world.security.is_unfit => {
            // Its certificates have moved on while it slept.
            spec.template.tls.clone_from(&view.world.security.pod_tls);
            Intent::Run
        }
        (intent, _) => intent,
    };
    // etcd lists a member as started only once it has joined and written that down.
    if seat.record.identity.member_id.is_some() || seat.peer.is_some_and(|peer| peer.started) {
        spec.identity =
            Identity { cluster_id: view.cluster_id(), member_id: seat.id(), ..spec.identity.clone() };
        spec.join = None;
    }
}

/// A member that has left, or belongs to another incarnation.
pub fn clear_away(view: &View, member: &EtcdMember) -> Option<Write<EtcdMember>> {
    let becomes = |intent| Write::update(member, |member| member.spec.intent = intent);
    let is_listed = |peer: &Peer| peer.learner && peer.urls.contains(&member.spec.layout.peer_url);
    match member.spec.intent {
        intent if intent.has_left() && view.roster.is_some_and(|roster| roster.iter().any(is_listed)) => None,
        Intent::AwaitReplacement => {
            let replicas = usize::from(view.spec.replicas);
            let is_replaced =
                replicas > 0 && view.voters().filter(|seat| seat.is_serving()).count() >= replicas;
            is_replaced.then(|| becomes(Intent::Discard))?
        }
        intent if intent.has_left() => {
            let is_done =
                provisioned(member).is_some_and(|condition| condition.reason == Reason::Retired.to_string());
            // That word comes from a cache, which may not have seen the Pod or claim yet.
            let (objects, layout) = (view.world.objects, &member.spec.layout);
            let pod = named(&objects.pods, &layout.pod_name).map(|pod| &pod.metadata);
            let claim = named(&objects.claims, &layout.claim_name).map(|claim| &claim.metadata);
            let is_left = [pod, claim]
                .into_iter()
                .flatten()
                .filter(|meta| !is_terminating(meta))
                .filter_map(Record::read)
                .any(|record| {
                    !record.retired && record.identity.cluster_token == member.spec.identity.cluster_token
                });
            (is_done && !is_left).then(|| Write::delete(member))
        }
        // Without our token in status there is no telling whose it is, unless it never joined a cluster.
        _ if view.stored.cluster_token.is_none() && member.spec.identity.cluster_id.is_some() => None,
        // Its volume holds nothing but a copy of a snapshot.
        _ if member.spec.seed.is_some() && member.spec.identity.member_id.is_none() => {
            becomes(Intent::Discard)
        }
        _ => becomes(Intent::Retire),
    }
}
