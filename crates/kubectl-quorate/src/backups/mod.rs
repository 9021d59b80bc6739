//! `backups`: lists the backups of a cluster or in a location, or saves one point of a backup as a snapshot.

pub mod file;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use file::SnapshotFile;
use quorate_core::EtcdCluster;
use serde_json::json;

use crate::agent::{self, Agent, Source};
use crate::text::{self, note};
use crate::{actions::location::S3, client::Client, interrupt::Interrupt, names::object, point::Point};

#[derive(clap::Args)]
pub struct Args {
    /// An EtcdCluster. With --from, it only lends its Pod settings and the store's credentials
    #[arg(value_parser = object, required_unless_present = "from")]
    cluster: Option<String>,

    /// A destination or a backup's folder, such as s3://BUCKET/PREFIX [default: spec.backup.destination]
    #[arg(long, value_name = "URI")]
    from: Option<String>,

    // kubectl has taken --cluster.
    /// Whose backups, as NAMESPACE/NAME or a UID [default: the cluster's own, or with --from, everyone's]
    #[arg(long, value_name = "CLUSTER")]
    of: Option<String>,

    /// Print the list as JSON
    #[arg(short, long, value_name = "json", value_parser = ["json"], hide_possible_values = true)]
    #[arg(conflicts_with = "save")]
    output: Option<String>,

    /// Write a snapshot to this new file, in place of the list
    #[arg(long, value_name = "FILE")]
    save: Option<PathBuf>,

    /// What to save: a revision, a time with its zone, or a duration ago such as 10m [default: the latest]
    #[arg(long, value_name = "TIME|REVISION", value_parser = Point::parse, requires = "save")]
    to: Option<Point>,

    #[command(flatten)]
    agent: agent::Flags,

    #[command(flatten)]
    s3: S3,
}

impl Args {
    pub async fn run(&self, client: &Client) -> Result<()> {
        let cluster = match &self.cluster {
            Some(name) => Some(client.etcd_cluster(name).await?),
            None => None,
        };
        let (source, interrupt) = (&self.source(cluster.as_ref())?, &Interrupt::catch()?);
        let agent = Agent { client, flags: &self.agent, interrupt, cluster: cluster.as_ref(), source };
        match &self.save {
            Some(path) => self.save(&agent, path).await,
            None => self.list(&agent).await,
        }
    }

    pub fn source(&self, cluster: Option<&EtcdCluster>) -> Result<Source> {
        let mut source = match (&self.from, cluster) {
            (None, Some(cluster)) => {
                ensure!(!self.s3.is_given(), "the flags for a store go with --from");
                Source::own(cluster).context("say where to look, with --from")?
            }
            (uri, _) => {
                let no_defaults = serde_json::from_value(json!({"metadata": {}, "spec": {}}))?;
                let location =
                    self.s3.locate(uri.as_deref().unwrap_or_default(), cluster.unwrap_or(&no_defaults))?;
                Source { location, ..Source::default() }
            }
        };
        if self.of.is_some() {
            (source.cluster, source.confirmed) = (self.of.clone(), None);
        }
        // A list is not encrypted, so its Pod does not get the key.
        source.decryption_secret = self.agent.decryption_secret.clone().filter(|_| self.save.is_some());
        Ok(source)
    }

    async fn list(&self, agent: &Agent<'_>) -> Result<()> {
        let mut list = Vec::new();
        let keep = |bytes: &[u8]| {
            list.extend_from_slice(bytes);
            Ok(())
        };
        let said = agent.run(agent.source.list(self.output.is_some()), keep).await?;
        if !list.is_empty() {
            text::show(String::from_utf8_lossy(&list).trim_end())?;
        }
        said.lines().for_each(note);
        Ok(())
    }

    async fn save(&self, agent: &Agent<'_>, path: &Path) -> Result<()> {
        let target = Point::target_or_latest(self.to, agent.client.read_clock().await)?;
        let mut file = SnapshotFile::create(path)?;
        let said = agent.run(agent.source.export(target, None), |bytes| file.write(bytes)).await?;
        let summary = file.finish()?;
        said.lines().for_each(note);
        let size = text::bytes(summary.size.try_into()?);
        Ok(text::show(format!("Saved {} ({size}, {})", path.display(), summary.checksum))?)
    }
}
