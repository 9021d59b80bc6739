//! Loads a kubeconfig for every Quorate program, and chooses the proxy as kubectl does.

use std::env;
use std::path::Path;

use kube::Config;
use kube::config::{KubeConfigOptions, Kubeconfig, KubeconfigError};
use temp_env::async_with_vars;

use crate::no_proxy;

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

/// The cluster's `proxy-url` is always used. Otherwise `HTTPS_PROXY` and `NO_PROXY` decide.
///
/// Call this before starting any thread, because it changes the environment for a moment.
pub async fn load(kubeconfig: Kubeconfig, options: &KubeConfigOptions) -> Result<Config, KubeconfigError> {
    let own_proxy = proxy_url(&kubeconfig, options).map(String::from);
    // kube has no other way to leave the choice of a proxy to its caller.
    let without_proxy = [("NO_PROXY", Some("*"))];
    let mut config =
        async_with_vars(without_proxy, Config::from_custom_kubeconfig(kubeconfig, options)).await?;
    set_proxy(&mut config, own_proxy)?;
    Ok(config)
}

pub(crate) fn set_proxy(config: &mut Config, own_proxy: Option<String>) -> Result<(), KubeconfigError> {
    let is_exempt = no_proxy::is_exempt(&config.cluster_url, &variable("NO_PROXY").unwrap_or_default());
    let proxy = own_proxy.or_else(|| variable("HTTPS_PROXY").filter(|_| !is_exempt));
    let with_scheme = |url: String| if url.contains("://") { url } else { format!("http://{url}") };
    config.proxy_url =
        proxy.map(|url| with_scheme(url).parse()).transpose().map_err(KubeconfigError::ParseProxyUrl)?;
    Ok(())
}

fn variable(name: &str) -> Option<String> {
    [name, &name.to_lowercase()].into_iter().find_map(|name| env::var(name).ok().filter(|it| !it.is_empty()))
}

/// The `proxy-url` of the cluster that `options` select.
fn proxy_url<'a>(kubeconfig: &'a Kubeconfig, options: &KubeConfigOptions) -> Option<&'a str> {
    let context = options.context.as_ref().or(kubeconfig.current_context.as_ref())?;
    let context = kubeconfig.contexts.iter().find(|it| it.name == *context)?.context.as_ref()?;
    let name = options.cluster.as_ref().unwrap_or(&context.cluster);
    let cluster = kubeconfig.clusters.iter().find(|it| it.name == *name)?.cluster.as_ref()?;
    cluster.proxy_url.as_deref().filter(|url| !url.is_empty())
}
