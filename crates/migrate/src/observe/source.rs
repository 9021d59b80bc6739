//! Reads the old installation: its StatefulSet or cozystack's members, its operator and its Helm release.

use anyhow::{Context, Result};
use k8s_openapi::api::apps::v1::{Deployment, StatefulSet};
use k8s_openapi::api::core::v1::{Pod, Secret};
use kube::api::{DynamicObject, ListParams};
use kube::core::{PartialObjectMeta, Selector};
use kube::{Api, Client, Resource, ResourceExt};
use quorate_core::metadata::label;
use serde_json::json;

use crate::client::{NamespaceClient, request, resource};
use crate::facts;
use crate::facts::{Objects, Operator, SourceState, Workload, etcd::Cozystack};
use crate::model::{Journal, Options, Ref, Store};

/// Reads a StatefulSet and the objects around its Pods.
pub async fn workload(ns: &NamespaceClient, name: &str, store: Store, options: &Options) -> Result<Workload> {
    let set: StatefulSet = ns.get(name).await?.with_context(|| format!("there is no StatefulSet {name}"))?;
    let selector = set.spec.as_ref().map(|spec| spec.selector.clone()).unwrap_or_default();
    let mut pods = ns.list::<Pod>(&Selector::try_from(selector)?.to_string()).await?;
    let is_set = |uid: &String| Some(uid) == set.metadata.uid.as_ref();
    pods.retain(|pod| pod.owner_references().iter().any(|owner| is_set(&owner.uid)));
    let operator = match set.owner_references().first() {
        Some(owner) => operator(ns, &Ref::of_owner(owner), store, options).await,
        None => Operator::None,
    };
    Ok(Workload { objects: objects_around(ns, pods).await?, set, operator })
}

async fn objects_around(ns: &NamespaceClient, mut pods: Vec<Pod>) -> Result<Objects> {
    pods.sort_by_key(|pod| (pod.name_any().len(), pod.name_any()));
    let (claims, services, budgets) = tokio::try_join!(ns.list(""), ns.list(""), ns.list(""))?;
    let mut objects = Objects { pods, claims, services, budgets };
    let pods = &objects.pods;
    objects
        .claims
        .retain(|claim| pods.iter().flat_map(facts::claim_names).any(|name| *name == claim.name_any()));
    objects
        .services
        .retain(|service| pods.iter().any(|pod| facts::selects(&facts::service_selector(service), pod)));
    objects.budgets.retain(|budget| {
        let selector = budget.spec.as_ref().and_then(|spec| spec.selector.as_ref());
        selector.is_some_and(|selector| pods.iter().any(|pod| facts::matches(selector, pod)))
    });
    Ok(objects)
}

/// Looks for a StatefulSet that has the name of a cluster that is already migrated.
pub async fn source_state(ns: &NamespaceClient, journal: &Journal) -> Result<SourceState> {
    let name = journal.subject.name();
    if ns.get::<StatefulSet>(name).await?.as_ref().and_then(facts::store_of).is_none() {
        return Ok(SourceState::Absent);
    }
    let cluster = ns.find(&facts::migrated_cluster(journal.store, name)).await?;
    Ok(if cluster.is_some() { SourceState::Returned } else { SourceState::Reinstalled })
}

/// Reads the objects of cozystack's `v1alpha2` operator.
pub async fn cozystack(ns: &NamespaceClient, name: &str, options: &Options) -> Result<Cozystack> {
    let reference = facts::cozystack_cluster(name);
    let cluster = ns.find(&reference).await?.with_context(|| format!("there is no EtcdCluster {name}"))?;
    let mut members = list_cozystack(&ns.client, Some(&ns.name), "EtcdMember").await?;
    members.retain(|member| member.owner_references().iter().any(|owner| reference.is(owner)));
    let mut pods = ns.list::<Pod>("etcd-operator.cozystack.io/cluster").await?;
    let is_member = |uid: &String| members.iter().any(|member| member.metadata.uid.as_ref() == Some(uid));
    pods.retain(|pod| pod.owner_references().iter().any(|owner| is_member(&owner.uid)));
    Ok(Cozystack {
        objects: objects_around(ns, pods).await?,
        operator: operator(ns, &reference, Store::Etcd, options).await,
        members: members.iter().map(|member| json!(member)).collect(),
        cluster,
    })
}

pub async fn list_cozystack(
    client: &Client,
    scope: Option<&String>,
    kind: &str,
) -> Result<Vec<DynamicObject>> {
    let Some(resource) = resource(client, &Ref::new(facts::COZYSTACK_API, kind, "")).await? else {
        return Ok(Vec::new());
    };
    let api: Api<DynamicObject> = match scope {
        Some(namespace) => Api::namespaced_with(client.clone(), namespace, &resource),
        None => Api::all_with(client.clone(), &resource),
    };
    let list = request(api.list(&ListParams::default())).await;
    Ok(list.with_context(|| format!("cannot list cozystack's {kind}s"))?.items)
}

/// Finds the old operator.
///
/// Checks the Deployment named by `--controller`, or else those with the operator's usual name or image.
pub async fn operator(ns: &NamespaceClient, owner: &Ref, store: Store, options: &Options) -> Operator {
    let hint = match store {
        Store::Etcd => "etcd-operator",
        Store::Redpanda => "redpanda-operator",
    };
    let not_found = |why: String| Operator::NotFound { owner: owner.clone(), why };
    match candidates(ns, hint, options).await {
        Ok(found) => facts::operator_state(&found).unwrap_or_else(|| {
            not_found(match &options.controller {
                Some((namespace, name)) => format!("there is no Deployment {namespace}/{name}"),
                None => format!("no Deployment has {hint} in its name or image"),
            })
        }),
        Err(error) => not_found(format!("{error:#}")),
    }
}

async fn candidates(ns: &NamespaceClient, hint: &str, options: &Options) -> Result<Vec<Deployment>> {
    if let Some((namespace, name)) = &options.controller {
        let named = request(Api::namespaced(ns.client.clone(), namespace).get_opt(name)).await?;
        return Ok(Vec::from_iter(named));
    }
    let api = Api::<Deployment>::all(ns.client.clone());
    let mut all = request(api.list(&ListParams::default())).await?.items;
    all.retain(|deployment| {
        let pods = deployment.spec.iter().filter_map(|spec| spec.template.spec.as_ref());
        let images = pods.flat_map(|pod| &pod.containers).filter_map(|container| container.image.as_ref());
        images.chain(&deployment.metadata.name).any(|text| text.contains(hint))
    });
    Ok(all)
}

/// The Secrets in which Helm records a release.
pub async fn helm_records(ns: &NamespaceClient, release: &str, owner: &str) -> Result<Vec<Ref>> {
    let mut records = ns.list::<PartialObjectMeta<Secret>>(&format!("owner={owner}")).await?;
    records.retain(|record| label(record.meta(), "name") == Some(release));
    Ok(records.iter().map(Ref::to).collect())
}
