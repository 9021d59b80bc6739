//! Taking a snapshot, and going back to it.

use anyhow::{Result, ensure};
use quorate_core::recovery::RecoveryPhase;
use serde_json::{Value, json};

use crate::{Cluster, eventually, s3::S3};

impl Cluster {
    /// Creates an EtcdSnapshot, and waits until it is complete.
    pub async fn snapshot(&self, name: &str, destination: Value) -> Result<()> {
        let spec = json!({"clusterRef": {"name": self.name}, "destination": destination});
        self.ns.apply(&json!({"apiVersion": "quorate.io/v1alpha1", "kind": "EtcdSnapshot", "metadata": {"name": name}, "spec": spec}))?;
        eventually("the snapshot", async || {
            let status =
                self.ns.kubectl(&format!("get etcdsnapshot {name} --output=jsonpath={{.status}}"))?;
            ensure!(status.contains(r#""phase":"Complete""#), "{status}");
            Ok(())
        })
        .await
    }

    /// Replaces the running cluster's data with that EtcdSnapshot's.
    pub async fn restore(&self, snapshot: &str) -> Result<()> {
        let request = self.request(snapshot, json!({"snapshot": {"name": snapshot}}), true).await?;
        self.recover(&request, RecoveryPhase::Complete).await.map(drop)
    }
}

impl S3 {
    /// Waits until a continuous backup has stored the changes up to this revision.
    pub async fn holds_revision(&self, revision: i64) -> Result<()> {
        let end = |key: &String| key.split_once(".changes")?.0.rsplit_once("_r")?.1.parse::<i64>().ok();
        eventually(&format!("revision {revision} to be stored"), async || {
            let stored = self.keys()?.iter().filter_map(end).max();
            ensure!(stored >= Some(revision), "the changes end at {stored:?}");
            Ok(())
        })
        .await
    }
}
