//! Reads a StatefulSet and the objects around its Pods.

use anyhow::{Context, Result};
use k8s_openapi::api::{
    apps::v1::StatefulSet,
    core::v1::{PersistentVolumeClaim, Pod, Service},
    policy::v1::PodDisruptionBudget,
};
use kube::{ResourceExt, core::Selector};

use super::operator;
use crate::{
    client::NamespaceClient,
    facts::{
        Objects, Operator, SourceState, Workload, claim_names, matches, migrated_cluster, selects,
        service_selector, store_of,
    },
    model::{Journal, Options, Ref, Store},
};

pub async fn observe(ns: &NamespaceClient, name: &str, store: Store, options: &Options) -> Result<Workload> {
    let set: StatefulSet = ns.get(name).await?.with_context(|| format!("there is no StatefulSet {name}"))?;
    let selector = set.spec.as_ref().map(|spec| spec.selector.clone()).unwrap_or_default();
    let mut pods = ns.list::<Pod>(&Selector::try_from(selector)?.to_string()).await?;
    pods.retain(|pod| {
        pod.owner_references().iter().any(|owner| Some(&owner.uid) == set.metadata.uid.as_ref())
    });
    let operator = match set.owner_references().first() {
        Some(owner) => operator::find(ns, &Ref::of_owner(owner), store, options).await,
        None => Operator::None,
    };
    Ok(Workload { objects: objects_around(ns, pods).await?, set, operator })
}

pub async fn objects_around(ns: &NamespaceClient, mut pods: Vec<Pod>) -> Result<Objects> {
    pods.sort_by_key(|pod| (pod.name_any().len(), pod.name_any()));
    let (mut claims, mut services, mut budgets) = tokio::try_join!(
        ns.list::<PersistentVolumeClaim>(""),
        ns.list::<Service>(""),
        ns.list::<PodDisruptionBudget>(""),
    )?;

    claims.retain(|claim| pods.iter().flat_map(claim_names).any(|name| *name == claim.name_any()));
    services.retain(|service| pods.iter().any(|pod| selects(&service_selector(service), pod)));
    budgets.retain(|budget| {
        let selector = budget.spec.as_ref().and_then(|spec| spec.selector.as_ref());
        selector.is_some_and(|selector| pods.iter().any(|pod| matches(selector, pod)))
    });
    Ok(Objects { pods, claims, services, budgets })
}

/// Looks for a StatefulSet that has the name of a cluster that is already migrated.
pub async fn source_state(ns: &NamespaceClient, journal: &Journal) -> Result<SourceState> {
    let name = journal.subject.name();
    if ns.get::<StatefulSet>(name).await?.as_ref().and_then(store_of).is_none() {
        return Ok(SourceState::Absent);
    }
    let cluster = ns.find(&migrated_cluster(journal.store, name)).await?;
    Ok(if cluster.is_some() { SourceState::Returned } else { SourceState::Reinstalled })
}
