use std::{net::IpAddr, sync::Arc, time::Duration};

use anyhow::{Context, Result, bail, ensure};
use k8s_openapi::api::core::v1::Pod;
use kube::{
    ResourceExt,
    api::{ListParams, Patch, PatchParams},
};
use quorate_core::{EtcdCluster, EtcdClusterStatus, names};
use quorate_etcd::Client;
use quorate_net::Address;
use serde_json::{Value, json};
use xtask::shell::Run;

use crate::{Namespace, eventually};

/// An `EtcdCluster` under test.
#[derive(Clone)]
pub struct Cluster {
    pub ns: Arc<Namespace>,
    pub name: String,
}

impl Cluster {
    /// Applies a cluster named `db` in a new namespace.
    pub async fn create(spec: Value) -> Result<Self> {
        let cluster = Self::within(Namespace::new().await?, "db");
        cluster.apply(spec)?;
        Ok(cluster)
    }

    /// As [`create`](Self::create), and waits until it is ready.
    pub async fn start(spec: Value) -> Result<Self> {
        let cluster = Self::create(spec).await?;
        cluster.ready().await?;
        Ok(cluster)
    }

    /// A handle to a cluster that need not exist yet.
    pub fn within(ns: impl Into<Arc<Namespace>>, name: &str) -> Self {
        Self { ns: ns.into(), name: name.into() }
    }

    /// Most tests are about something else, so unless they say otherwise, clients need no certificate and a roll
    /// does not wait between members.
    pub fn manifest(&self, mut spec: Value) -> Value {
        if spec["tls"]["client"].is_null() {
            spec["tls"]["client"] = json!({"plaintext": {}});
        }
        if spec["minReadySeconds"].is_null() {
            spec["minReadySeconds"] = json!(0);
        }
        self.manifest_as_written(spec)
    }

    pub fn manifest_as_written(&self, spec: Value) -> Value {
        json!({"apiVersion": "quorate.io/v1alpha1", "kind": "EtcdCluster", "metadata": {"name": self.name}, "spec": spec})
    }

    pub fn apply(&self, spec: Value) -> Result<()> {
        self.ns.apply(&self.manifest(spec))
    }

    pub async fn edit(&self, spec: Value) -> Result<()> {
        self.patch(json!({"spec": spec})).await.map(drop)
    }

    pub async fn pause(&self, paused: bool) -> Result<()> {
        let annotations = json!({names::PAUSED: paused.then_some("true")});
        self.patch(json!({"metadata": {"annotations": annotations}})).await.map(drop)
    }

    pub async fn patch(&self, patch: Value) -> Result<EtcdCluster> {
        Ok(self.ns.api().patch(&self.name, &PatchParams::default(), &Patch::Merge(patch)).await?)
    }

    /// The status, which must be of the current spec.
    pub async fn status(&self) -> Result<EtcdClusterStatus> {
        let cluster = self.ns.api::<EtcdCluster>().get(&self.name).await?;
        let is_current =
            |status: &EtcdClusterStatus| status.observed_generation == cluster.metadata.generation;
        cluster.status.clone().filter(is_current).context("the status is not of the current spec")
    }

    pub async fn until(
        &self,
        what: &str,
        holds: impl Fn(&EtcdClusterStatus) -> bool,
    ) -> Result<EtcdClusterStatus> {
        eventually(what, async || {
            let status = self.status().await?;
            if holds(&status) { Ok(status) } else { bail!("the status is {:#}", json!(status)) }
        })
        .await
    }

    /// Waits for a condition such as `Available=False/QuorumLost`.
    pub async fn shows(&self, condition: &str) -> Result<EtcdClusterStatus> {
        self.says(condition, "").await
    }

    /// Waits for a condition whose message contains `words`.
    pub async fn says(&self, condition: &str, words: &str) -> Result<EtcdClusterStatus> {
        self.until(&format!("{condition} {words:?}"), |status| {
            let mut conditions = status.conditions.iter();
            conditions.any(|c| {
                format!("{}={}/{}", c.type_, c.status, c.reason) == condition && c.message.contains(words)
            })
        })
        .await
    }

    pub async fn ready(&self) -> Result<EtcdClusterStatus> {
        self.shows("Ready=True/QuorumHealthy").await
    }

    /// Waits until the cluster is ready without a member, and returns the members that it has.
    pub async fn replaced(&self, member: &str) -> Result<Vec<String>> {
        self.until(&format!("{member} to leave"), |status| status.members.iter().all(|m| m.name != member))
            .await?;
        Ok(self.ready().await?.members.into_iter().map(|member| member.name).collect())
    }

    pub async fn pod(&self, name: &str) -> Result<Pod> {
        Ok(self.ns.api::<Pod>().get(name).await?)
    }

    pub async fn pods(&self) -> Result<Vec<Pod>> {
        let params = ListParams::default().labels(&names::selector_string(&self.name));
        Ok(self.ns.api::<Pod>().list(&params).await?.items)
    }

    /// Each Pod's name, UID and restart count: equal before and after if nothing was restarted.
    pub async fn processes(&self) -> Result<Vec<(String, Option<String>, i32)>> {
        let restarts =
            |pod: &Pod| quorate_core::pods::container(pod).map_or(0, |container| container.restart_count);
        Ok(self.pods().await?.iter().map(|pod| (pod.name_any(), pod.uid(), restarts(pod))).collect())
    }

    pub async fn etcd(&self, member: &str) -> Result<Client> {
        self.dial(&self.pod(member).await?).await
    }

    /// Makes a member the leader, so that a test knows each member's role.
    pub async fn elect(&self, member: &str) -> Result<()> {
        eventually(&format!("{member} to lead"), async || {
            let leader = self.status().await?.leader.context("there is no leader")?;
            let seen = self.etcd(member).await?.status().await?;
            if seen.leader != Some(seen.member) {
                self.etcd(&leader).await?.move_leader(seen.member).await?;
            }
            ensure!(leader == member, "the status names {leader}");
            Ok(())
        })
        .await
    }

    /// Runs etcdctl through the client Service. Arguments are split at spaces.
    pub fn etcdctl(&self, args: &str) -> Result<String> {
        self.etcdctl_with(args, "")
    }

    pub fn etcdctl_with(&self, args: &str, input: &str) -> Result<String> {
        let mut command = self.ns.lab.command("etcdctl");
        command
            .arg(format!("--endpoints=http://{}-client.{}.svc:2379", self.name, self.ns.name))
            .args(args.split(' '));
        tokio::task::block_in_place(|| command.feed(input))
    }

    /// Writes a key that [`has_marker`](Self::has_marker) looks for.
    pub async fn write_marker(&self) -> Result<()> {
        eventually("a write", async || self.etcdctl("put memory kept")).await.map(drop)
    }

    pub async fn has_marker(&self) -> Result<bool> {
        Ok(eventually("a read", async || self.etcdctl("get memory --print-value-only")).await? == "kept")
    }
}

pub fn address(pod: &Pod) -> Result<IpAddr> {
    let ip = pod.status.as_ref().and_then(|status| status.pod_ip.as_ref());
    Ok(ip.context("the Pod has no address")?.parse()?)
}

pub fn etcd_at(pod: &Pod) -> Result<Client> {
    Ok(Client::new(Address::direct((address(pod)?, names::CLIENT_PORT)), Duration::from_secs(5))?)
}
