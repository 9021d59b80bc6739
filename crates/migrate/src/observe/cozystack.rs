//! Reads the objects of cozystack's `v1alpha2` operator.

use anyhow::{Context, Result};
use k8s_openapi::api::core::v1::Pod;
use kube::{
    Api, Client, ResourceExt,
    api::{DynamicObject, ListParams},
};
use serde_json::json;

use super::{operator, workload};
use crate::{
    client::{NamespaceClient, request, resource},
    facts::{COZYSTACK_API, cozystack_cluster, etcd::Cozystack},
    model::{Options, Ref, Store},
};

pub async fn observe(ns: &NamespaceClient, name: &str, options: &Options) -> Result<Cozystack> {
    let reference = cozystack_cluster(name);
    let cluster = ns.find(&reference).await?.with_context(|| format!("there is no EtcdCluster {name}"))?;
    let mut members = list(&ns.client, Some(&ns.name), "EtcdMember").await?;
    members.retain(|member| member.owner_references().iter().any(|owner| reference.is(owner)));
    let mut pods = ns.list::<Pod>("etcd-operator.cozystack.io/cluster").await?;
    let is_member = |uid: &String| members.iter().any(|member| member.metadata.uid.as_ref() == Some(uid));
    pods.retain(|pod| pod.owner_references().iter().any(|owner| is_member(&owner.uid)));
    Ok(Cozystack {
        objects: workload::objects_around(ns, pods).await?,
        operator: operator::find(ns, &reference, Store::Etcd, options).await,
        members: members.iter().map(|member| json!(member)).collect(),
        cluster,
    })
}

pub async fn list(client: &Client, namespace: Option<&String>, kind: &str) -> Result<Vec<DynamicObject>> {
    let Some(resource) = resource(client, &Ref::new(COZYSTACK_API, kind, "")).await? else {
        return Ok(Vec::new());
    };
    let api: Api<DynamicObject> = match namespace {
        Some(namespace) => Api::namespaced_with(client.clone(), namespace, &resource),
        None => Api::all_with(client.clone(), &resource),
    };
    let list = request(api.list(&ListParams::default())).await;
    Ok(list.with_context(|| format!("cannot list cozystack's {kind}s"))?.items)
}
