//! The last step of a migration or a rollback: checks the IDs, the health and the Pods.

use std::collections::BTreeMap;

use anyhow::{Context, Result, anyhow, bail, ensure};

use super::objects::find_same;
use crate::model::{Journal, Phase, Plan, Store, etcd, redpanda};
use crate::{client::NamespaceClient, facts::etcd::membership_change, observe, plan};

/// Pods were replaced while the command ran. That cannot be undone, so it fails one run and the next accepts it.
#[derive(Debug, thiserror::Error)]
#[error("these Pods were replaced meanwhile: {}", .0.join(", "))]
pub struct PodsReplaced(pub Vec<String>);

pub async fn cluster(ns: &NamespaceClient, journal: &Journal) -> Result<()> {
    match journal.store {
        Store::Etcd => etcd_members(ns, journal).await,
        Store::Redpanda => redpanda_brokers(ns, journal).await,
    }
}

pub async fn pods(ns: &NamespaceClient, journal: &Journal) -> Result<String> {
    let mut replaced = PodsReplaced(Vec::new());
    for pod in &journal.plan.pods {
        if find_same(ns, pod).await?.is_none() {
            replaced.0.push(pod.name.clone());
        }
    }
    if replaced.0.is_empty() {
        return Ok(format!("{} Pods have unchanged UIDs", journal.plan.pods.len()));
    }
    if replaced.0 != journal.replaced_pods {
        let advice =
            "the cluster is healthy and its IDs are unchanged. Run this again to accept the new Pods";
        return Err(anyhow::Error::msg(advice).context(replaced));
    }
    Ok(replaced.to_string())
}

async fn etcd_members(ns: &NamespaceClient, journal: &Journal) -> Result<()> {
    let baseline: etcd::Baseline = journal.plan.baseline()?;
    let probes = observe::etcd::probe_members(ns, &baseline).await?;
    for ((pod, id), probe) in baseline.members.iter().zip(probes) {
        let probe = probe?;
        if let Some(difference) = membership_change(&baseline, &probe) {
            bail!(difference);
        }
        let found = probe.status.member;
        ensure!(found == *id, "Pod {pod} ran member {id}, but now runs {found}");
        ensure!(probe.status.alarms.is_empty(), "Pod {pod} reports the alarms {:?}", probe.status.alarms);
        ensure!(probe.has_auth || !baseline.has_auth, "authentication has been turned off");
    }
    Ok(())
}

async fn redpanda_brokers(ns: &NamespaceClient, journal: &Journal) -> Result<()> {
    let baseline: redpanda::Baseline = journal.plan.baseline()?;
    let login = if journal.phase == Phase::RollingBack { &baseline.old_login } else { &baseline.new_login };
    let access = observe::redpanda::fetch_access(login, ns).await?;
    let mut probes = BTreeMap::new();
    for (name, id) in &baseline.nodes {
        let pod = ns.pod(name).await?;
        let probe = observe::redpanda::probe_broker(ns, &pod, &access).await;
        let probe = probe.with_context(|| format!("cannot probe {name}"))?;
        ensure!(probe.cluster_uuid == baseline.cluster_uuid, "{name} is in another cluster now");
        ensure!(probe.id() == Some(*id), "{name} is no longer node {id}");
        probes.insert(name.clone(), probe);
    }
    let mut findings = Plan::default();
    plan::redpanda::check_health(&probes, &mut findings);
    findings.refusals.pop().map_or(Ok(()), |refusal| Err(anyhow!(refusal.problem)))
}
