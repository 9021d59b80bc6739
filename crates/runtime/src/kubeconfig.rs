//! Loads a kubeconfig for every Quorate program, and chooses the proxy as kubectl does.

use std::net::IpAddr;
use std::path::Path;

use kube::Config;
use kube::config::{KubeConfigOptions, Kubeconfig, KubeconfigError};

/// Reads this file, or else the usual ones. With no file and no context, it falls back to the Pod's account.
pub async fn find(file: Option<&Path>, context: Option<String>) -> anyhow::Result<Config> {
    let options = KubeConfigOptions { context, ..KubeConfigOptions::default() };
    let read = async { load(file.map_or_else(Kubeconfig::read, Kubeconfig::read_from)?, &options).await };
    if file.is_some() || options.context.is_some() {
        return Ok(read.await?);
    }
    // kube tries the Pod's account next, and its error names both failures.
    let Ok(mut config) = read.await else { return Ok(Config::infer().await?) };
    config.apply_debug_overrides();
    Ok(config)
}

/// The cluster's `proxy-url` is always used. The environment's proxy is never used for a loopback server.
///
/// kube by itself lets `NO_PROXY` cancel a `proxy-url`, and sends loopback requests to `HTTPS_PROXY`.
pub async fn load(kubeconfig: Kubeconfig, options: &KubeConfigOptions) -> Result<Config, KubeconfigError> {
    let proxy = proxy_url(&kubeconfig, options).map(str::parse).transpose();
    let mut config = Config::from_custom_kubeconfig(kubeconfig, options).await?;
    let proxy = proxy.map_err(KubeconfigError::ParseProxyUrl)?;
    if proxy.is_some() || config.cluster_url.host().is_some_and(is_loopback) {
        config.proxy_url = proxy;
    }
    Ok(config)
}

/// The `proxy-url` of the cluster that `options` select.
fn proxy_url<'a>(kubeconfig: &'a Kubeconfig, options: &KubeConfigOptions) -> Option<&'a str> {
    let context = options.context.as_ref().or(kubeconfig.current_context.as_ref())?;
    let context = kubeconfig.contexts.iter().find(|it| it.name == *context)?.context.as_ref()?;
    let name = options.cluster.as_ref().unwrap_or(&context.cluster);
    let cluster = kubeconfig.clusters.iter().find(|it| it.name == *name)?.cluster.as_ref()?;
    cluster.proxy_url.as_deref().filter(|url| !url.is_empty())
}

fn is_loopback(host: &str) -> bool {
    let address = host.trim_matches(['[', ']']).parse::<IpAddr>();
    host.eq_ignore_ascii_case("localhost") || address.is_ok_and(|it| it.to_canonical().is_loopback())
}
