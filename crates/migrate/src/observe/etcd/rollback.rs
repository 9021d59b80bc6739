//! Observes a migrated etcd cluster before it is rolled back.

use anyhow::{Context, Result};
use k8s_openapi::api::{
    core::v1::{Secret, Service},
    policy::v1::PodDisruptionBudget,
};
use quorate_core::{EtcdMember, names};

use super::probe::probe_members;
use crate::{
    client::NamespaceClient,
    facts::etcd::{Current, Membership, membership_change, old_owners},
    model::{Journal, Ref, metadata_of},
};

pub async fn observe(ns: &NamespaceClient, journal: &Journal) -> Result<Current> {
    let (name, mut objects) = (journal.subject.name(), Vec::new());
    let selector = &names::selector_string(name);
    for original in &journal.plan.originals {
        for object in
            old_owners(&metadata_of(original), &journal.plan.saved()).into_iter().chain([Ref::of(original)])
        {
            objects.extend(ns.find(&object).await?);
        }
    }
    let (members, budgets, services, secrets) = tokio::try_join!(
        ns.list_refs::<EtcdMember>(selector),
        ns.list_refs::<PodDisruptionBudget>(selector),
        ns.list_refs::<Service>(selector),
        ns.list_refs::<Secret>(selector),
    )?;
    let membership =
        membership(ns, journal).await.unwrap_or_else(|error| Membership::Unknown(format!("{error:#}")));
    Ok(Current {
        cluster: ns.get(name).await?,
        objects,
        labelled: [members, budgets, services, secrets].concat(),
        membership,
    })
}

/// One member that serves reads is enough to tell whether membership has changed.
async fn membership(ns: &NamespaceClient, journal: &Journal) -> Result<Membership> {
    let baseline = journal.plan.baseline()?;
    let probes = probe_members(ns, &baseline).await?;
    let probe = probes.into_iter().reduce(Result::or).context("there are no members")??;
    Ok(membership_change(&baseline, &probe).map_or(Membership::Unchanged, Membership::Changed))
}
