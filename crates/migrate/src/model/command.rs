//! The commands, the clusters that they act on, and their options.

use std::{path::PathBuf, str::FromStr, time::Duration};

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use derive_more::Display;
use k8s_openapi::jiff::SignedDuration;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Store {
    Etcd,
    Redpanda,
}

/// A cluster, as it is named on the command line.
#[derive(Clone, Debug, Display, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(tag = "kind", content = "name")]
pub enum Subject {
    #[display("statefulset/{_0}")]
    StatefulSet(String),
    /// Another operator's EtcdCluster.
    #[display("etcdcluster/{_0}")]
    EtcdCluster(String),
}

impl Subject {
    pub fn name(&self) -> &str {
        let (Self::StatefulSet(name) | Self::EtcdCluster(name)) = self;
        name
    }
}

impl FromStr for Subject {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let (kind, name) = text.split_once('/').unwrap_or(("statefulset", text));
        let allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || "-.".contains(c);
        let is_valid = name.starts_with(|c: char| c.is_ascii_alphanumeric()) && name.chars().all(allowed);
        ensure!(is_valid, "{name:?} is not a valid object name");
        match kind.to_lowercase().split('.').next().unwrap_or_default() {
            "statefulset" | "statefulsets" | "sts" => Ok(Self::StatefulSet(name.into())),
            "etcdcluster" | "etcdclusters" => Ok(Self::EtcdCluster(name.into())),
            _ => bail!("expected statefulset/NAME, or etcdcluster/NAME for another operator's cluster"),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verb {
    Plan,
    Apply,
    Rollback,
    Status,
    Retire,
}

#[derive(Args, Clone, Debug, Default)]
pub struct Options {
    /// Do not take a snapshot of etcd first
    #[arg(long)]
    pub skip_backup: bool,

    /// The directory for the snapshot
    #[arg(long, value_name = "DIR", default_value = ".")]
    pub backup_dir: PathBuf,

    /// Continue even if the old operator is running or cannot be found
    #[arg(long)]
    pub skip_controller_check: bool,

    /// The old operator's Deployment [default: found by its name or image]
    #[arg(long, value_name = "NAMESPACE/NAME", value_parser = parse_deployment)]
    pub controller: Option<(String, String)>,

    /// A Secret with the `password`, and for Redpanda the `username`, of an administrator [default: found in the Pods]
    #[arg(long, value_name = "NAME")]
    pub credentials_secret: Option<String>,

    /// A Secret with a client certificate, if the cluster requires one [default: found in the Pods]
    #[arg(long, value_name = "NAME")]
    pub client_secret: Option<String>,

    /// Continue even if etcd's Pods have other containers that use a claim or back a Service
    #[arg(long)]
    pub drop_containers: bool,

    /// Do not wait for Quorate's controllers, which may be started afterwards
    #[arg(long)]
    pub no_wait: bool,

    /// How long one step may wait
    #[arg(long, default_value = "2m", value_parser = parse_duration)]
    pub timeout: Duration,

    /// For tests: exit after this many steps, before recording the last. Writing a new journal counts as a step.
    #[arg(long, hide = true)]
    pub crash_after: Option<usize>,
}

pub fn parse_namespace(text: &str) -> Result<String> {
    let allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-';
    let is_valid = (1..=63).contains(&text.len()) && text.chars().all(allowed);
    ensure!(is_valid, "a namespace is 1 to 63 lowercase letters, digits and hyphens");
    Ok(text.into())
}

fn parse_deployment(text: &str) -> Result<(String, String)> {
    let (namespace, name) = text.split_once('/').context("expected NAMESPACE/NAME")?;
    Ok((parse_namespace(namespace)?, name.parse::<Subject>()?.name().into()))
}

fn parse_duration(text: &str) -> Result<Duration> {
    let parsed = text.parse().map(SignedDuration::from_secs).or_else(|_| text.parse::<SignedDuration>());
    let parsed = parsed.ok().and_then(|duration| Duration::try_from(duration).ok());
    let parsed = parsed.filter(|duration| duration.as_secs() <= 86_400);
    parsed.context("expected a duration of up to 24h, such as 90s or 5m")
}
