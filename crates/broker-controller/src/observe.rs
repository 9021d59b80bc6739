//! Reads a Broker's objects: from caches for status, and from the API server for an action.

use std::sync::Arc;

use futures::future::try_join_all;
use k8s_openapi::api::core::v1::{
    Container, Namespace, PersistentVolume, PersistentVolumeClaim, Pod, PodSpec,
};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use kube::{Resource, ResourceExt, core::PartialObjectMeta};
use quorate_core::broker::{Broker, names};
use quorate_core::metadata::{is_terminating, label};
use quorate_core::{broker_cluster::BrokerCluster, names::PAUSED, volumes::pin};
use quorate_runtime::{Api, Cache, Failure, Group, Waker, Watches};

use crate::observations::{Objects, awaited_rack};
use crate::render::has_cluster_labels;

pub struct Caches {
    clusters: Cache<PartialObjectMeta<BrokerCluster>>,
    pods: Cache<Pod>,
    claims: Cache<PersistentVolumeClaim>,
}

impl Caches {
    pub fn new(watches: &mut Watches) -> Self {
        Self {
            clusters: watches.watch("", Group::Name, |cluster: &mut PartialObjectMeta<_>| {
                cluster.annotations_mut().retain(|key, _| key == PAUSED || key == names::DELETION_POLICY);
            }),
            pods: watches.watch(names::SELECTOR, Group::Label(names::CLUSTER_LABEL), trim),
            claims: watches.watch(names::SELECTOR, Group::Name, |_| {}),
        }
    }

    pub fn read(&self, broker: &Broker, waker: &Waker) -> Objects {
        let (namespace, cluster) = (broker.namespace().unwrap_or_default(), &broker.spec.cluster_ref.name);
        let (mut peers, name) = (self.pods.read(&namespace, cluster, waker), broker.spec.pod_name());
        let claims = broker.spec.claim_names();
        Objects {
            cluster: self.clusters.read(&namespace, cluster, waker).pop().map(|it| it.metadata.clone()),
            pod: peers.iter().position(|pod| pod.name_any() == name).map(|index| peers.remove(index)),
            claims: claims.iter().flat_map(|name| self.claims.read(&namespace, name, waker)).collect(),
            peers,
            ..Objects::default()
        }
    }
}

/// Adds to the cached objects what [`unwatched`] kept of the last uncached read.
pub fn with_unwatched(broker: &Broker, cached: Objects, unwatched: &Objects) -> Objects {
    let claim = |name: &String| {
        cached.claims.iter().chain(&unwatched.claims).find(|it| it.name_any() == *name).cloned()
    };
    Objects {
        claims: broker.spec.claim_names().iter().filter_map(claim).collect(),
        cluster: cached.cluster,
        pod: cached.pod.or_else(|| unwatched.pod.clone()),
        peers: cached.peers,
        ..unwatched.clone()
    }
}

/// The part of an uncached read that the caches do not show.
pub fn unwatched(broker: &Broker, objects: &Objects) -> Objects {
    let is_watched = |meta: &ObjectMeta| has_cluster_labels(broker, meta);
    Objects {
        cluster: None,
        pod: objects.pod.clone().filter(|pod| !is_watched(pod.meta())),
        claims: objects.claims.iter().filter(|claim| !is_watched(claim.meta())).cloned().collect(),
        peers: Vec::new(),
        ..objects.clone()
    }
}

/// Whether the caches show all that matters, as they do while a Broker's own Pod stays on its node.
pub fn caches_suffice(broker: &Broker, objects: &Objects) -> bool {
    let is_held = |meta: &ObjectMeta| {
        has_cluster_labels(broker, meta)
            && label(meta, names::BROKER_LABEL) == broker.metadata.name.as_deref()
    };
    let stays = |pod: &Arc<Pod>| {
        is_held(pod.meta()) && !is_terminating(pod.meta()) && is_scheduled(pod) && awaited_rack(pod).is_none()
    };
    !broker.spec.decommission
        && objects.pod.as_ref().is_some_and(stays)
        && objects.claims.iter().filter(|claim| is_held(claim.meta())).count()
            == broker.spec.claim_names().len()
}

/// Reads everything except `cluster` and `peers` from the API server.
pub async fn live(
    api: &impl Api,
    broker: &Broker,
    cached: Objects,
    reads_nodes: bool,
) -> Result<Objects, Failure> {
    let (namespace, pod_name) = (&broker.namespace().unwrap_or_default(), broker.spec.pod_name());
    let (claims, same_name) = (broker.spec.claim_names(), format!("{}={pod_name}", names::POD_LABEL));
    let (pod, claims, same_pod_name, own_namespace) = tokio::try_join!(
        api.get::<Pod>(namespace, &pod_name),
        try_join_all(claims.iter().map(|name| api.get::<PersistentVolumeClaim>(namespace, name))),
        api.list::<Broker>(namespace, &same_name),
        api.get_global::<PartialObjectMeta<Namespace>>(namespace),
    )?;
    let claims: Vec<_> = claims.into_iter().flatten().map(Arc::new).collect();
    let mut stranded = Vec::new();
    if !pod.as_ref().is_some_and(is_scheduled) {
        for claim in &claims {
            stranded.extend(stranded_volume(api, claim).await);
        }
    }
    let node_labels = match pod.as_ref().and_then(awaited_rack) {
        Some((node, _)) if reads_nodes => {
            api.get_node(node).await?.map(|node| node.labels.unwrap_or_default())
        }
        Some(_) => Some(Default::default()),
        None => None,
    };
    let namespace_is_terminating = own_namespace.is_some_and(|namespace| is_terminating(&namespace.metadata));
    Ok(Objects {
        pod: pod.map(Arc::new),
        claims,
        same_pod_name,
        stranded,
        node_labels,
        namespace_is_terminating,
        ..cached
    })
}

/// The Brokers of the cluster that have started to decommission.
pub async fn decommissioning(api: &impl Api, broker: &Broker) -> Result<Vec<Arc<Broker>>, Failure> {
    let mut all = api.list::<Broker>(&broker.namespace().unwrap_or_default(), names::POD_LABEL).await?;
    all.retain(|other| {
        other.spec.cluster_ref == broker.spec.cluster_ref
            && other.status.as_ref().is_some_and(|status| status.decommission_started)
    });
    Ok(all)
}

/// An install for a list of namespaces may not read Nodes. A node that cannot be read is assumed to exist.
async fn stranded_volume(api: &impl Api, claim: &PersistentVolumeClaim) -> Option<PersistentVolume> {
    let volume = api.get_global(claim.spec.as_ref()?.volume_name.as_ref()?).await.ok()??;
    (!api.has_node(&pin(claim, &volume)?).await.ok()?).then_some(volume)
}

fn is_scheduled(pod: &Pod) -> bool {
    pod.spec.as_ref().is_some_and(|spec| spec.node_name.is_some())
}

fn trim(pod: &mut Pod) {
    let Some(PodSpec { hostname, subdomain, node_name, containers, volumes, .. }) = pod.spec.take() else {
        return;
    };
    let slim = |container| {
        let Container { name, image, lifecycle, .. } = container;
        Container { name, image, lifecycle, ..Container::default() }
    };
    let containers = containers.into_iter().map(slim).collect();
    let volumes =
        Some(volumes.into_iter().flatten().filter(|it| it.persistent_volume_claim.is_some()).collect());
    pod.spec = Some(PodSpec { hostname, subdomain, node_name, containers, volumes, ..PodSpec::default() });
}
