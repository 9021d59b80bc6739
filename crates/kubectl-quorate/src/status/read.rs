//! Lists clusters, snapshots, controllers and Pods.

use anyhow::{Result, bail, ensure};
use futures::future::join_all;
use kube::Api;
use kube::api::{ApiResource, DynamicObject, ListParams};
use quorate_core::snapshot::EtcdSnapshot;

use super::observed::{Kind, Observed};
use super::{args::Args, kinds::KINDS, report::Cluster};
use crate::client::{Client, code};
use crate::controllers;

/// Each list of Pods takes a request, and a whole fleet can be down. Other clusters get advice that names no Pod.
const MAX_POD_LISTS: usize = 10;

/// A list that succeeded, and can be watched.
pub struct Source {
    pub kind: Kind,
    pub api: Api<DynamicObject>,
    pub params: ListParams,
}

pub async fn all(args: &Args, client: &Client) -> Result<(Observed, Vec<Source>)> {
    let installed = client.installed_kinds().await?;
    let is_installed = |resource: &ApiResource| installed.contains(&resource.plural);
    let has_crds = KINDS.iter().any(|kind| is_installed(&kind.resource));
    ensure!(has_crds, "Quorate's CRDs are not installed on this API server");
    let chosen = ListParams {
        label_selector: args.selector.clone(),
        field_selector: args.cluster.as_ref().map(|it| format!("metadata.name={}", it.name)),
        ..ListParams::default()
    };
    let (only, snapshots) =
        (args.cluster.as_ref().and_then(|it| it.kind), ApiResource::erase::<EtcdSnapshot>(&()));
    let lists = (KINDS.iter().enumerate())
        .filter(|(_, kind)| only.is_none_or(|only| only.resource == kind.resource))
        .map(|(index, kind)| (Kind::Cluster(index), &kind.resource, chosen.clone()))
        .chain([(Kind::Snapshot, &snapshots, ListParams::default())]);

    let (mut observed, mut sources, scope) = (Observed::default(), Vec::new(), args.scope(client));
    for (kind, resource, params) in lists.filter(|(_, resource, _)| is_installed(resource)) {
        let api = match args.all_namespaces {
            true => Api::all_with(client.kube.clone(), resource),
            false => Api::namespaced_with(client.kube.clone(), &client.namespace, resource),
        };
        let plural = &resource.plural;
        match client.list_pages(&api, params.clone()).await {
            Ok(objects) => {
                observed.replace(kind, &objects);
                sources.push(Source { kind, api, params });
            }
            Err(error) if code(&error) == Some(403) => {
                observed.are_snapshots_forbidden |= kind == Kind::Snapshot;
                let message = format!("You may not list {plural} in {scope}, so they are left out");
                observed.forbidden.push(message);
            }
            Err(error) => return Err(error.context(format!("cannot list {plural}"))),
        }
    }
    if !observed.forbidden.is_empty() && sources.iter().all(|source| source.kind == Kind::Snapshot) {
        bail!("you are forbidden to list clusters in {scope}");
    }
    controllers_and_pods(client, &mut observed).await;
    Ok((observed, sources))
}

/// The Pods let the advice name only Pods and containers that exist. A failed list of them is ignored.
pub async fn controllers_and_pods(client: &Client, observed: &mut Observed) {
    let clusters = observed.clusters.iter().filter_map(|(key, decoded)| Some((key, decoded.as_ref().ok()?)));
    let namespaces = clusters.clone().map(|((namespace, ..), _)| namespace.as_str()).collect();
    let components = clusters.clone().flat_map(|(_, (_, facts))| &facts.controllers).copied().collect();
    let pods = clusters.filter(|(_, (cluster, _))| needs_pods(cluster)).take(MAX_POD_LISTS);
    let pods = pods.map(|(key @ (namespace, name, kind), _)| async move {
        Some((key.clone(), client.list(Some(namespace), &KINDS[*kind].selector(name)).await.ok()?))
    });
    let (controllers, pods) =
        futures::join!(controllers::read(client, &components, &namespaces), join_all(pods));
    (observed.controllers, observed.pods) = (controllers, pods.into_iter().flatten().collect());
}

fn needs_pods(cluster: &Cluster) -> bool {
    let waits_for_member = cluster.step.as_ref().is_some_and(|step| step.member.is_some());
    cluster.wanted > 0
        && !cluster.externally_managed
        && (waits_for_member || cluster.members.iter().any(|it| !it.serving))
}
