//! Observes a migrated Redpanda cluster before it is rolled back.

use anyhow::{Context, Result};
use k8s_openapi::api::{apps::v1::StatefulSet, core::v1::Pod};
use quorate_core::broker::names;

use super::probe::{fetch_access, probe_broker};
use crate::{
    client::NamespaceClient,
    facts::{
        redpanda::{Current, is_input},
        saved_owners,
    },
    model::{Journal, Ref, redpanda::Baseline},
};

pub async fn observe(ns: &NamespaceClient, journal: &Journal) -> Result<Current> {
    let (plan, name) = (&journal.plan, journal.subject.name());
    let (mut pods, mut missing) = (Vec::new(), Vec::new());
    for pod in &plan.pods {
        pods.extend(ns.get::<Pod>(&pod.name).await?);
    }
    let inputs = plan.originals.iter().map(Ref::of).filter(is_input);
    for input in inputs.chain(plan.originals.iter().flat_map(saved_owners).map(|owner| Ref::of_owner(&owner)))
    {
        if !missing.contains(&input) && ns.find(&input).await?.is_none() {
            missing.push(input);
        }
    }
    let members = async {
        let access = fetch_access(&plan.baseline::<Baseline>()?.old_login, ns).await?;
        let probe = probe_broker(ns, pods.first().context("there is no Pod")?, &access).await?;
        anyhow::Ok(probe.members.iter().map(|member| member.node_id).collect())
    };
    Ok(Current {
        members: members.await.map_err(|error| format!("{error:#}")),
        has_statefulset: ns.get::<StatefulSet>(name).await?.is_some(),
        cluster: ns.get(name).await?,
        brokers: ns.list(&names::selector_string(name)).await?,
        pods,
        missing,
    })
}
