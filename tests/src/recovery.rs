//! Filling a cluster, comparing all that it holds, and recovering it as its status says to.

use std::{collections::BTreeMap, path::PathBuf};

use anyhow::{Context, Result, ensure};
use quorate_core::{
    ConditionType, find_condition, names,
    recovery::{EtcdRecovery, EtcdRecoveryStatus, RecoveryPhase},
};
use quorate_etcd::{Client, Password};
use serde_json::{Value, json};

use crate::{Cluster, address, eventually, s3::S3};

pub type Contents = BTreeMap<String, String>;

impl Cluster {
    /// A client of one member, signed in if the cluster has a managed root password.
    pub async fn root(&self, member: &str) -> Result<Client> {
        let client = self.etcd(member).await?;
        let Ok(secret) = self.ns.secret(&names::root_secret(&self.name)).await else { return Ok(client) };
        let password = Password::new(secret.get("password").context("root has no password")?);
        Ok(client.with(Some(client.sign_in(&password).await?)))
    }

    /// Writes twenty keys under a prefix.
    pub async fn fill(&self, member: &str, prefix: &str) -> Result<()> {
        eventually("the keys to be written", async || {
            let client = self.root(member).await?;
            for serial in 0..20 {
                client
                    .put(format!("{prefix}/{serial}").as_bytes(), format!("{prefix} {serial}").as_bytes())
                    .await?;
            }
            Ok(())
        })
        .await
    }

    pub async fn contents_of(&self, member: &str) -> Result<Contents> {
        let all =
            eventually("a read", async || Ok(self.root(member).await?.range(&[0], &[0]).await?)).await?;
        all.into_iter().map(|(key, value)| Ok((String::from_utf8(key)?, String::from_utf8(value)?))).collect()
    }

    /// Every key and value, on which all members of the ready cluster must agree.
    pub async fn contents(&self) -> Result<Contents> {
        let mut all = Vec::new();
        for member in self.ready().await?.members {
            all.push(self.contents_of(&member.name).await?);
        }
        all.dedup();
        ensure!(all.len() == 1, "the members hold different keys: {all:?}");
        all.pop().filter(|contents| !contents.is_empty()).context("the cluster is empty")
    }

    /// Requires that a watch which had got to `served` is told to list again. Returns the member's revision.
    pub async fn assert_revisions_moved_past(&self, member: &str, served: i64) -> Result<i64> {
        let revision = self.etcd(member).await?.status().await?.store.revision;
        ensure!(revision > served, "clients have seen {served}, and the cluster is at {revision}");
        eventually("the watch to be refused", async || {
            let mut watch = self.ns.lab.command("timeout");
            let endpoint = format!("--endpoints=http://{}:2379", address(&self.pod(member).await?)?);
            watch.args(["10", "etcdctl", &endpoint, "watch", "a", &format!("--rev={}", served + 1)]);
            let output = String::from_utf8(tokio::task::block_in_place(|| watch.output())?.stderr)?;
            ensure!(output.contains("has been compacted"), "{output}");
            Ok(revision)
        })
        .await
    }

    /// Runs `etcdctl snapshot save` and uploads the file, which stays until the lab goes.
    pub async fn save(&self, s3: &S3, key: &str) -> Result<PathBuf> {
        let file = self.ns.lab.dir().join(format!("{}-{key}", self.ns.name));
        eventually("a snapshot", async || self.etcdctl(&format!("snapshot save {}", file.display()))).await?;
        s3.grant(&self.ns)?;
        s3.upload(&file, key).map(|()| file)
    }

    /// Waits for `Available` to offer a recovery from `source`, and returns that request.
    pub async fn advice(&self, source: &str) -> Result<Value> {
        eventually(&format!("a recovery from {source} to be offered"), async || {
            let conditions = self.status().await?.conditions;
            let message =
                &find_condition(&conditions, ConditionType::Available).context("no condition")?.message;
            let request: Value = serde_json::from_str(message.lines().last().unwrap_or_default())
                .with_context(|| message.clone())?;
            ensure!(request["spec"]["from"][source].is_object(), "{message}");
            Ok(request)
        })
        .await
    }

    /// A request for the cluster as it is now.
    pub async fn request(&self, name: &str, from: Value, force: bool) -> Result<Value> {
        let status = self.until("a token", |status| status.cluster_token.is_some()).await?;
        Ok(json!({
            "apiVersion": "quorate.io/v1alpha1",
            "kind": "EtcdRecovery",
            "metadata": {"name": name},
            "spec": {
                "clusterRef": {"name": self.name},
                "clusterToken": status.cluster_token,
                "incarnation": status.incarnation,
                "from": from,
                "force": force,
            },
        }))
    }

    /// Applies a request, and requires it to end in `phase`.
    pub async fn recover(&self, request: &Value, phase: RecoveryPhase) -> Result<EtcdRecoveryStatus> {
        self.ns.apply(request)?;
        let name = request["metadata"]["name"].as_str().context("the request has no name")?;
        let status = eventually(&format!("{name} to end"), async || {
            let request = self.ns.api::<EtcdRecovery>().get(name).await?;
            let status = request.status.context("it has no status")?;
            let has_ended =
                status.finished_at.is_some() && status.observed_generation == request.metadata.generation;
            ensure!(has_ended, "it is {:?}: {}", status.phase, status.message);
            Ok(status)
        })
        .await?;
        ensure!(status.phase == phase, "{name} is {:?}: {}", status.phase, status.message);
        Ok(status)
    }
}
