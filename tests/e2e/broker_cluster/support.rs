//! A BrokerCluster under test, and a watch on its Pods.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex},
};

use anyhow::bail;
use futures::StreamExt;
use k8s_openapi::{api::coordination::v1::Lease, jiff::Timestamp};
use kube::api::{Patch, PatchParams};
use kube_runtime::{
    WatchStreamExt,
    watcher::{Config, Event, watcher},
};
use quorate_core::{
    broker_cluster::{BrokerCluster, BrokerClusterStatus},
    metadata::is_terminating,
    pods,
};
use quorate_redpanda::Access;
use quorate_tests::brokers;
use tokio::task::JoinHandle;

use crate::prelude::*;

/// The cluster `demo`, in a namespace of its own.
pub struct Demo {
    pub ns: Arc<Namespace>,
}

impl Demo {
    pub async fn new() -> Result<Self> {
        Ok(Self { ns: brokers::namespace().await?.into() })
    }

    /// Applies [`brokers::spec`] with these fields merged into it.
    pub fn apply(&self, fields: Value) -> Result<()> {
        let mut spec = brokers::spec(3);
        merge(&mut spec, fields);
        let metadata = json!({"name": "demo"});
        self.ns.apply(&json!({"apiVersion": "quorate.io/v1alpha1", "kind": "BrokerCluster", "metadata": metadata, "spec": spec}))
    }

    pub async fn edit(&self, spec: Value) -> Result<()> {
        self.patch(json!({"spec": spec})).await
    }

    pub async fn annotate(&self, key: &str, value: Option<&str>) -> Result<()> {
        self.patch(json!({"metadata": {"annotations": {key: value}}})).await
    }

    async fn patch(&self, patch: Value) -> Result<()> {
        self.ns.api::<BrokerCluster>().patch("demo", &PatchParams::default(), &Patch::Merge(patch)).await?;
        Ok(())
    }

    /// Waits for a condition of the current spec, such as `Available=False/QuorumLost`, with `words` in it.
    pub async fn says(&self, condition: &str, words: &str) -> Result<BrokerClusterStatus> {
        eventually(&format!("{condition} {words:?}"), async || {
            let cluster = self.ns.api::<BrokerCluster>().get("demo").await?;
            let status = cluster.status.context("there is no status")?;
            let holds = status.conditions.iter().any(|c| {
                format!("{}={}/{}", c.type_, c.status, c.reason) == condition
                    && c.message.contains(words)
                    && c.observed_generation == cluster.metadata.generation
            });
            if holds { Ok(status) } else { bail!("the status is {:#}", json!(status)) }
        })
        .await
    }

    /// Waits until the log of Redpanda's last run in a Pod has these words.
    pub async fn logs(&self, pod: &str, words: &str) -> Result<()> {
        eventually(words, async || {
            let log = self.ns.kubectl(&format!("logs {pod} --container=redpanda"))?;
            log.contains(words).then_some(()).context(log)
        })
        .await
    }

    pub async fn ready(&self) -> Result<BrokerClusterStatus> {
        self.says("Ready=True/QuorumHealthy", "").await
    }

    /// Lets the controller renew its Lease twice, which shows that it was there to act.
    pub async fn stays_alive(&self) -> Result<()> {
        let leases = kube::Api::<Lease>::namespaced(self.ns.client.clone(), xtask::lab::NAMESPACE);
        let lease = async || anyhow::Ok(leases.get("quorate-broker-cluster-controller").await?.spec);
        for _ in 0..2 {
            let before = lease().await?;
            eventually("a renewal", async || (lease().await? != before).then_some(()).context("none came"))
                .await?;
        }
        Ok(())
    }

    pub async fn watch(&self) -> Result<Watch> {
        let log = Arc::<Mutex<Log>>::default();
        let (shared, events) =
            (log.clone(), watcher(self.ns.api::<Pod>(), Config::default()).default_backoff());
        let task = tokio::spawn(events.for_each(move |event| {
            event.into_iter().for_each(|event| shared.lock().unwrap().note(event));
            async {}
        }));
        eventually("the list of Pods", async || {
            log.lock().unwrap().is_listed.then_some(()).context("none came")
        })
        .await?;
        Ok(Watch { log, task })
    }
}

/// Trusts the cluster's CA, and has no credentials.
pub async fn anonymous(ns: &Namespace) -> Result<Access> {
    Ok(Access::default().with_tls(ns.secret("demo-redpanda").await?["ca.crt"].as_bytes(), None)?)
}

fn merge(into: &mut Value, fields: Value) {
    match fields {
        Value::Object(fields) if into.is_object() => {
            fields.into_iter().for_each(|(key, it)| merge(&mut into[key], it))
        }
        value => *into = value,
    }
}

impl Drop for Demo {
    fn drop(&mut self) {
        // The test harness shows this only if the test has failed.
        println!("{}", self.ns.kubectl("get brokerclusters,brokers --output=wide").unwrap_or_default());
    }
}

pub struct Watch {
    log: Arc<Mutex<Log>>,
    task: JoinHandle<()>,
}

#[derive(Default)]
struct Log {
    is_listed: bool,
    /// The last that was seen of each name.
    pods: BTreeMap<String, Pod>,
    stopped: Vec<String>,
    overlaps: Vec<String>,
}

impl Log {
    fn note(&mut self, event: Event<Pod>) {
        let pod = match event {
            Event::Apply(pod) | Event::InitApply(pod) | Event::Delete(pod) => pod,
            Event::InitDone => return self.is_listed = true,
            Event::Init => return,
        };
        let name = pod.name_any();
        let was_live = self.pods.remove(&name).is_some_and(|before| !is_terminating(&before.metadata));
        if let Some(deadline) = pod.metadata.deletion_timestamp.as_ref().filter(|_| was_live) {
            let at = deadline.0.as_second() - pod.metadata.deletion_grace_period_seconds.unwrap_or_default();
            // Health data is up to 10 s late, so a broker that started since then is not known to be back.
            let is_back = |other: &Pod| {
                let started =
                    json!(other.status)["containerStatuses"][0]["state"]["running"]["startedAt"].clone();
                let started = started.as_str().and_then(|started| started.parse::<Timestamp>().ok());
                pods::is_ready(other)
                    && !is_terminating(&other.metadata)
                    && started.is_some_and(|started| started.as_second() + 10 <= at)
            };
            let away = self.pods.values().filter(|other| !is_back(other));
            self.overlaps.extend(away.map(|other| format!("{name} with {}", other.name_any())));
            self.stopped.push(name.clone());
        }
        self.pods.insert(name, pod);
    }
}

impl Watch {
    /// The Pods that were deleted, in order.
    pub fn stopped(&self) -> Vec<String> {
        self.log.lock().unwrap().stopped.clone()
    }

    /// The Pods that were deleted while another was away, or had only just come back.
    pub fn overlaps(&self) -> Vec<String> {
        self.log.lock().unwrap().overlaps.clone()
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        self.task.abort();
    }
}
