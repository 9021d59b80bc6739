//! Deletions and evictions of Pods.

use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use quorate_core::{EtcdCluster, broker_cluster::BrokerCluster, names};
use quorate_runtime::{Cache, Group, Watches};

use super::{
    client::{Client, valid_name},
    store::{self, Store},
};
use crate::rules::{pods::APP_LABEL, refusal::Refusal};

pub struct PodGuard {
    stores: Vec<Box<dyn Store>>,
    pods: Cache<Pod>,
}

impl PodGuard {
    pub fn new(watches: &mut Watches) -> Self {
        // To guard another store, add it here.
        let stores = vec![store::watch::<EtcdCluster>(watches), store::watch::<BrokerCluster>(watches)];
        let apps: Vec<_> = stores.iter().map(|store| store.app()).collect();
        let selector = format!("{},{APP_LABEL} in ({})", names::CLUSTER_LABEL, apps.join(","));
        let pods = watches.watch(&selector, Group::Label(names::CLUSTER_LABEL), |pod: &mut Pod| {
            pod.spec = None;
            pod.annotations_mut().retain(|key, _| key == names::ALLOW_DELETION);
        });
        Self { stores, pods }
    }

    pub async fn deletion(&self, client: &Client, pod: &Pod, reserves: bool) -> Result<(), Refusal> {
        for store in &self.stores {
            store.deletion(client, &self.pods, pod, reserves).await?;
        }
        Ok(())
    }

    pub async fn eviction(
        &self,
        client: &Client,
        namespace: &str,
        name: &str,
        reserves: bool,
    ) -> Result<(), Refusal> {
        match self.pods.find(namespace, name) {
            Some(pod) if self.stores.iter().any(|store| store.guards(&pod)) => {
                return self.deletion(client, &pod, reserves).await;
            }
            None if !self.is_named_after_cluster(namespace, name) => return Ok(()),
            // The Pod may be newer than the cache.
            _ => {}
        }
        match client.namespaced::<Pod>(valid_name(namespace)?).get_opt(valid_name(name)?).await? {
            Some(pod) => self.deletion(client, &pod, reserves).await,
            None => Ok(()),
        }
    }

    fn is_named_after_cluster(&self, namespace: &str, pod: &str) -> bool {
        let is_numbered = pod.rsplit_once('-').is_some_and(|(_, serial)| serial.parse::<u32>().is_ok());
        let is_cluster = |name| self.stores.iter().any(|store| store.has_cluster(namespace, name));
        is_numbered && pod.match_indices('-').filter_map(|(end, _)| pod.get(..end)).any(is_cluster)
    }
}
