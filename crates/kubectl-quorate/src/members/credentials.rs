//! Reads root's certificate and password from the cluster's Secrets.

use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail};
use futures::TryFutureExt;
use k8s_openapi::api::core::v1::Secret;
use kube::ResourceExt;
use quorate_core::{EtcdCluster, names};
use quorate_tls::{Bundle, Identity, rustls::ClientConfig};

use crate::client::Client;

async fn fields<const N: usize>(client: &Client, name: &str, keys: [&str; N]) -> Result<[Vec<u8>; N]> {
    let secret = client.get::<Secret>(name).await?;
    let missing = || format!("there is no Secret {name}; see the cluster's Secured condition");
    let mut data = secret.with_context(missing)?.data.unwrap_or_default();
    if let Some(key) = keys.iter().find(|key| !data.contains_key(**key)) {
        bail!("the Secret {name} has no {key}");
    }
    Ok(keys.map(|key| data.remove(key).unwrap_or_default().0))
}

/// Reads Quorate's validated copies of the certificates, which exist whoever issued them.
pub async fn tls(client: &Client, cluster: &str, is_mutual: bool) -> Result<Arc<ClientConfig>> {
    let [server, operator] = ["server", "operator"].map(|what| names::checked_secret(cluster, what));
    let [ca] = fields(client, &server, ["ca.crt"]).await?;
    let trusted = Bundle::parse(&ca).with_context(|| format!("cannot use the Secret {server}"))?;
    let mut identity = None;
    if is_mutual {
        let [chain, key] = fields(client, &operator, ["tls.crt", "tls.key"]).await?;
        identity =
            Some(Identity::parse(&chain, &key).with_context(|| format!("cannot use the Secret {operator}"))?);
    }
    let mut config = quorate_tls::client_config(&trusted, identity.as_ref())?;
    config.alpn_protocols = vec![b"h2".into()];
    Ok(Arc::new(config))
}

/// The password that etcd has now. During a change, the user's Secret already has the next one.
pub async fn password(client: &Client, cluster: &EtcdCluster) -> Result<String> {
    let name = cluster.name_any();
    let wanted = cluster.spec.root_secret(&name);
    let known = names::checked_secret(&name, "root");
    let read = fields(client, &known, ["password"]).or_else(|_| fields(client, &wanted, ["password"]));
    let [password] = read.await.context("authentication is on, and root's password is needed")?;
    String::from_utf8(password).map_err(|_| anyhow!("root's password is not text"))
}
