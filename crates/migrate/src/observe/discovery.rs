//! Finds the clusters that a command applies to, and their journals.

use std::collections::BTreeSet;

use anyhow::{Context, Result};
use k8s_openapi::{api::apps::v1::StatefulSet, api::core::v1::Secret};
use kube::{Client, ResourceExt, api::ListParams};

use super::source::list_cozystack;
use crate::client::{NamespaceClient, request, scoped_api};
use crate::facts::{cozystack_cluster, store_of};
use crate::model::{JOURNAL_TYPE, Journal, Phase, Store, Subject, Verb};

/// The clusters that a command applies to, with their namespaces. A journal outlives its source.
pub async fn discover(
    client: &Client,
    namespace: Option<&String>,
    verb: Verb,
) -> Result<Vec<(String, Subject)>> {
    let mut found = BTreeSet::new();
    for secret in journals(client, namespace).await? {
        // List an unreadable journal too, so that its error is shown.
        let name = secret.name_any().trim_start_matches("quorate-migration-").to_owned();
        let subject = Journal::decode(&secret).map_or(Some(Subject::StatefulSet(name)), |journal| {
            (verb == Verb::Status || journal.phase != Phase::RolledBack).then_some(journal.subject)
        });
        found.extend(subject.map(|subject| (secret.namespace().unwrap_or_default(), subject)));
    }
    if matches!(verb, Verb::Plan | Verb::Apply) {
        let sets = request(scoped_api::<StatefulSet>(client, namespace).list(&ListParams::default())).await;
        for set in sets.context("cannot list StatefulSets")?.iter().filter(|set| store_of(set).is_some()) {
            found.insert((set.namespace().unwrap_or_default(), Subject::StatefulSet(set.name_any())));
        }
        for cluster in list_cozystack(client, namespace, "EtcdCluster").await? {
            found.insert((cluster.namespace().unwrap_or_default(), Subject::EtcdCluster(cluster.name_any())));
        }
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

pub async fn journal(ns: &NamespaceClient, subject: &Subject) -> Result<Option<Journal>> {
    ns.get(&Journal::name(subject)).await?.as_ref().map(Journal::decode).transpose()
}

/// The Secrets that hold journals, in one namespace or in all of them.
pub async fn journals(client: &Client, namespace: Option<&String>) -> Result<Vec<Secret>> {
    let params = ListParams::default().fields(&format!("type={JOURNAL_TYPE}"));
    let secrets = request(scoped_api(client, namespace).list(&params)).await;
    Ok(secrets.context("cannot list the journals")?.items)
}
