//! Reads journals.

use anyhow::{Context, Result};
use k8s_openapi::api::core::v1::Secret;
use kube::Client;

use crate::{
    client::{NamespaceClient, request, scoped_api},
    model::{Journal, Subject},
};

pub async fn load(ns: &NamespaceClient, subject: &Subject) -> Result<Option<Journal>> {
    ns.get(&Journal::name(subject)).await?.as_ref().map(Journal::decode).transpose()
}

/// The Secrets that hold journals, in one namespace or in all of them.
pub async fn list(client: &Client, namespace: Option<&String>) -> Result<Vec<Secret>> {
    let secrets = request(scoped_api(client, namespace).list(&Journal::selector())).await;
    Ok(secrets.context("cannot list the journals")?.items)
}
