//! Writes journals.

use anyhow::{Context, Result, bail};
use k8s_openapi::api::core::v1::Secret;
use kube::{ResourceExt, api::PostParams};

use crate::{
    client::{NamespaceClient, is_conflict, request},
    model::Journal,
};

/// Fails if another run has written the journal since this one read it.
pub async fn save(ns: &NamespaceClient, journal: &mut Journal) -> Result<()> {
    let (api, params, secret) = (ns.api::<Secret>(), PostParams::default(), journal.encode()?);
    let stored = match journal.resource_version {
        Some(_) => request(api.replace(&secret.name_any(), &params, &secret)).await,
        None => request(api.create(&params, &secret)).await,
    };
    if stored.as_ref().is_err_and(is_conflict) {
        bail!("another run of quorate-migrate is working on {}", journal.subject);
    }
    journal.resource_version = stored.context("cannot write the journal")?.resource_version();
    Ok(())
}
