//! `etcdctl`: runs the local etcdctl with a private socket for each member. The plugin does the TLS, so no
//! key is written to disk. The password goes in etcdctl's environment.

pub mod plan;
mod relay;

use std::os::unix::{fs::PermissionsExt, process::ExitStatusExt};
use std::process::{ExitCode, ExitStatus};
use std::{env, ffi::OsString, io::ErrorKind, sync::Arc};

use anyhow::{Context, Result, anyhow, bail};
use futures::future::{TryFutureExt, join_all, pending};
use k8s_openapi::api::core::v1::Secret;
use kube::ResourceExt;
use plan::{Access, Call};
use quorate_core::{EtcdCluster, names};
use quorate_tls::{Bundle, Identity, rustls::ClientConfig};
use relay::Relay;
use rustix::process::{Pid, Signal, kill_process};
use tokio::signal::unix::{SignalKind, signal};
use tokio::{net::UnixListener, process::Command};

use crate::{actions::checks::ensure_running, client::Client, names::object, text::note};

/// macOS allows a socket's path 104 bytes.
const PATH_LIMIT: usize = 100;

#[derive(clap::Args)]
pub struct Args {
    /// An EtcdCluster
    #[arg(value_parser = object)]
    cluster: String,

    /// The member to ask; may be repeated [default: the leader, or all for `endpoint` and --cluster]
    #[arg(long = "member", value_name = "MEMBER", value_parser = object)]
    members: Vec<String>,

    /// What to pass to etcdctl
    #[arg(last = true, required = true)]
    args: Vec<OsString>,
}

impl Args {
    pub async fn run(&self, client: &Client) -> Result<ExitCode> {
        let call = Call::new(&self.args)?;
        let cluster = client.etcd_cluster(&self.cluster).await?;
        ensure_running(&cluster, &client.shell)?;
        let is_external = cluster.spec.is_external();
        let pods = if is_external { Vec::new() } else { client.list_of_cluster(&self.cluster).await? };
        let access = Access::new(&cluster, &pods, &self.members)?;
        let tls =
            if access.has_tls { Some(tls(client, &self.cluster, access.is_mutual).await?) } else { None };
        let password =
            if call.needs_password(&access)? { Some(password(client, &cluster).await?) } else { None };

        let wants_all = call.wants_all || !self.members.is_empty();
        let (mut relays, mut failure) = (Vec::new(), None);
        for target in access.targets {
            let relay = Relay::new(client, target, tls.clone());
            match relay.open().await {
                Ok(()) => {}
                Err(error) if !wants_all => {
                    failure.get_or_insert(error);
                    continue;
                }
                // It stays on the list, so that etcdctl counts it as failed.
                Err(error) => note(format!("warning: {error:#}")),
            }
            relays.push(relay);
            if !wants_all {
                break;
            }
        }
        if !relays.iter().any(Relay::is_open) {
            return Err(failure.unwrap_or_else(|| anyhow!("no member of {} can be reached", self.cluster)));
        }

        // Whoever can open a socket has the certificate's rights.
        let private = std::fs::Permissions::from_mode(0o700);
        let folder = tempfile::Builder::new().prefix("quorate-").permissions(private).tempdir();
        let folder = folder.context("cannot create a temporary folder")?;
        let (mut endpoints, mut serving) = (Vec::new(), Vec::new());
        for (index, relay) in relays.iter().enumerate() {
            let named =
                Some(folder.path().join(relay.member())).filter(|it| it.as_os_str().len() <= PATH_LIMIT);
            let path = named.unwrap_or_else(|| folder.path().join(index.to_string()));
            let listener =
                UnixListener::bind(&path).with_context(|| format!("cannot listen on {}", path.display()))?;
            endpoints.push(format!("unix://{}", path.display()));
            serving.push(relay.serve(listener));
        }

        let mut etcdctl = Command::new("etcdctl");
        for (name, _) in env::vars_os().filter(|(name, _)| plan::is_overridden(name)) {
            etcdctl.env_remove(name);
        }
        let args = call.line(password.is_some(), env::var_os("ETCDCTL_DIAL_TIMEOUT").is_some());
        etcdctl.args(args).env("ETCDCTL_ENDPOINTS", endpoints.join(",")).kill_on_drop(true);
        if let Some(password) = password {
            etcdctl.env("ETCDCTL_USER", "root").env("ETCDCTL_PASSWORD", password);
        }
        let serve = async {
            join_all(serving).await;
            pending().await
        };
        let status = tokio::select! { status = run_with_signals(etcdctl) => status?, never = serve => never };
        let code = status.code().or(status.signal().map(|signal| 128 + signal));
        Ok(code.and_then(|code| u8::try_from(code).ok()).map_or(ExitCode::FAILURE, ExitCode::from))
    }
}

/// Signals are passed on, so that etcdctl can give up a lock while it is still connected.
async fn run_with_signals(mut etcdctl: Command) -> Result<ExitStatus> {
    let (mut interrupt, mut terminate, mut hangup) =
        (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?, signal(SignalKind::hangup())?);
    let mut child = match etcdctl.spawn() {
        Err(error) if error.kind() == ErrorKind::NotFound => {
            bail!("there is no etcdctl on PATH; it comes with each release of etcd")
        }
        child => child.context("cannot run etcdctl")?,
    };
    loop {
        let signal = tokio::select! {
            status = child.wait() => return Ok(status?),
            _ = interrupt.recv() => Signal::INT,
            _ = terminate.recv() => Signal::TERM,
            _ = hangup.recv() => Signal::HUP,
        };
        if let Some(pid) = child.id().and_then(|id| Pid::from_raw(id.try_into().ok()?)) {
            _ = kill_process(pid, signal);
        }
    }
}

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
async fn tls(client: &Client, cluster: &str, is_mutual: bool) -> Result<Arc<ClientConfig>> {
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
async fn password(client: &Client, cluster: &EtcdCluster) -> Result<String> {
    let name = cluster.name_any();
    let provided = cluster.spec.auth.as_ref().and_then(|auth| auth.root_credentials_secret_ref.as_ref());
    let wanted = provided.map_or_else(|| names::root_secret(&name), |secret| secret.name.clone());
    let known = names::checked_secret(&name, "root");
    let read = fields(client, &known, ["password"]).or_else(|_| fields(client, &wanted, ["password"]));
    let [password] = read.await.context("authentication is on, and root's password is needed")?;
    String::from_utf8(password).map_err(|_| anyhow!("root's password is not text"))
}
