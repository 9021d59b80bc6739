//! Looks up members' zones, and volumes that are pinned to a node that is gone.
//!
//! An install for a list of namespaces may not read Nodes. What cannot be read is simply not evidence.

use k8s_openapi::api::core::v1::{Node, PersistentVolumeClaim};
use kube::{ResourceExt, core::PartialObjectMeta};
use quorate_core::{pods, volumes::pin};
use quorate_runtime::Kube;

use crate::world::{Objects, Placement};

const ZONE: &str = "topology.kubernetes.io/zone";

pub async fn locate(kube: &Kube, objects: &Objects) -> Placement {
    let mut placement = Placement::default();
    for name in objects.pods.iter().filter_map(|pod| pod.spec.as_ref()?.node_name.as_ref()) {
        let node = kube.get_global::<PartialObjectMeta<Node>>(name).await.ok().flatten();
        placement.zones.insert(name.clone(), node.and_then(|node| node.labels().get(ZONE).cloned()));
    }
    let is_unscheduled = objects.pods.iter().any(|pod| pods::unscheduled(pod).is_some());
    for claim in objects.claims.iter().filter(|_| is_unscheduled) {
        if is_stranded(kube, claim).await == Some(true) {
            placement.stranded.insert(claim.name_any());
        }
    }
    placement
}

async fn is_stranded(kube: &Kube, claim: &PersistentVolumeClaim) -> Option<bool> {
    let volume = kube.get_global(claim.spec.as_ref()?.volume_name.as_ref()?).await.ok()??;
    let nodes = kube.list_global::<PartialObjectMeta<Node>>(&pin(claim, &volume)?).await.ok()?;
    Some(nodes.is_empty())
}
