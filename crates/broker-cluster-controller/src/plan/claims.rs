//! What the claims say about the cluster's data. Only the broker controller changes them.

use k8s_openapi::api::core::v1::{PersistentVolumeClaim, PersistentVolumeClaimSpec};
use kube::ResourceExt;
use quorate_core::{
    Amount,
    broker::{BrokerSpec, names},
    metadata::{annotation, is_terminating},
    quorum,
};

use super::{
    seat::Seat,
    view::{View, named},
};
use crate::{render::DATA_VOLUME, world::Objects};

fn names_of(seat: &Seat) -> Vec<String> {
    seat.broker
        .map_or_else(|| vec![names::claim(DATA_VOLUME, &seat.name)], |broker| broker.spec.claim_names())
}

fn of<'a>(objects: &'a Objects, seat: &Seat) -> Vec<&'a PersistentVolumeClaim> {
    names_of(seat).iter().filter_map(|name| named(&objects.claims, name)).collect()
}

fn has_data(claim: &PersistentVolumeClaim) -> bool {
    annotation(&claim.metadata, names::NODE_ID).is_some() && !is_terminating(&claim.metadata)
}

/// Whether a broker has run on the seat's claims.
pub fn hold_data(objects: &Objects, seat: &Seat) -> bool {
    of(objects, seat).into_iter().any(has_data)
}

/// What to say of claims with a broker's data that no seat would use.
pub fn unused(view: &View) -> Option<String> {
    let used: Vec<_> = view.seats.iter().flat_map(names_of).collect();
    let with_data = view.world.objects.claims.iter().filter(|claim| has_data(claim));
    let mut unused: Vec<_> =
        with_data.map(|claim| claim.name_any()).filter(|it| !used.contains(it)).collect();
    unused.sort();
    (!unused.is_empty()).then(|| {
        format!(
            "No broker of this spec would use the data of an earlier cluster in the claims {}. To start on it, \
             set replicas and pools as they were. To start empty, delete every claim of that cluster, or take \
             the label {} off those that no broker would use",
            unused.join(", "),
            names::CLUSTER_LABEL
        )
    })
}

/// What to say if so many claims are gone that no leader can be elected again.
pub fn beyond_repair(view: &View) -> Option<String> {
    let members: Vec<_> = view.seats.iter().filter(|seat| seat.recorded_id().is_some()).collect();
    let is_lost = |seat: &&&Seat| seat.is_down() && of(view.world.objects, seat).len() < names_of(seat).len();
    let lost: Vec<_> = members.iter().filter(is_lost).map(|seat| &*seat.name).collect();
    (view.witness.is_none() && !lost.is_empty() && members.len() - lost.len() < quorum(members.len())).then(|| {
        format!(
            "The claims of {} are gone, and too few are left to elect a controller leader. Restore the volumes. \
             Or, to start empty, delete the cluster and its remaining claims, and apply it again",
            lost.join(", ")
        )
    })
}

/// What to say if a broker serves from a claim that goes as soon as its Pod does.
pub fn doomed(view: &View) -> Option<String> {
    view.seats.iter().filter(|seat| seat.is_serving() && !seat.is_leaving()).find_map(|seat| {
        let claim = of(view.world.objects, seat).into_iter().find(|claim| is_terminating(&claim.metadata))?;
        Some(format!(
            "The claim {} is being deleted, so {} loses its data with its Pod",
            claim.name_any(),
            seat.name
        ))
    })
}

/// Refuses a size that is lowered to less than the volume has. A raise that never took effect can be undone.
pub fn check_size(view: &View, seat: &Seat, wanted: &BrokerSpec) -> Result<(), String> {
    let request = |spec: &PersistentVolumeClaimSpec| {
        spec.resources.as_ref()?.requests.as_ref()?.get("storage").cloned()
    };
    let size = |spec: &BrokerSpec| {
        let mut templates = spec.storage.volume_claim_templates.iter();
        request(&templates.find(|template| template.metadata.name == DATA_VOLUME)?.spec.parse().ok()?)
    };
    let refusal = || {
        let claim = named(&view.world.objects.claims, &names::claim(DATA_VOLUME, &seat.name))?;
        let capacity = claim.status.as_ref()?.capacity.as_ref()?.get("storage")?.clone();
        let (wanted, before) = (size(wanted)?, size(&seat.broker?.spec)?);
        let is_more = |size| Amount(size).value() > Amount(wanted.clone()).value();
        [before.clone(), request(claim.spec.as_ref()?)?, capacity].into_iter().all(is_more).then(|| {
            format!(
                "storage.size is {}, but the claim {} cannot shrink; set it back to {}, or move to a new pool",
                wanted.0,
                claim.name_any(),
                before.0
            )
        })
    };
    refusal().map_or(Ok(()), Err)
}
