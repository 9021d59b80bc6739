//! What must be true before a request is stored.

use anyhow::{Result, bail, ensure};
use kube::ResourceExt;
use quorate_core::metadata::{is_paused, is_terminating};
use quorate_core::{ConditionType, names};
use quorate_lifecycle::QuorumCluster;

use crate::client::Client;
use crate::conditions::{availability, condition, summary};
use crate::controllers::{self, Liveness};
use crate::text::{Shell, note};

/// A request that is stored while its controller is down would run later, when nobody is watching.
pub async fn require_controllers(client: &Client, components: &[&str]) -> Result<()> {
    let namespaces = [client.namespace.as_str()].into();
    let controllers = controllers::read(client, &components.iter().copied().collect(), &namespaces).await;
    for component in components {
        match controllers.liveness(component, &client.namespace, &client.shell) {
            Liveness::Up => {}
            Liveness::Down(why, next) => bail!("{why}. Nothing was changed. See why:\n  {next}"),
            Liveness::CannotTell(why) if components.first() == Some(component) => {
                note(format!("warning: {why}"))
            }
            Liveness::CannotTell(_) => {}
            Liveness::Missing => {
                note(format!("warning: no {} is installed for this namespace", component.replace('-', " ")))
            }
        }
    }
    Ok(())
}

/// The cluster has formed, and is meant to have running members.
pub fn ensure_running(cluster: &impl QuorumCluster, shell: &Shell) -> Result<()> {
    let (name, namespace) = (cluster.name_any(), cluster.namespace().unwrap_or_default());
    ensure!(!is_terminating(cluster.meta()), "{name} is being deleted");
    let wake = shell.kubectl(&namespace, &format!("scale etcdcluster {name} --replicas=3"));
    ensure!(cluster.wanted_members() > 0, "{name} is dormant, so no member runs. To wake it:\n  {wake}");
    let state = condition(cluster, ConditionType::Ready).map_or("It has no status".into(), summary);
    ensure!(cluster.common_status().is_formed, "{name} has not formed yet. {state}");
    Ok(())
}

pub fn ensure_changeable<K: QuorumCluster>(cluster: &K, shell: &Shell) -> Result<()> {
    ensure_running(cluster, shell)?;
    let (name, namespace) = (cluster.name_any(), cluster.namespace().unwrap_or_default());
    let resume = shell
        .kubectl(&namespace, &format!("annotate {} {name} {}-", K::kind(&()).to_lowercase(), names::PAUSED));
    let is_paused = is_paused(cluster.meta());
    ensure!(!is_paused, "{name} is paused, so its controllers change nothing. To resume it:\n  {resume}");
    Ok(())
}

/// Membership changes need a quorum. Without one, the request would wait and run later.
pub fn ensure_quorum(cluster: &impl QuorumCluster) -> Result<()> {
    let (serves, state) = (cluster.common_status().ready_members > 0, availability(cluster));
    ensure!(serves, "no member of {} serves, so nothing was changed. {state}", cluster.name_any());
    Ok(())
}

/// The members that status lists.
pub fn member_names(cluster: &impl QuorumCluster) -> Vec<&str> {
    cluster.members().into_iter().map(|member| member.name).collect()
}

pub fn ensure_members(cluster: &str, members: &[&str], wanted: &[impl AsRef<str>]) -> Result<()> {
    match wanted.iter().map(AsRef::as_ref).find(|name| !members.contains(name)) {
        Some(name) => bail!("{name} is not a member of {cluster}, whose members are {}", members.join(", ")),
        None => Ok(()),
    }
}
