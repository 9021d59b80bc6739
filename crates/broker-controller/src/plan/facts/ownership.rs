//! Whether the Pod and the claims belong to somebody else.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, OwnerReference, Time};
use kube::{Resource, ResourceExt};
use quorate_core::broker::{Broker, names};
use quorate_core::metadata::label;

use crate::{observations::Objects, render};

pub enum Obstacle {
    /// The Pod or a claim belongs to another Broker or cluster. It is never changed, mounted or deleted.
    Conflict(String),
    /// The Pod or a claim is still owned by another controller.
    Shadow(String),
}

pub fn obstacle(broker: &Broker, objects: &Objects) -> Option<Obstacle> {
    let (name, pod_name, pod) = (broker.name_any(), broker.spec.pod_name(), objects.pod.as_deref());
    let is_mine = |meta: &ObjectMeta| holder(meta) == Some(&name);
    let conflict = |problem: String| Some(Obstacle::Conflict(format!("{problem}; use another networkIndex")));
    let claims = objects.claims.iter().map(|claim| (format!("The claim {}", claim.name_any()), claim.meta()));
    let described_pod = pod.map(|pod| (format!("The Pod {}", pod.name_any()), pod.meta()));
    let foreign_claims = claims.filter(|(_, meta)| !is_mine(meta));
    let foreign_pod = described_pod.clone().filter(|(_, meta)| !is_mine(meta));

    for (what, meta) in foreign_pod.into_iter().chain(foreign_claims.clone()) {
        if let Some(other) = holder(meta) {
            let label = names::BROKER_LABEL;
            return conflict(format!("{what} belongs to the Broker {other} (see its label {label})"));
        }
        if label(meta, names::CLUSTER_LABEL).is_some() && !render::has_cluster_labels(broker, meta) {
            return conflict(format!("{what} belongs to another cluster"));
        }
    }

    let holds_name = |broker: &Broker| broker.status.as_ref().is_some_and(|status| status.pod_name.is_some());
    let comes_first = |other: &Broker| !holds_name(broker) || creation_order(other) < creation_order(broker);
    let mut others =
        objects.same_pod_name.iter().filter(|other| other.name_any() != name && holds_name(other));
    if let Some(other) = others.find(|other| comes_first(other))
        && !pod.is_some_and(|pod| is_mine(pod.meta()))
    {
        return conflict(format!("The Broker {} has the Pod name {pod_name}", other.name_any()));
    }

    // For a claim, any owner counts, because deleting it deletes the claim. For a Pod, only a controller counts.
    let controls = |owner: &&OwnerReference| owner.controller == Some(true) && !is_broker(owner);
    let pod_owner = described_pod.and_then(|(what, meta)| Some((what, owners(meta).find(controls)?)));
    let mut claim_owners = foreign_claims.filter_map(|(what, meta)| Some((what, owners(meta).next()?)));
    if let Some((what, OwnerReference { kind, name, .. })) = pod_owner.or_else(|| claim_owners.next()) {
        return Some(Obstacle::Shadow(format!(
            "{what} is owned by the {kind} {name}. It is adopted once that owner reference is removed"
        )));
    }

    let claim = render::unmounted(broker, pod.filter(|pod| !is_mine(pod.meta()))?)?;
    let message = format!("The Pod {pod_name} does not use the claim {claim}, so it is not adopted");
    Some(Obstacle::Conflict(message))
}

/// Of two Brokers that compete, the one that sorts first by this wins.
pub fn creation_order(broker: &Broker) -> (Option<Time>, String) {
    (broker.creation_timestamp(), broker.name_any())
}

/// The Broker that holds an object.
pub fn holder(meta: &ObjectMeta) -> Option<&str> {
    let owner = owners(meta).find(|owner| is_broker(owner));
    owner.map(|owner| owner.name.as_str()).or(label(meta, names::BROKER_LABEL))
}

pub fn is_broker(owner: &OwnerReference) -> bool {
    owner.kind == "Broker" && owner.api_version.starts_with("quorate.io/")
}

fn owners(meta: &ObjectMeta) -> impl Iterator<Item = &OwnerReference> {
    meta.owner_references.iter().flatten()
}
