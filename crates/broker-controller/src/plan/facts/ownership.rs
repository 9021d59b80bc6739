//! Whether the Pod and the claims belong to somebody else.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, OwnerReference, Time};
use kube::{Resource, ResourceExt};
use quorate_core::{
    broker::{Broker, names},
    metadata::label,
};

use crate::{observations::Objects, render};

pub enum Obstacle {
    /// The Pod or a claim belongs to another Broker or cluster. It is never changed, mounted or deleted.
    Conflict(String),
    /// The Pod or a claim is still owned by another controller.
    Shadow(String),
}

#[derive(Clone, Copy, derive_more::Display)]
enum Kind {
    Pod,
    #[display("claim")]
    Claim,
}

pub fn obstacle(broker: &Broker, objects: &Objects) -> Option<Obstacle> {
    let (name, pod) = (broker.name_any(), objects.pod.as_deref());
    let is_mine = |meta: &ObjectMeta| holder(meta) == Some(&name);
    let claims = objects.claims.iter().map(|claim| (Kind::Claim, &claim.metadata));
    let metas: Vec<_> = pod.map(|pod| (Kind::Pod, &pod.metadata)).into_iter().chain(claims).collect();
    let describe =
        |kind, meta: &ObjectMeta| format!("The {kind} {}", meta.name.as_deref().unwrap_or_default());

    for (kind, meta) in metas.iter().filter(|(_, meta)| !is_mine(meta)) {
        let selector = names::selector(&broker.spec.cluster_ref.name);
        let is_of_cluster = || selector.iter().all(|(key, value)| label(meta, key) == Some(value));
        let whose = match holder(meta) {
            Some(other) => format!("the Broker {other} (see its label {})", names::BROKER_LABEL),
            None if label(meta, names::CLUSTER_LABEL).is_some() && !is_of_cluster() => {
                "another cluster".into()
            }
            None => continue,
        };
        let what = describe(*kind, meta);
        return Some(Obstacle::Conflict(format!("{what} belongs to {whose}; use another networkIndex")));
    }

    let holds_name = |broker: &Broker| broker.status.as_ref().is_some_and(|status| status.pod_name.is_some());

    let outranks = |rival: &&Broker| {
        rival.name_any() != name
            && holds_name(rival)
            && (!holds_name(broker) || seniority(rival) < seniority(broker))
    };
    if let Some(rival) = objects
        .rivals
        .iter()
        .map(AsRef::as_ref)
        .find(outranks)
        .filter(|_| !pod.is_some_and(|p| is_mine(p.meta())))
    {
        let (rival, pod) = (rival.name_any(), broker.spec.pod_name());
        return Some(Obstacle::Conflict(format!(
            "The Broker {rival} has the Pod name {pod}; use another networkIndex"
        )));
    }

    for (kind, meta) in &metas {
        // For a claim, any owner counts, because deleting it deletes the claim. For a Pod, only a controller
        // counts.
        let counts = |owner: &&OwnerReference| match *kind {
            Kind::Pod => owner.controller == Some(true) && !is_broker(owner),
            Kind::Claim => !is_mine(meta),
        };
        if let Some(OwnerReference { kind: owner, name, .. }) =
            meta.owner_references.iter().flatten().find(counts)
        {
            let what = describe(*kind, meta);
            return Some(Obstacle::Shadow(format!(
                "{what} is owned by the {owner} {name}. It is adopted once that owner reference is removed"
            )));
        }
    }

    let claim = render::unmounted(broker, pod.filter(|pod| !is_mine(pod.meta()))?)?;
    let pod = broker.spec.pod_name();
    Some(Obstacle::Conflict(format!("The Pod {pod} does not use the claim {claim}, so it is not adopted")))
}

/// Of two Brokers that compete, the one that sorts first by this wins.
pub fn seniority(broker: &Broker) -> (Option<Time>, String) {
    (broker.creation_timestamp(), broker.name_any())
}

/// The Broker that holds an object.
pub fn holder(meta: &ObjectMeta) -> Option<&str> {
    let owner = meta.owner_references.iter().flatten().find(|owner| is_broker(owner));
    owner.map(|owner| owner.name.as_str()).or(label(meta, names::BROKER_LABEL))
}

pub fn is_broker(owner: &OwnerReference) -> bool {
    owner.kind == "Broker" && owner.api_version.starts_with("quorate.io/")
}
