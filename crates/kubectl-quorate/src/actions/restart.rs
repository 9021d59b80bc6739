//! `restart`: marks Pods as out of date. The controller then rolls them as for any change, through its disruption
//! slot and its safety checks. Nothing here deletes a Pod.

use anyhow::{Result, bail, ensure};
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use quorate_core::{ConditionExt, ConditionType, EtcdCluster, Reason, metadata::label, names};
use serde_json::json;

use super::brokers;
use super::checks;
use super::wait::{Progress, WaitFlags, check_cluster, cluster_progress, status_hint};
use crate::client::{Client, Cluster};
use crate::conditions::{condition, summary};
use crate::controllers;
use crate::names::{ClusterName, cluster, member};
use crate::text::{self, Shell, note};

#[derive(clap::Args)]
pub struct Args {
    /// An EtcdCluster or a BrokerCluster
    #[arg(value_parser = cluster)]
    cluster: ClusterName,

    /// Only these members [default: all]
    #[arg(value_parser = member, value_name = "MEMBER")]
    members: Vec<String>,

    #[command(flatten)]
    waiting: WaitFlags,
}

impl Args {
    pub async fn run(&self, client: &Client) -> Result<()> {
        let cluster = &*match client.cluster(&self.cluster).await? {
            Cluster::Etcd(cluster) => cluster,
            Cluster::Brokers(cluster) => {
                return brokers::restart(client, &cluster, &self.members, &self.waiting).await;
            }
        };
        check(cluster, &client.shell)?;
        let pods = client.list_of_cluster::<Pod>(&self.cluster.name).await?;
        let chosen = &choose(cluster, &pods, &self.members)?;
        checks::require_controllers(client, &[controllers::CLUSTER, controllers::MEMBER]).await?;
        if cluster.spec.storage.in_memory() {
            note("A member in memory loses its data with its Pod, so each is replaced by a new one.");
        } else if cluster.spec.replicas < 3 {
            note("warning: with fewer than three members, each restart is a short outage");
        }
        let mark = json!({"metadata": {"annotations": {names::REVISION: names::RESTART_REQUESTED}}});
        let marks =
            futures::future::join_all(chosen.iter().map(|pod| client.patch(*pod, mark.clone()))).await;
        for (pod, _) in chosen.iter().zip(&marks).filter(|(_, mark)| mark.is_ok()) {
            text::show(format!("pod/{} marked for a restart", pod.name_any()))?;
        }
        marks.into_iter().collect::<Result<()>>()?;
        let poll = || async move {
            // Read the Pods first: once a Pod is deleted, status already shows its disruption.
            let pods = client.list_of_cluster::<Pod>(&self.cluster.name).await?;
            check_cluster(client, cluster, |now| progress(now, chosen, &pods)).await
        };
        self.waiting.follow(&status_hint(client, &self.cluster.name), poll).await
    }
}

pub fn check(cluster: &EtcdCluster, shell: &Shell) -> Result<()> {
    let name = cluster.name_any();
    ensure!(
        !cluster.spec.is_external(),
        "another tool runs the members of {name}, so restart them on their hosts, one at a time"
    );
    checks::ensure_changeable(cluster, shell)?;
    checks::ensure_quorum(cluster)?;
    match condition(cluster, ConditionType::Progressing) {
        Some(step) if step.has_reason(Reason::VersionRefused) => {
            bail!("{name} cannot be rolled. {}", summary(step))
        }
        _ => Ok(()),
    }
}

pub fn choose<'a>(cluster: &EtcdCluster, pods: &'a [Pod], wanted: &[String]) -> Result<Vec<&'a Pod>> {
    let members = checks::member_names(cluster);
    checks::ensure_members(&cluster.name_any(), &members, wanted)?;
    let is_chosen = |pod: &&Pod| {
        let is_wanted =
            |name| members.contains(&name) && (wanted.is_empty() || wanted.iter().any(|it| it == name));
        label(&pod.metadata, names::MEMBER_LABEL).is_some_and(is_wanted)
            && quorate_core::pods::is_current(pod)
    };
    let chosen: Vec<_> = pods.iter().filter(is_chosen).collect();
    let has_pod =
        |name: &str| chosen.iter().any(|pod| label(&pod.metadata, names::MEMBER_LABEL) == Some(name));
    if let Some(absent) = wanted.iter().find(|name| !has_pod(name)) {
        bail!("{absent} has no Pod to restart, so nothing was changed");
    }
    ensure!(!chosen.is_empty(), "there is no Pod to restart");
    Ok(chosen)
}

pub fn progress(cluster: &EtcdCluster, chosen: &[&Pod], pods: &[Pod]) -> Progress {
    let gone = chosen.iter().filter(|old| pods.iter().all(|pod| pod.uid() != old.uid())).count();
    let (name, status) = (cluster.name_any(), cluster.status.as_ref());
    let is_complete =
        status.is_some_and(|it| it.disruption.is_none() && it.ready_members == cluster.spec.replicas);
    // The user may connect right after this, and the client Service routes only to ready Pods.
    let is_routed =
        condition(cluster, ConditionType::Ready).is_some_and(|it| !it.has_reason(Reason::PodPending));
    match cluster_progress(cluster) {
        _ if gone == chosen.len() && is_complete && is_routed => {
            Progress::Done(format!("Restarted {gone} of the members of {name}. All members are serving"))
        }
        Progress::Running(step) => Progress::Running(format!("({gone}/{}) {step}", chosen.len())),
        other => other,
    }
}
