//! `remote add`: gets a token for the remote cluster's least-privilege account, and stores it here.

use std::{net::IpAddr, time::Duration};

use anyhow::{Context, Result, anyhow, bail, ensure};
use http::Uri;
use itertools::Itertools;
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::api::{Patch, PatchParams, PostParams};
use kube::{Api, ResourceExt};
use kube_runtime::wait::await_condition;
use quorate_core::secrets::field;
use quorate_runtime::remote::{DEFAULT_NAMESPACE, LABEL, Remote, SUFFIX};
use serde_json::json;

use super::list::controller_pods;
use super::secret::{Connection, Route};
use crate::client::{Client, Flags, code};
use crate::{controllers::REMOTE_SELECTOR, names, text};

const TOKEN_DEADLINE: Duration = Duration::from_secs(30);
const ACCOUNT_ANNOTATION: &str = "kubernetes.io/service-account.name";

#[derive(clap::Args)]
pub struct Args {
    /// The cluster's name in metrics and logs, and the name of its Secret
    #[arg(value_parser = names::name)]
    name: String,

    /// The kubeconfig context of the remote cluster [default: NAME, or the current one of --remote-kubeconfig]
    #[arg(long, value_name = "CONTEXT")]
    remote_context: Option<String>,

    /// The kubeconfig that has that context [default: the usual one]
    #[arg(long, value_name = "FILE")]
    remote_kubeconfig: Option<String>,

    /// Where the chart is installed in the remote cluster
    #[arg(long, value_name = "NAMESPACE", default_value = DEFAULT_NAMESPACE, value_parser = names::name)]
    remote_namespace: String,

    #[command(flatten)]
    route: Route,

    /// Print the Secret instead of storing it. The token is still created in the remote cluster
    #[arg(long)]
    print: bool,
}

impl Args {
    pub async fn run(self, client: &Client, flags: &Flags) -> Result<()> {
        let Self { name, remote_context, remote_kubeconfig, remote_namespace, .. } = &self;
        let context = remote_context.clone().or_else(|| remote_kubeconfig.is_none().then(|| name.clone()));
        let mut flags = flags.in_context(remote_kubeconfig.clone(), context);
        let config = flags.config().await.context("cannot find the remote cluster; give --remote-context")?;
        let remote = Client::connect(flags).await?;
        let existing = if self.print { None } else { existing(client, name).await? };
        let route = self
            .route
            .clone()
            .complete(existing.as_ref(), config.cluster_url.to_string().trim_end_matches('/'))?;
        if let Some(server) = route.server.as_ref().filter(|server| is_loopback(server)) {
            bail!("no Pod can reach an API server at {server}; give --remote-server");
        }
        if config.proxy_url.is_some() && route.proxy_url.is_none() {
            text::note(
                "You reach this cluster through a proxy. If the controllers need one too, give --proxy-url",
            );
        }

        let account = find_account(&remote, remote_namespace).await?;
        let token = token_of(&remote, remote_namespace, &account).await?;
        let pem = |der| pem::encode(&pem::Pem::new("CERTIFICATE", der));
        let own_authorities = config.root_cert.map(|all| all.into_iter().map(pem).join("").into_bytes());
        let connection = Connection {
            route,
            tls_server_name: config.tls_server_name,
            authorities: own_authorities
                .unwrap_or_else(|| field(&token, "ca.crt").unwrap_or_default().into()),
            token: String::from_utf8_lossy(field(&token, "token").unwrap_or_default()).into(),
            namespace: remote_namespace.clone(),
            release: account.strip_suffix(SUFFIX).unwrap_or(&account).into(),
        };
        let secret = connection.secret(&client.controller_namespace, name)?;
        Remote::read(&secret).context("the controllers would refuse this Secret")?;
        if self.print {
            return Ok(text::show(serde_saphyr::to_string(&secret)?.trim_end())?);
        }
        store(client, &secret).await?;
        let namespace = &client.controller_namespace;
        let flag = if namespace == DEFAULT_NAMESPACE {
            String::new()
        } else {
            format!(" --controller-namespace={namespace}")
        };
        let list = client.shell.kubectl(namespace, &format!("quorate remote list{flag}"));
        Ok(text::show(format!(
            "Stored the Secret {namespace}/{name}. To see it being served, run:\n  {list}"
        ))?)
    }
}

fn is_loopback(server: &str) -> bool {
    let server = server.parse::<Uri>().unwrap_or_default();
    let host = server.host().unwrap_or_default().trim_matches(['[', ']']);
    host == "localhost" || host.parse::<IpAddr>().is_ok_and(|ip| ip.is_loopback() || ip.is_unspecified())
}

/// The account has the same name as the ConfigMap.
async fn find_account(remote: &Client, namespace: &str) -> Result<String> {
    let found = remote.list::<ConfigMap>(Some(namespace), REMOTE_SELECTOR).await;
    match &found.context("cannot read the remote cluster")?[..] {
        [only] => Ok(only.name_any()),
        [] => bail!(
            "the remote cluster has no install for a management cluster in the namespace {namespace}. Install the \
             chart there with managedRemotely.enabled=true, or give --remote-namespace"
        ),
        _ => bail!("the remote cluster has several installs in the namespace {namespace}; give each its own"),
    }
}

/// A Secret with a token that does not expire. Deleting it, or the account, revokes the token.
async fn token_of(remote: &Client, namespace: &str, account: &str) -> Result<Secret> {
    let (api, name) = (Api::<Secret>::namespaced(remote.kube.clone(), namespace), format!("{account}-token"));
    let wanted = serde_json::from_value(json!({
        "metadata": {"name": name, "annotations": {ACCOUNT_ANNOTATION: account}},
        "type": "kubernetes.io/service-account-token",
    }))?;
    match remote.call(api.create(&PostParams::default(), &wanted)).await {
        Err(error) if code(&error) != Some(409) => {
            return Err(error.context("cannot create a token in the remote cluster"));
        }
        _ => {}
    }
    let has_token = |secret: Option<&Secret>| secret.is_some_and(|it| field(it, "token").is_some());
    let filled = tokio::time::timeout(TOKEN_DEADLINE, await_condition(api, &name, has_token)).await;
    let missing = || anyhow!("the remote cluster put no token in the Secret {namespace}/{name}");
    let secret = filled.map_err(|_| missing())??.ok_or_else(missing)?;
    let is_ours = secret.annotations().get(ACCOUNT_ANNOTATION).is_some_and(|owner| owner == account);
    ensure!(is_ours, "the remote cluster's Secret {namespace}/{name} is not a token of {account}");
    Ok(secret)
}

/// The Secret that would be replaced. It fails unless a controller would read the new one.
async fn existing(client: &Client, name: &str) -> Result<Option<Secret>> {
    controller_pods(client).await?;
    let namespace = &client.controller_namespace;
    let existing = client.get_in::<Secret>(namespace, name).await?;
    ensure!(
        existing.as_ref().is_none_or(|it| it.labels().contains_key(LABEL)),
        "the Secret {namespace}/{name} exists, and is not a remote cluster's; choose another name"
    );
    Ok(existing)
}

async fn store(client: &Client, secret: &Secret) -> Result<()> {
    let (namespace, name) = (&client.controller_namespace, &secret.name_any());
    let (api, params) = (
        Api::<Secret>::namespaced(client.kube.clone(), namespace),
        PatchParams::apply("kubectl-quorate").force(),
    );
    let stored = client.call(api.patch(name, &params, &Patch::Apply(secret))).await;
    stored.map(drop).with_context(|| format!("cannot store the Secret {namespace}/{name}"))
}
