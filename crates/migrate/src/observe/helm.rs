//! Reads the Secrets in which Helm records a release.

use anyhow::Result;
use k8s_openapi::api::core::v1::Secret;
use kube::{Resource, core::PartialObjectMeta};
use quorate_core::metadata::label;

use crate::{client::NamespaceClient, model::Ref};

pub async fn records(ns: &NamespaceClient, release: &str, owner: &str) -> Result<Vec<Ref>> {
    let mut records = ns.list::<PartialObjectMeta<Secret>>(&format!("owner={owner}")).await?;
    records.retain(|record| label(record.meta(), "name") == Some(release));
    Ok(records.iter().map(Ref::to).collect())
}
