//! `etcdctl`: runs the local etcdctl with a private socket for each member. The plugin does the TLS, so no
//! key is written to disk. The password goes in etcdctl's environment.

pub mod plan;
mod relay;

use std::os::unix::{fs::PermissionsExt, process::ExitStatusExt};
use std::process::{ExitCode, ExitStatus};
use std::{env, ffi::OsString, io::ErrorKind};

use anyhow::{Context, Result, anyhow, bail};
use futures::future::{join_all, pending};
use plan::Call;
use relay::Relay;
use rustix::process::{Pid, Signal, kill_process};
use tokio::signal::unix::{SignalKind, signal};
use tokio::{net::UnixListener, process::Command};

use crate::members::{self, credentials::password};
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
        let (access, tls) = members::find(client, &cluster, &self.members).await?;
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
