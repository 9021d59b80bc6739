use anyhow::Context;
use k8s_openapi::jiff::Timestamp;
use kube::Client;

use crate::args::Args;

/// This process, as its flags and its Pod describe it.
#[derive(Clone)]
#[non_exhaustive]
pub struct Replica {
    pub client: Client,
    pub identity: String,
    /// Those that it serves. Empty means all.
    pub namespaces: Vec<String>,
    pub lease_namespace: String,
    pub lease_name: String,
}

impl Replica {
    pub(crate) async fn new(name: &str, args: &Args) -> anyhow::Result<Self> {
        let mut config = crate::kubeconfig::find(None, None).await.context("cannot find the API server")?;
        // A write that the client repeats by itself could land long after it was decided on.
        config.default_retry = false;
        let unique = || format!("{name}-{}-{}", std::process::id(), Timestamp::now().subsec_nanosecond());
        Ok(Self {
            identity: args.identity.clone().unwrap_or_else(unique),
            namespaces: args.namespaces(),
            lease_namespace: args.lease_namespace.clone().unwrap_or_else(|| config.default_namespace.clone()),
            lease_name: args.lease_name.clone().unwrap_or_else(|| name.into()),
            client: Client::try_from(config)?,
        })
    }
}
