//! The API server and namespace that kubectl would use.

use std::{env, fmt::Debug, path::PathBuf, time::Duration};

use anyhow::{Context, Result, anyhow};
use k8s_openapi::NamespaceResourceScope;
use kube::{
    Api, Client, Config, Resource,
    config::{KubeConfigOptions, Kubeconfig},
};
use serde::de::DeserializeOwned;

const DEADLINE: Duration = Duration::from_secs(30);

#[derive(clap::Args)]
#[group(skip)]
#[command(next_help_heading = "As in kubectl")]
pub struct Args {
    /// The namespace [default: the context's]
    #[arg(short, long, global = true, value_parser = name)]
    namespace: Option<String>,

    /// The kubeconfig's context
    #[arg(long, global = true)]
    context: Option<String>,

    /// The kubeconfig [default: those in KUBECONFIG, ~/.kube/config, or the Pod's account]
    #[arg(long, global = true, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
}

/// The name of a namespace or a cluster. Both go into URLs and paths.
pub fn name(text: &str) -> Result<String, &'static str> {
    let is_valid = !text.is_empty() && text.bytes().all(|c| matches!(c, b'a'..=b'z' | b'0'..=b'9' | b'-'));
    is_valid.then(|| text.into()).ok_or("a name has only lower-case letters, digits and hyphens")
}

impl Args {
    pub async fn connect(self) -> Result<Site> {
        let config = self.config().await?;
        let namespace = self.namespace.unwrap_or_else(|| config.default_namespace.clone());
        name(&namespace).map_err(|why| anyhow!("cannot use the namespace {namespace:?}: {why}"))?;
        let server = config.cluster_url.to_string();
        let client = config.try_into().with_context(|| format!("cannot set up a connection to {server}"))?;
        Ok(Site { client, server, namespace })
    }

    async fn config(&self) -> Result<Config> {
        let files = self.files();
        if files.is_empty() {
            return Config::incluster().ok().filter(|_| self.context.is_none()).context(
                "there is no kubeconfig; name one with --kubeconfig or KUBECONFIG, or put it at ~/.kube/config",
            );
        }
        let mut merged = Kubeconfig::default();
        for file in files {
            let next = Kubeconfig::read_from(&file).and_then(|next| merged.merge(next));
            merged =
                next.map_err(|error| anyhow!("cannot read the kubeconfig {}: {error}", file.display()))?;
        }
        let options = KubeConfigOptions { context: self.context.clone(), ..KubeConfigOptions::default() };
        let config = Config::from_custom_kubeconfig(merged, &options).await;
        config.map_err(|error| anyhow!("cannot use the kubeconfig: {error}"))
    }

    /// Only a file that the flag names has to exist.
    fn files(&self) -> Vec<PathBuf> {
        let files = match (&self.kubeconfig, env::var_os("KUBECONFIG").filter(|list| !list.is_empty())) {
            (Some(file), _) => return vec![file.clone()],
            (None, Some(list)) => env::split_paths(&list).collect(),
            (None, None) => Vec::from_iter(env::home_dir().map(|home| home.join(".kube/config"))),
        };
        files.into_iter().filter(|file| file.exists()).collect()
    }
}

pub struct Site {
    client: Client,
    server: String,
    pub namespace: String,
}

impl Site {
    pub async fn get<K>(&self, name: &str) -> Result<Option<K>>
    where
        K: Resource<DynamicType = (), Scope = NamespaceResourceScope> + Clone + Debug + DeserializeOwned,
    {
        let api = Api::<K>::namespaced(self.client.clone(), &self.namespace);
        let cause = match tokio::time::timeout(DEADLINE, api.get(name)).await {
            Ok(Ok(object)) => return Ok(Some(object)),
            Ok(Err(kube::Error::Api(status))) if status.code == 404 => return Ok(None),
            Ok(Err(kube::Error::Api(status))) => anyhow!(status.message),
            Ok(Err(error)) => anyhow!("{}: {}", self.server, anyhow!(error).root_cause()),
            Err(_) => anyhow!("{} did not answer in {} s", self.server, DEADLINE.as_secs()),
        };
        Err(cause.context(format!("cannot read the {} {name}", K::kind(&()))))
    }
}
