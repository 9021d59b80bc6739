//! Probes a broker through Redpanda's Admin API.

use std::time::Duration;

use anyhow::Result;
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use quorate_redpanda::{ADMIN_PORT, Access, Client};

use crate::{
    client::NamespaceClient,
    facts::redpanda::{Probe, Secrets, admin_access},
    model::redpanda::{Login, StringSource, User},
};

const DEADLINE: Duration = Duration::from_secs(10);

pub async fn fetch_secrets(login: &Login, ns: &NamespaceClient) -> Result<Secrets> {
    let mut names: Vec<_> = login.ca.iter().chain(&login.client).collect();
    if let Some(User { name, password }) = &login.user {
        names.push(&password.secret);
        if let StringSource::Secret(name) = name {
            names.push(&name.secret);
        }
    }
    let mut secrets = Secrets::new();
    for name in names {
        secrets.extend(ns.get(name).await?.map(|secret| (name.clone(), secret)));
    }
    Ok(secrets)
}

pub async fn fetch_access(login: &Login, ns: &NamespaceClient) -> Result<Access> {
    admin_access(login, &fetch_secrets(login, ns).await?)
}

/// Verifies the certificate against the name that the controllers will use.
pub async fn probe_broker(ns: &NamespaceClient, pod: &Pod, access: &Access) -> Result<Probe> {
    let subdomain = pod.spec.as_ref().and_then(|spec| spec.subdomain.as_deref()).unwrap_or_default();
    let name = format!("{}.{subdomain}.{}.svc", pod.name_any(), ns.name);
    let client = Client::new(ns.address_of(pod, ADMIN_PORT).await?, &name, access, DEADLINE)?;
    Ok(Probe {
        node: client.node_properties().await?,
        cluster_uuid: client.cluster_uuid().await?,
        members: client.brokers().await?,
        health: client.health().await?,
        properties: client.cluster_config().await?,
        config: client.config_status().await?,
    })
}
