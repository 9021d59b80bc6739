//! One cluster for each tenant, in a namespace of its own, and a record of how each is doing.

use std::{collections::BTreeMap, ops::Range, time::Duration};

use anyhow::{Context, Result};
use futures::{StreamExt, TryStreamExt, future::ready, stream};
use k8s_openapi::api::core::v1::{Namespace, Secret, ServiceAccount};
use kube::{
    Api, Client, Resource, ResourceExt,
    api::{Patch, PatchParams},
};
use kube_runtime::{WatchStreamExt, watcher};
use quorate_core::{ConditionExt, ConditionType, EtcdCluster, find_condition};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::{sync::watch, time::timeout};

const TIMEOUT: Duration = Duration::from_secs(600);

pub fn namespace(tenant: usize) -> String {
    format!("tenant-{tenant}")
}

#[derive(Default)]
pub struct Seen {
    /// By namespace: whether it is ready, and the reason of `Available`.
    now: BTreeMap<String, (bool, String)>,
    /// Each time that a cluster began to report a lost quorum, or that it cannot be reached.
    outages: Vec<(String, String)>,
}

impl Seen {
    pub fn is_ready(&self, tenant: usize) -> bool {
        self.now.get(&namespace(tenant)).is_some_and(|(is_ready, _)| *is_ready)
    }

    pub fn has_reason(&self, tenant: usize, reason: &str) -> bool {
        self.now.get(&namespace(tenant)).is_some_and(|(_, shown)| shown == reason)
    }

    fn note(&mut self, cluster: &EtcdCluster) {
        let condition = |type_| find_condition(&cluster.status.as_ref()?.conditions, type_);
        let is_ready = condition(ConditionType::Ready).is_some_and(|ready| ready.is_true());
        let reason = condition(ConditionType::Available).map(|it| it.reason.clone()).unwrap_or_default();
        let namespace = cluster.namespace().unwrap_or_default();
        let before = self.now.insert(namespace.clone(), (is_ready, reason.clone()));
        if ["QuorumLost", "Unreachable"].contains(&&*reason)
            && before.is_none_or(|(_, shown)| shown != reason)
        {
            self.outages.push((namespace, reason));
        }
    }
}

pub struct Tenants {
    client: Client,
    seen: watch::Sender<Seen>,
}

impl Tenants {
    pub fn new(client: Client) -> Self {
        let seen = watch::Sender::new(Seen::default());
        let sender = seen.clone();
        let clusters = watcher(Api::<EtcdCluster>::all(client.clone()), watcher::Config::default());
        tokio::spawn(clusters.default_backoff().applied_objects().for_each(move |cluster| {
            cluster.iter().for_each(|cluster| sender.send_modify(|seen| seen.note(cluster)));
            ready(())
        }));
        Self { client, seen }
    }

    pub async fn until(&self, what: &str, holds: impl FnMut(&Seen) -> bool) -> Result<()> {
        let mut seen = self.seen.subscribe();
        timeout(TIMEOUT, seen.wait_for(holds))
            .await
            .with_context(|| format!("timed out waiting for {what}"))??;
        Ok(())
    }

    /// The outages that were reported since the last call, as namespace and reason.
    pub fn take_outages(&self) -> Vec<(String, String)> {
        let mut outages = Vec::new();
        self.seen.send_modify(|seen| outages = std::mem::take(&mut seen.outages));
        outages
    }

    /// Creates clusters, `at_once` at a time, and waits until all are ready.
    pub async fn create(&self, tenants: Range<usize>, at_once: usize) -> Result<()> {
        let create = async |tenant| {
            self.apply(tenant).await?;
            self.until(&namespace(tenant), |seen| seen.is_ready(tenant)).await
        };
        stream::iter(tenants).map(Ok).try_for_each_concurrent(at_once, create).await
    }

    /// Three members with mutual TLS. Every tenth has authentication too, with a password of the tenant's.
    async fn apply(&self, tenant: usize) -> Result<()> {
        let (client, namespace) = (&self.client, &namespace(tenant));
        add_namespace(client, namespace).await?;
        let mut spec = json!({"tls": {"client": {"managed": {}}}});
        if tenant.is_multiple_of(10) {
            let secrets = Api::<Secret>::namespaced(client.clone(), namespace);
            apply(&secrets, "root", json!({"stringData": {"password": namespace}})).await?;
            spec["auth"] = json!({"enabled": true, "rootCredentialsSecretRef": {"name": "root"}});
        }
        apply(&Api::<EtcdCluster>::namespaced(client.clone(), namespace), "db", json!({"spec": spec})).await
    }
}

/// Also creates the default ServiceAccount, because the controller manager may be suspended.
pub async fn add_namespace(client: &Client, name: &str) -> Result<()> {
    apply(&Api::<Namespace>::all(client.clone()), name, json!({})).await?;
    apply(&Api::<ServiceAccount>::namespaced(client.clone(), name), "default", json!({})).await
}

async fn apply<K>(api: &Api<K>, name: &str, mut object: Value) -> Result<()>
where
    K: Resource<DynamicType = ()> + Clone + std::fmt::Debug + DeserializeOwned,
{
    (object["apiVersion"], object["kind"]) = (json!(K::api_version(&())), json!(K::kind(&())));
    object["metadata"] = json!({"name": name});
    api.patch_metadata(name, &PatchParams::apply("bench"), &Patch::Apply(object)).await?;
    Ok(())
}
