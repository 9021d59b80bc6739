//! Reads a cluster's objects: from caches for status, and from the API server for an action.

use k8s_openapi::api::core::v1::{ConfigMap, PersistentVolumeClaim, Pod, Secret, Service};
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use quorate_core::broker::{Broker, names};
use quorate_runtime::{Api, Cache, Decoded, DeserializeGuard, Failure, Group, Waker, Watches};

use crate::observations::Objects;

pub struct Caches {
    brokers: Cache<DeserializeGuard<Broker>>,
    pods: Cache<Pod>,
    claims: Cache<PersistentVolumeClaim>,
    services: Cache<Service>,
    budgets: Cache<PodDisruptionBudget>,
    config_maps: Cache<ConfigMap>,
    secrets: Cache<Secret>,
}

impl Caches {
    pub fn new(watches: &mut Watches) -> Self {
        let (ours, group) = (names::SELECTOR, Group::Label(names::CLUSTER_LABEL));
        Self {
            brokers: watches.watch(ours, group, |_| {}),
            pods: watches.watch(ours, group, |pod: &mut Pod| pod.spec = None),
            claims: watches.watch(ours, group, |_| {}),
            services: watches.watch(ours, group, |_| {}),
            budgets: watches.watch(ours, group, |budget: &mut PodDisruptionBudget| budget.status = None),
            config_maps: watches.watch(ours, group, |_| {}),
            secrets: watches.watch(ours, group, |_| {}),
        }
    }

    pub fn read(&self, namespace: &str, cluster: &str, waker: &Waker) -> Objects {
        let Decoded { objects: brokers, unreadable } =
            Decoded::of(self.brokers.read(namespace, cluster, waker));
        Objects {
            brokers,
            unreadable,
            pods: self.pods.read(namespace, cluster, waker),
            claims: self.claims.read(namespace, cluster, waker),
            services: self.services.read(namespace, cluster, waker),
            budgets: self.budgets.read(namespace, cluster, waker),
            config_maps: self.config_maps.read(namespace, cluster, waker),
            secrets: self.secrets.read(namespace, cluster, waker),
        }
    }
}

pub async fn live(api: &impl Api, namespace: &str, cluster: &str) -> Result<Objects, Failure> {
    let selector = &names::selector_string(cluster);
    let (Decoded { objects: brokers, unreadable }, pods, claims, services, budgets, config_maps, secrets) = tokio::try_join!(
        api.list_decoded(namespace, selector),
        api.list(namespace, selector),
        api.list(namespace, selector),
        api.list(namespace, selector),
        api.list(namespace, selector),
        api.list(namespace, selector),
        api.list(namespace, selector),
    )?;
    Ok(Objects { brokers, unreadable, pods, claims, services, budgets, config_maps, secrets })
}
