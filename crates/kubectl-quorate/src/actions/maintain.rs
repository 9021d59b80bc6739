//! `maintain`: opens a cluster's maintenance window now. The controller then starts the work that waits for it.

use std::time::Duration;

use anyhow::{Result, ensure};
use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use quorate_core::{ConditionExt, ConditionType, EtcdCluster, Reason, names::MAINTENANCE_UNTIL};
use quorate_lifecycle::QuorumCluster;
use quorate_runtime::Kind;
use serde_json::json;

use super::checks;
use super::wait::{Progress, WaitFlags, check_cluster, cluster_progress, status_hint};
use crate::client::{Client, Cluster};
use crate::conditions::condition;
use crate::controllers;
use crate::names::{self, ClusterName};
use crate::text::{self, Shell};

#[derive(clap::Args)]
pub struct Args {
    /// An EtcdCluster or a BrokerCluster
    #[arg(value_parser = names::cluster)]
    cluster: ClusterName,

    /// How long the window stays open
    #[arg(long = "for", value_name = "DURATION", default_value = "1h", value_parser = text::duration)]
    duration: Duration,

    #[command(flatten)]
    waiting: WaitFlags,
}

impl Args {
    pub async fn run(&self, client: &Client) -> Result<()> {
        match &client.cluster(&self.cluster).await? {
            Cluster::Etcd(cluster) => {
                check(cluster, self.duration, &client.shell)?;
                self.open(client, &**cluster, &[controllers::CLUSTER, controllers::MEMBER]).await
            }
            Cluster::Brokers(cluster) => {
                let has_windows = cluster.spec.maintenance.as_ref().is_some_and(|it| !it.windows.is_empty());
                check_any(&**cluster, has_windows, self.duration, &client.shell)?;
                self.open(client, &**cluster, &cluster.controllers()).await
            }
        }
    }

    async fn open(
        &self,
        client: &Client,
        cluster: &(impl QuorumCluster + Kind),
        controllers: &[&str],
    ) -> Result<()> {
        checks::require_controllers(client, controllers).await?;
        let until = format!("{:.0}", Timestamp::now().checked_add(self.duration)?);
        client.patch(cluster, json!({"metadata": {"annotations": {MAINTENANCE_UNTIL: until}}})).await?;
        text::show(format!("The maintenance window of {} is open until {until}", self.cluster.name))?;
        let poll = || check_cluster(client, cluster, progress);
        self.waiting.follow(&status_hint(client, &self.cluster.name), poll).await
    }
}

pub fn check(cluster: &EtcdCluster, duration: Duration, shell: &Shell) -> Result<()> {
    let has_windows = cluster.spec.maintenance.as_ref().is_some_and(|it| !it.windows.is_empty());
    check_any(cluster, has_windows, duration, shell)
}

fn check_any(
    cluster: &impl QuorumCluster,
    has_windows: bool,
    duration: Duration,
    shell: &Shell,
) -> Result<()> {
    ensure!(has_windows, "{} has no maintenance windows, so nothing waits for one", cluster.name_any());
    // The plugin reads a duration of 0 as no limit.
    let is_sensible = (Duration::from_secs(60)..=Duration::from_secs(7 * 86_400)).contains(&duration);
    ensure!(is_sensible, "--for must be between a minute and seven days");
    checks::ensure_changeable(cluster, shell)
}

pub fn progress(cluster: &impl QuorumCluster) -> Progress {
    let is_current = cluster.common_status().observed_generation == cluster.meta().generation;
    let is_idle =
        condition(cluster, ConditionType::Progressing).is_some_and(|it| it.has_reason(Reason::Reconciled));
    if condition(cluster, ConditionType::Progressing)
        .is_some_and(|it| it.has_reason(Reason::WaitingForWindow))
    {
        return Progress::Running("Waiting for the controller to start".into());
    }
    match is_current && is_idle && condition(cluster, ConditionType::Ready).is_some_and(ConditionExt::is_true)
    {
        true => Progress::Done(format!("{} has no maintenance left to do", cluster.name_any())),
        false => cluster_progress(cluster),
    }
}
