//! `replace`: sets a member's `spec.decommission`, and waits until its replacement serves.

use anyhow::{Context, Result, ensure};
use kube::ResourceExt;
use quorate_core::{EtcdCluster, EtcdMember};
use serde_json::json;

use super::brokers;
use super::checks::{self, member_names};
use super::wait::{Progress, WaitFlags, check_cluster, cluster_progress, status_hint};
use crate::client::{Client, Cluster};
use crate::controllers;
use crate::names::{ClusterName, cluster, member};
use crate::text::{self, Shell};

#[derive(clap::Args)]
pub struct Args {
    /// An EtcdCluster or a BrokerCluster
    #[arg(value_parser = cluster)]
    cluster: ClusterName,

    /// The member to replace. Its claim is deleted once the others have its data
    #[arg(value_parser = member)]
    member: String,

    #[command(flatten)]
    waiting: WaitFlags,
}

impl Args {
    pub async fn run(&self, client: &Client) -> Result<()> {
        let cluster = &*match client.cluster(&self.cluster).await? {
            Cluster::Etcd(cluster) => cluster,
            Cluster::Brokers(cluster) => {
                return brokers::replace(client, &cluster, &self.member, &self.waiting).await;
            }
        };
        let name = &self.member;
        check(cluster, name, &client.shell)?;
        let member =
            client.get::<EtcdMember>(name).await?.filter(|it| it.spec.cluster_ref.name == self.cluster.name);
        let member = member.with_context(|| format!("{} has no EtcdMember {name}", self.cluster.name))?;
        checks::require_controllers(client, &[controllers::CLUSTER, controllers::MEMBER]).await?;
        client.patch(&member, json!({"spec": {"decommission": true}})).await?;
        text::show(format!("etcdmember.quorate.io/{name} decommissioned"))?;
        let poll = || check_cluster(client, cluster, |now| progress(cluster, now, name));
        self.waiting.follow(&status_hint(client, &self.cluster.name), poll).await
    }
}

pub fn check(cluster: &EtcdCluster, member: &str, shell: &Shell) -> Result<()> {
    let name = cluster.name_any();
    ensure!(
        !cluster.spec.is_external(),
        "another tool runs the members of {name}. To replace one, put another host in its place in spec.externallyManagedMemberAddresses"
    );
    checks::ensure_changeable(cluster, shell)?;
    checks::ensure_quorum(cluster)?;
    checks::ensure_members(&name, &member_names(cluster), &[member])
}

pub fn progress(before: &EtcdCluster, now: &EtcdCluster, member: &str) -> Progress {
    let (old, status) = (member_names(before), now.status.clone().unwrap_or_default());
    let voters: Vec<_> = status.members.iter().filter(|it| it.voter).collect();
    let is_complete = status.disruption.is_none() && voters.len() == usize::from(now.spec.replicas);
    if !is_complete || member_names(now).contains(&member) {
        return cluster_progress(now);
    }
    // Another member may be broken, which does not concern this request.
    let new: Vec<_> = voters.iter().filter(|it| !old.contains(&it.name.as_str())).collect();
    match new.last() {
        _ if new.iter().any(|it| !it.serving) => cluster_progress(now),
        Some(new) => Progress::Done(format!("{} serves in place of {member}", new.name)),
        None => Progress::Done(format!("{member} has left, and {} needs no replacement", now.name_any())),
    }
}
