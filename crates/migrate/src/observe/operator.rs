//! Finds the old operator's Deployment.

use anyhow::Result;
use k8s_openapi::api::apps::v1::Deployment;
use kube::{Api, api::ListParams};

use crate::{
    client::{NamespaceClient, request},
    facts::{Operator, operator_state},
    model::{Options, Ref, Store},
};

/// Checks the Deployment named by `--controller`, or else those with the operator's usual name or image.
pub async fn find(ns: &NamespaceClient, owner: &Ref, store: Store, options: &Options) -> Operator {
    let hint = match store {
        Store::Etcd => "etcd-operator",
        Store::Redpanda => "redpanda-operator",
    };
    let not_found = |why: String| Operator::NotFound { owner: owner.clone(), why };
    match candidates(ns, hint, options).await {
        Ok(found) => operator_state(&found).unwrap_or_else(|| {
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
    let mut all =
        request(Api::<Deployment>::all(ns.client.clone()).list(&ListParams::default())).await?.items;
    all.retain(|deployment| {
        let pods = deployment.spec.iter().filter_map(|spec| spec.template.spec.as_ref());
        let images = pods.flat_map(|pod| &pod.containers).filter_map(|container| container.image.as_ref());
        images.chain(&deployment.metadata.name).any(|text| text.contains(hint))
    });
    Ok(all)
}
