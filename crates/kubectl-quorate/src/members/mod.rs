//! Reaches a cluster's members as root, for `etcdctl` and `rewind`.

pub mod access;
pub mod credentials;
pub mod dial;

use std::sync::Arc;

use access::Access;
use anyhow::{Context, Result, anyhow};
use http::uri::Scheme;
use kube::ResourceExt;
use quorate_core::EtcdCluster;
use quorate_etcd::{Password, targets::Target};
use quorate_tls::rustls::ClientConfig;

use crate::client::Client;

/// The members in `wanted`, or all, and the TLS settings for them.
pub async fn find(
    client: &Client,
    cluster: &EtcdCluster,
    wanted: &[String],
) -> Result<(Access, Option<Arc<ClientConfig>>)> {
    let name = &cluster.name_any();
    let pods = if cluster.spec.is_external() { Vec::new() } else { client.list_of_cluster(name).await? };
    let access = Access::new(cluster, &pods, wanted)?;
    let tls =
        if access.has_tls { Some(credentials::tls(client, name, access.is_mutual).await?) } else { None };
    Ok((access, tls))
}

/// A connection to the first member that is part of a quorum.
pub async fn connect(client: &Client, cluster: &EtcdCluster) -> Result<quorate_etcd::Client> {
    let (access, tls) = find(client, cluster, &[]).await?;
    let password = if access.signs_in { Some(credentials::password(client, cluster).await?) } else { None };
    let password = password.as_deref().map(Password::new);
    let mut failure = None;
    for target in &access.targets {
        match sign_in(client, target, tls.as_ref(), password.as_ref()).await {
            Ok(etcd) => return Ok(etcd),
            Err(error) => _ = failure.get_or_insert(error),
        }
    }
    Err(failure.unwrap_or_else(|| anyhow!("no member of {} can be reached", cluster.name_any())))
}

async fn sign_in(
    client: &Client,
    target: &Target,
    tls: Option<&Arc<ClientConfig>>,
    password: Option<&Password>,
) -> Result<quorate_etcd::Client> {
    let (stream, scheme) = dial::dial(client, target, tls).await?;
    let mut etcd = quorate_etcd::Client::over(stream, scheme == Scheme::HTTPS, client.timeout);
    if let Some(password) = password {
        let token = etcd.sign_in(password).await;
        etcd =
            etcd.with(Some(token.with_context(|| format!("cannot sign in to {} as root", target.member))?));
    }
    etcd.head().await.with_context(|| format!("{} does not serve", target.member))?;
    Ok(etcd)
}
