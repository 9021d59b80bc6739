//! Finds the clusters that a command applies to.

use std::collections::BTreeSet;

use anyhow::{Context, Result};
use k8s_openapi::api::apps::v1::StatefulSet;
use kube::{Client, ResourceExt, api::ListParams};

use super::{cozystack, journal};
use crate::{
    client::{NamespaceClient, request, scoped_api},
    facts::{cozystack_cluster, store_of},
    model::{Journal, Phase, Store, Subject, Verb},
};

/// The clusters that a command applies to, with their namespaces. A journal outlives its source.
pub async fn discover(
    client: &Client,
    namespace: Option<&String>,
    verb: Verb,
) -> Result<Vec<(String, Subject)>> {
    let mut found = BTreeSet::new();
    for secret in journal::list(client, namespace).await? {
        // List an unreadable journal too, so that its error is shown.
        let name = secret.name_any().trim_start_matches("quorate-migration-").to_owned();
        let subject = Journal::decode(&secret).map_or(Some(Subject::StatefulSet(name)), |journal| {
            (verb == Verb::Status || journal.phase != Phase::RolledBack).then_some(journal.subject)
        });
        found.extend(subject.map(|subject| (secret.namespace().unwrap_or_default(), subject)));
    }
    if matches!(verb, Verb::Plan | Verb::Apply) {
        let sets = request(scoped_api::<StatefulSet>(client, namespace).list(&ListParams::default())).await;
        let sets =
            sets.context("cannot list StatefulSets")?.into_iter().filter(|set| store_of(set).is_some());
        found.extend(
            sets.map(|set| (set.namespace().unwrap_or_default(), Subject::StatefulSet(set.name_any()))),
        );
        let clusters = cozystack::list(client, namespace, "EtcdCluster").await?;
        found.extend(
            clusters
                .iter()
                .map(|it| (it.namespace().unwrap_or_default(), Subject::EtcdCluster(it.name_any()))),
        );
    }
    Ok(found.into_iter().collect())
}

pub async fn identify(ns: &NamespaceClient, subject: &Subject) -> Result<(Subject, Store)> {
    let name = subject.name();
    if matches!(subject, Subject::EtcdCluster(_)) && ns.find(&cozystack_cluster(name)).await?.is_some() {
        return Ok((subject.clone(), Store::Etcd));
    }
    // The other operators name their StatefulSet after their resource.
    let set = ns.get(name).await?;
    let set = set.with_context(|| format!("there is no {subject} in the namespace {}", ns.name))?;
    let store =
        store_of(&set).with_context(|| format!("StatefulSet {name} runs neither etcd nor Redpanda"))?;
    Ok((Subject::StatefulSet(name.into()), store))
}
