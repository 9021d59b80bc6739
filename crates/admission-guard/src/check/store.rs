//! Checks the deletion of a member's Pod, for any [`QuorumCluster`].
//!
//! Caches may give the answers that can do no harm: a refusal, or a dry run. Admitting the deletion of a running
//! Pod takes uncached reads.

use std::sync::Arc;

use async_trait::async_trait;
use k8s_openapi::{api::core::v1::Pod, jiff::Timestamp};
use kube::api::{ListParams, Patch, PatchParams};
use kube::{Resource, ResourceExt};
use quorate_core::{metadata::label, names};
use quorate_lifecycle::{QuorumCluster, QuorumMember};
use quorate_runtime::{Cache, DeserializeGuard, Group, Kind, Watches};
use serde_json::json;
use tracing::info;

use super::client::{Client, found, valid_name, was_stored};
use super::lease::ReservationLease;
use crate::rules::pods::{decide, guarded};
use crate::rules::{cluster::Cluster, refusal::Result, reservation::Reservation};

/// A [`Clusters`] without its type parameter, so that all stores fit in one list.
#[async_trait]
pub trait Store: Send + Sync {
    fn app(&self) -> &'static str;

    fn has_cluster(&self, namespace: &str, name: &str) -> bool;

    fn guards(&self, pod: &Pod) -> bool;

    /// Admits every Pod that this store does not guard.
    async fn deletion(&self, pods: &Cache<Pod>, pod: &Pod, reserves: bool) -> Result;
}

struct Clusters<K: QuorumCluster<Member: Kind> + Kind> {
    client: Client,
    clusters: Cache<DeserializeGuard<K>>,
    /// With the label that names a Pod's member object.
    members: Option<(&'static str, Cache<DeserializeGuard<K::Member>>)>,
}

/// Where a cluster's reservation is stored.
enum Slot<K> {
    /// In the status of this cluster object.
    Status(K),
    /// Under this key.
    Lease(Box<ReservationLease>, String),
}

pub fn watch<K: QuorumCluster<Member: Kind> + Kind>(
    client: &Client,
    watches: &mut Watches,
) -> Box<dyn Store> {
    fn trim<K: Kind>(object: &mut K) {
        object.annotations_mut().retain(|key, _| key.starts_with("quorate.io/"));
    }
    Box::new(Clusters::<K> {
        client: client.clone(),
        clusters: watches.watch_optional("", Group::Name, trim),
        members: K::Member::DISRUPTION_LABEL.map(|key| (key, watches.watch_optional("", Group::Name, trim))),
    })
}

#[async_trait]
impl<K: QuorumCluster<Member: Kind> + Kind> Store for Clusters<K> {
    fn app(&self) -> &'static str {
        K::APP
    }

    fn has_cluster(&self, namespace: &str, name: &str) -> bool {
        self.clusters.find(namespace, name).is_some()
    }

    fn guards(&self, pod: &Pod) -> bool {
        guarded::<K>(pod).is_some()
    }

    async fn deletion(&self, pods: &Cache<Pod>, pod: &Pod, reserves: bool) -> Result {
        let Some(name) = guarded::<K>(pod).map(|membership| membership.cluster) else { return Ok(()) };
        let (namespace, now) = (pod.namespace().unwrap_or_default(), Timestamp::now());
        let pods = pods.peek(&namespace, name);
        if let Some(cluster) = self.cached(&namespace, name, &pods, now) {
            decide::<K>(pod, &cluster, pods.iter().map(AsRef::as_ref), now)?;
            if !reserves {
                return Ok(());
            }
        }

        let namespace = valid_name(&namespace)?;
        let params = ListParams::default().labels(&format!("{}={}", names::CLUSTER_LABEL, valid_name(name)?));
        loop {
            // Pods are read last, so that they show the outcome of every reservation and disruption that has ended.
            let Some((cluster, slot)) = self.read(namespace, name).await? else { return Ok(()) };
            let now = Timestamp::now();
            let pods = self.client.namespaced::<Pod>(namespace).list(&params).await?.items;
            let target = pods.iter().find(|it| it.metadata.name == pod.metadata.name);
            let new = target.map_or(Ok(None), |target| decide::<K>(target, &cluster, &pods, now))?;
            let Some(new) = new.filter(|_| reserves) else { return Ok(()) };
            let is_reserved = match slot {
                Slot::Lease(lease, key) => lease.add(&self.client, [(key, new)].into(), now).await?,
                Slot::Status(object) => self.reserve(&object, &new).await?,
            };
            if is_reserved {
                return Ok(());
            }
        }
    }
}

impl<K: QuorumCluster<Member: Kind> + Kind> Clusters<K> {
    fn cached(&self, namespace: &str, name: &str, pods: &[Arc<Pod>], now: Timestamp) -> Option<Cluster> {
        let member = |pod: &Arc<Pod>| {
            let (key, members) = self.members.as_ref()?;
            members.find(namespace, label(&pod.metadata, key)?)
        };
        let members: Vec<_> = pods.iter().filter_map(member).collect();
        let members: Vec<_> = members.iter().filter_map(|member| member.0.as_ref().ok()).collect();
        Cluster::of(self.clusters.find(namespace, name)?.0.as_ref().ok()?, &members, now)
    }

    async fn read(&self, namespace: &str, name: &str) -> Result<Option<(Cluster, Slot<K>)>> {
        let object = found(self.client.namespaced::<K>(namespace).get(name).await)?;
        let members = if object.is_none() || self.members.is_some() {
            found(self.client.namespaced::<K::Member>(namespace).list(&ListParams::default()).await)?
        } else {
            None
        };
        let members: Vec<_> = members.iter().flatten().filter(|it| it.cluster_name() == name).collect();
        if let Some(object) = object {
            return Ok(Cluster::of(&object, &members, Timestamp::now()).zip(Some(Slot::Status(object))));
        }
        let lease = ReservationLease::read(&self.client).await?;
        let key = format!("{}.{}/{namespace}/{name}", K::Member::plural(&()), K::Member::group(&()));
        let cluster = Cluster::standalone(&members, lease.reservations.get(&key).cloned(), Timestamp::now());
        Ok(cluster.zip(Some(Slot::Lease(lease.into(), key))))
    }

    /// Stores a reservation in a cluster's status. Returns false if the cluster has changed since it was read.
    async fn reserve(&self, cluster: &K, new: &Reservation) -> Result<bool> {
        let (namespace, name) = (cluster.namespace().unwrap_or_default(), cluster.name_any());
        let patch = Patch::Merge(json!({
            "metadata": {"resourceVersion": cluster.resource_version()},
            "status": {"reservation": quorate_core::Reservation::new(&new.name, &new.uid, new.expires)},
        }));
        // An outdated CRD would silently drop the field, and every request would seem to get the slot.
        let params = PatchParams::default().validation_strict();
        let api = self.client.namespaced::<K>(&namespace);
        let was_stored = was_stored(api.patch_status(&name, &params, &patch).await)?;
        if was_stored {
            self.client.metrics.reservations.inc();
            info!(namespace, "reserved the slot of {} {name} for {}", K::kind(&()), new.name);
        }
        Ok(was_stored)
    }
}
