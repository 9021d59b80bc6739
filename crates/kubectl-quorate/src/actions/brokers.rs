//! `restart` and `replace` for a BrokerCluster. As for etcd, they only store a request for the controllers.

use anyhow::{Context, Result, bail};
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use quorate_core::broker::{Broker, Revision, names};
use quorate_core::broker_cluster::BrokerCluster;
use quorate_core::names::{RESTART_REQUESTED, REVISION};
use quorate_core::{ConditionExt, ConditionType, Reason, pods};
use quorate_lifecycle::QuorumCluster;
use serde_json::json;

use super::checks::{self, member_names};
use super::wait::{Progress, WaitFlags, check_cluster, cluster_progress, status_hint};
use crate::client::Client;
use crate::conditions::{condition, summary};
use crate::text::{self, Shell, note};

pub async fn restart(
    client: &Client,
    cluster: &BrokerCluster,
    wanted: &[String],
    waiting: &WaitFlags,
) -> Result<()> {
    check(cluster, wanted, &client.shell)?;
    let selector = &names::selector_string(&cluster.name_any());
    let list = || client.list::<Pod>(Some(&client.namespace), selector);
    let chosen = &choose(cluster, list().await?, wanted)?;
    checks::require_controllers(client, &cluster.controllers()).await?;
    if cluster.wanted_members() < 3 {
        note("warning: with fewer than three brokers, each restart is a short outage");
    }
    for pod in chosen {
        client.patch(pod, json!({"metadata": {"annotations": {REVISION: RESTART_REQUESTED}}})).await?;
        text::show(format!("pod/{} marked for a restart", pod.name_any()))?;
    }
    let poll = || async move {
        // Read the Pods first: once a Pod is deleted, status already shows its disruption.
        let pods = list().await?;
        check_cluster(client, cluster, |now| restart_progress(now, chosen, &pods)).await
    };
    waiting.follow(&hint(client, cluster), poll).await
}

pub async fn replace(
    client: &Client,
    cluster: &BrokerCluster,
    name: &str,
    waiting: &WaitFlags,
) -> Result<()> {
    check(cluster, &[name.into()], &client.shell)?;
    let brokers =
        client.list::<Broker>(Some(&client.namespace), &names::selector_string(&cluster.name_any())).await?;
    // Two requests would leave the second waiting, and then run when nobody is watching.
    if let Some(other) = brokers.iter().find(|it| it.spec.decommission && it.spec.pod_name() != name) {
        bail!("{} is still leaving the cluster, so nothing was changed", other.spec.pod_name());
    }
    let broker = brokers
        .iter()
        .find(|it| it.spec.pod_name() == name)
        .with_context(|| format!("{name} has no Broker"))?;
    checks::require_controllers(client, &cluster.controllers()).await?;
    client.patch(broker, json!({"spec": {"decommission": true}})).await?;
    text::show(format!("broker.quorate.io/{} decommissioned", broker.name_any()))?;
    let poll = || check_cluster(client, cluster, |now| replace_progress(cluster, now, name));
    waiting.follow(&hint(client, cluster), poll).await
}

fn hint(client: &Client, cluster: &BrokerCluster) -> String {
    status_hint(client, &format!("brokercluster/{}", cluster.name_any()))
}

pub fn check(cluster: &BrokerCluster, brokers: &[String], shell: &Shell) -> Result<()> {
    checks::ensure_changeable(cluster, shell)?;
    checks::ensure_quorum(cluster)?;
    checks::ensure_members(&cluster.name_any(), &member_names(cluster), brokers)?;
    match condition(cluster, ConditionType::Progressing) {
        Some(step) if step.has_reason(Reason::VersionRefused) || step.has_reason(Reason::ExposeRefused) => {
            bail!("{} cannot be changed. {}", cluster.name_any(), summary(step))
        }
        _ => Ok(()),
    }
}

pub fn choose(cluster: &BrokerCluster, mut pods: Vec<Pod>, wanted: &[String]) -> Result<Vec<Pod>> {
    let all = member_names(cluster);
    pods.retain(|pod| {
        let is_wanted =
            all.contains(&&*pod.name_any()) && (wanted.is_empty() || wanted.contains(&pod.name_any()));
        // A Pod with no revision still belongs to a StatefulSet.
        is_wanted && pods::is_current(pod) && Revision::read(&pod.metadata).is_some()
    });
    match wanted.iter().find(|name| pods.iter().all(|pod| pod.name_any() != **name)) {
        Some(absent) => bail!("{absent} has no Pod to restart, so nothing was changed"),
        None if pods.is_empty() => bail!("there is no Pod to restart"),
        None => Ok(pods),
    }
}

pub fn restart_progress(cluster: &BrokerCluster, chosen: &[Pod], pods: &[Pod]) -> Progress {
    let gone = chosen.iter().filter(|old| pods.iter().all(|pod| pod.uid() != old.uid())).count();
    match cluster_progress(cluster) {
        _ if gone == chosen.len() && is_complete(cluster) => Progress::Done(format!(
            "Restarted {gone} of the brokers of {}. All brokers are serving",
            cluster.name_any()
        )),
        Progress::Running(step) => Progress::Running(format!("({gone}/{}) {step}", chosen.len())),
        other => other,
    }
}

/// The new broker has the old one's name, and another node ID.
pub fn replace_progress(before: &BrokerCluster, now: &BrokerCluster, name: &str) -> Progress {
    let id =
        |cluster: &BrokerCluster| cluster.members().into_iter().find(|it| it.name == name).map(|it| it.id);
    match id(now) {
        _ if !is_complete(now) || id(now) == id(before) => cluster_progress(now),
        Some(Some(id)) => Progress::Done(format!("{name} serves on a new volume, as node {id}")),
        Some(None) => cluster_progress(now),
        None => Progress::Done(format!("{name} has left, and {} needs no replacement", now.name_any())),
    }
}

fn is_complete(cluster: &BrokerCluster) -> bool {
    let (status, wanted) = (cluster.common_status(), cluster.wanted_members());
    status.slot.is_none() && status.ready_members == wanted && cluster.members().len() == usize::from(wanted)
}
