use std::sync::Arc;

use k8s_openapi::api::core::v1::PersistentVolumeClaim;
use kube::ResourceExt;
use quorate_core::{EtcdCluster, metadata::label, names, pods, volumes::pin};
use quorate_runtime::{Api, Decoded, Failure};

use crate::observations::{Objects, Placement, is_same_deletion};

const ZONE: &str = "topology.kubernetes.io/zone";

/// The cluster and its objects, from the API server.
pub async fn live(
    api: &impl Api,
    known: &EtcdCluster,
    cached: &Objects,
) -> Result<(EtcdCluster, Objects), Failure> {
    let (namespace, name) = (&known.namespace().unwrap_or_default(), &known.name_any());
    let (mut requests, mut snapshots) = (Vec::new(), Vec::new());
    // Few clusters have an open request, so the cache says which to read.
    for request in cached.open_requests() {
        requests.extend(api.get(namespace, &request.name_any()).await?.map(Arc::new));
    }
    let mut objects = Objects { requests, ..list(api, known).await? };
    for snapshot in objects.requested_snapshots() {
        snapshots.extend(api.get(namespace, snapshot).await?.map(Arc::new));
    }
    (objects.snapshots, objects.last_snapshot) = (snapshots, cached.last_snapshot.clone());
    // A stale one only makes a draining member wait longer.
    objects.endpoint_slices.clone_from(&cached.endpoint_slices);
    // The cluster is read last, so that objects which were orphaned by its deletion are never adopted again.
    let cluster = api.get::<EtcdCluster>(namespace, name).await?;
    let cluster = cluster.filter(|cluster| cluster.uid() == known.uid() && is_same_deletion(known, cluster));
    Ok((cluster.ok_or(Failure::Outdated)?, objects))
}

async fn list(api: &impl Api, cluster: &EtcdCluster) -> Result<Objects, Failure> {
    let (namespace, selector) =
        (&cluster.namespace().unwrap_or_default(), &names::selector_string(&cluster.name_any()));
    if cluster.spec.is_external() {
        let (secrets, config_maps) =
            futures::try_join!(api.list(namespace, selector), api.list(namespace, selector))?;
        return Ok(Objects { secrets, config_maps, ..Objects::default() });
    }
    let not_of_a_member = &format!("{selector},!{}", names::MEMBER_LABEL);
    let (Decoded { objects: members, unreadable }, pods, claims, services, budgets, policies, secrets) = futures::try_join!(
        api.list_decoded(namespace, selector),
        api.list(namespace, selector),
        api.list(namespace, selector),
        api.list(namespace, not_of_a_member),
        api.list(namespace, selector),
        api.list(namespace, selector),
        api.list(namespace, selector),
    )?;
    Ok(Objects {
        members,
        unreadable,
        pods,
        claims,
        services,
        budgets,
        policies,
        secrets,
        ..Objects::default()
    })
}

/// The members' zones, and the volumes that are pinned to a node that is gone.
///
/// An install for a list of namespaces may not read Nodes. What cannot be read counts as unknown.
pub async fn placement(api: &impl Api, objects: &Objects) -> Placement {
    let mut placement = Placement::default();
    for name in objects.pods.iter().filter_map(|pod| pod.spec.as_ref()?.node_name.as_ref()) {
        let node = api.get_node(name).await.ok().flatten();
        placement.zones.insert(name.clone(), node.and_then(|node| label(&node, ZONE).map(Into::into)));
    }
    let is_unscheduled = objects.pods.iter().any(|pod| pods::unscheduled(pod).is_some());
    for claim in objects.claims.iter().filter(|_| is_unscheduled) {
        if has_node(api, claim).await == Some(false) {
            placement.stranded.insert(claim.name_any());
        }
    }
    placement
}

async fn has_node(api: &impl Api, claim: &PersistentVolumeClaim) -> Option<bool> {
    let volume = api.get_global(claim.spec.as_ref()?.volume_name.as_ref()?).await.ok()??;
    api.has_node(&pin(claim, &volume)?).await.ok()
}
