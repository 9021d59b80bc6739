//! `snapshot`: an EtcdSnapshot, followed until its file is published.

use anyhow::{Context, Result, ensure};
use kube::Resource;
use quorate_core::snapshot::{EtcdSnapshot, EtcdSnapshotSpec, SnapshotPhase};
use quorate_core::{ConditionType, EtcdCluster, find_condition};
use serde_json::{Value, json};

use super::wait::{Progress, WaitFlags};
use super::{checks, location::S3};
use crate::text::{self, Shell};
use crate::{client::Client, conditions::summary, controllers, names::object};

#[derive(clap::Args)]
pub struct Args {
    /// An EtcdCluster
    #[arg(value_parser = object)]
    cluster: String,

    /// pvc://CLAIM/FOLDER or s3://BUCKET/PREFIX [default: spec.backup.destination]
    #[arg(long, value_name = "URI")]
    to: Option<String>,

    /// The EtcdSnapshot's name [default: a new one]
    #[arg(long, value_parser = object)]
    name: Option<String>,

    #[command(flatten)]
    waiting: WaitFlags,

    #[command(flatten)]
    s3: S3,
}

impl Args {
    pub async fn run(&self, client: &Client) -> Result<()> {
        let request = self.request(&client.etcd_cluster(&self.cluster).await?, &client.shell)?;
        checks::require_controllers(client, &[controllers::SNAPSHOT]).await?;
        let name = &client.create::<EtcdSnapshot>(request).await?;
        text::show(format!("etcdsnapshot.quorate.io/{name} created"))?;
        let next = client.kubectl(&format!("get etcdsnapshot {name} -o wide --watch"));
        let poll = || async move { Ok(progress(client.get(name).await?)) };
        self.waiting.follow(&format!("The request is still active. To follow it:\n  {next}"), poll).await
    }

    pub fn request(&self, cluster: &EtcdCluster, shell: &Shell) -> Result<Value> {
        checks::ensure_running(cluster, shell)?;
        let name = &self.cluster;
        let destination = match &self.to {
            Some(uri) => self.s3.locate(uri, cluster)?,
            None => {
                ensure!(!self.s3.is_given(), "the --s3 flags go with --to s3://BUCKET/PREFIX");
                let usual = cluster.spec.backup.as_ref().map(|backup| backup.destination.clone());
                usual.with_context(|| format!("{name} has no spec.backup, so say where: --to pvc://CLAIM/FOLDER or --to s3://BUCKET/PREFIX"))?
            }
        };
        let generated = json!({"generateName": format!("{name}-")});
        Ok(json!({
            "apiVersion": EtcdSnapshot::api_version(&()),
            "kind": EtcdSnapshot::kind(&()),
            "metadata": self.name.as_ref().map_or(generated, |name| json!({"name": name})),
            "spec": EtcdSnapshotSpec::new(name, destination),
        }))
    }
}

pub fn progress(snapshot: Option<EtcdSnapshot>) -> Progress {
    let Some(snapshot) = snapshot else { return Progress::Failed("the EtcdSnapshot was deleted".into()) };
    let status = snapshot.status.unwrap_or_default();
    let state = find_condition(&status.conditions, ConditionType::Ready);
    let state = state.map_or("Waiting for the snapshot controller".into(), summary);
    match (status.phase, status.artifact) {
        (SnapshotPhase::Complete, Some(file)) => {
            let size = text::bytes(file.size_bytes);
            let mut saved = format!("Saved revision {} to {} ({size})", file.revision, file.uri);
            if file.without_quorum {
                saved += ". It was taken without a quorum, and may lack acknowledged writes";
            }
            Progress::Done(saved)
        }
        (SnapshotPhase::Failed | SnapshotPhase::Pruning, _) => Progress::Failed(state),
        (SnapshotPhase::Pending | SnapshotPhase::Started | SnapshotPhase::Complete, _) => {
            Progress::Running(state)
        }
    }
}
