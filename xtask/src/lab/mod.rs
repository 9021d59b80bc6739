//! A real Kubernetes cluster on one Linux machine, with no route out. See `docs/lab.md`.

mod cgroups;
mod config;
mod daemons;
mod faults;
pub mod host;
mod install;
mod lifecycle;
mod link;
mod load;
mod network;
pub mod network_policy;
mod pki;
mod process;
pub mod provisioner;
mod simulated;
mod volumes;

use std::{
    env,
    ffi::OsStr,
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result, ensure};
use kube::config::{KubeConfigOptions, Kubeconfig};
use serde::{Deserialize, Serialize};

use self::{cgroups::Cgroups, config::Host};
pub use self::{
    config::{Config, DEFAULT_NAME, IpFamily},
    faults::Fault,
    install::NAMESPACE,
    link::{REMOTE_SECRET, REMOTE_TAG, STORE_PORT},
    load::BUSYBOX,
    provisioner::{DEFAULT_CLASS, RETAIN_CLASS},
    simulated::SIMULATED_NETWORK,
};
use crate::{
    shell,
    tools::{self, system, toolset::Toolset},
    workspace,
};
pub use crate::{shell::CURRENT, tools::etcd::EtcdRelease};

/// DNS does not cache names in a namespace whose name starts with this.
pub const UNCACHED_PREFIX: &str = "uncached-";
const STATE: &str = "lab.json";

/// A handle to a lab. Dropping it leaves the lab running.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Lab {
    config: Config,
    dir: PathBuf,
    tools: Toolset,
    cgroups: Cgroups,
}

impl Lab {
    /// The running lab of that name.
    pub fn open(name: &str) -> Result<Self> {
        system::require_root()?;
        let dir = Self::dir_of(name)?;
        let flag = if name == DEFAULT_NAME { String::new() } else { format!(" --lab {name}") };
        let stopped = || format!("the lab {name:?} is not running; start it with `cargo xtask up{flag}`");
        ensure!(dir.join(lifecycle::READY).exists(), stopped());
        let lab = Self::read(&dir)?;
        ensure!(lab.is_on(Host::CONTROL_PLANE), stopped());
        Ok(lab)
    }

    /// The lab that this process is inside.
    pub fn current() -> Result<Self> {
        Self::open(&env::var(CURRENT).context("not inside a lab; run this through `cargo xtask exec --`")?)
    }

    /// Every lab that has state on this machine, running or not.
    pub fn names() -> Result<Vec<String>> {
        let entries = fs::read_dir(Self::home()?).into_iter().flatten().flatten();
        Ok(entries.filter_map(|entry| entry.file_name().into_string().ok()).collect())
    }

    pub fn config(&self) -> &Config {
        &self.config
    }

    /// The nodes' names.
    pub fn nodes(&self) -> Vec<String> {
        self.config.node_hosts().map(|node| node.to_string()).collect()
    }

    /// Where Pods reach a server that was started with [`command`](Self::command).
    pub fn address(&self) -> std::net::IpAddr {
        self.config.ip_family.host(Host::CONTROL_PLANE)
    }

    /// All of the lab's files. Logs are under `log`.
    pub fn dir(&self) -> &Path {
        &self.dir
    }

    /// One JSON line for each write by a service account outside `kube-system`.
    pub fn audit_log(&self) -> PathBuf {
        self.dir.join("log/audit.jsonl")
    }

    /// Each node's directory of container logs, which the kubelet names `<namespace>_<pod>_<uid>`.
    pub fn pod_logs(&self) -> Vec<PathBuf> {
        self.config.node_hosts().map(|node| self.disk(node).join("log/pods")).collect()
    }

    /// The kubeconfig of `admin`, of a node such as `node1`, or of a component such as `scheduler`.
    pub fn kubeconfig(&self, identity: &str) -> PathBuf {
        self.pki(&format!("{identity}.kubeconfig"))
    }

    /// A command on the control plane's network, with cluster DNS, `KUBECONFIG` and the lab's tools.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        // The mounts are private to the command. Without the second, a resolver daemon would answer.
        const ENTER: &str = r#"mount --bind "$0/resolv.conf" /etc/resolv.conf &&
            { [ ! -e /etc/nsswitch.conf ] || mount --bind "$0/nsswitch.conf" /etc/nsswitch.conf; } &&
            shift && exec "$@""#;
        let mut command = Command::new("nsenter");
        // A stopped lab has no process: PID 0 makes the command fail when it is run.
        let pid = |process: Option<process::Process>| process.map_or(0, |process| process.pid);
        command.arg(format!("--net=/proc/{}/ns/net", pid(self.init(Host::CONTROL_PLANE))));
        command
            .args(["unshare", "--mount", "sh", "-c", ENTER])
            .arg(self.dir.join("etc"))
            .arg("--")
            .arg(program);

        let mut path = self.dir.join("bin").into_os_string();
        path.push(":");
        path.push(env::var_os("PATH").unwrap_or_else(|| shell::SYSTEM_PATH.into()));
        command
            .env("PATH", path)
            .env("KUBECONFIG", self.kubeconfig("admin"))
            .env("GOGC", "400")
            .env("KUBECACHEDIR", self.dir.join("kubectl-cache"))
            .env(CURRENT, &self.config.name)
            .env(shell::OUTSIDE_PID, pid(self.keeper(Host::CONTROL_PLANE)).to_string());
        shell::hide_proxies(&mut command);
        workspace::forget_package(&mut command);
        command
    }

    /// Whether this process is inside this lab.
    pub fn is_current(&self) -> bool {
        env::var(CURRENT).is_ok_and(|name| name == self.config.name)
    }

    /// An administrator's client, for a process that is inside this lab or the one that it is linked to.
    pub async fn client(&self) -> Result<kube::Client> {
        ensure!(
            self.is_current() || self.linked().is_ok_and(|other| other.is_current()),
            "the API server of lab {:?} is reachable only from inside it; use `Lab::command`",
            self.config.name
        );
        self.client_as(if self.is_current() { "admin" } else { link::FROM_OUTSIDE }).await
    }

    async fn client_as(&self, identity: &str) -> Result<kube::Client> {
        let file = Kubeconfig::read_from(self.kubeconfig(identity))?;
        Ok(kube::Config::from_custom_kubeconfig(file, &KubeConfigOptions::default()).await?.try_into()?)
    }

    fn home() -> Result<PathBuf> {
        Ok(tools::user_dir("XDG_STATE_HOME", ".local/state")?.join("labs"))
    }

    fn dir_of(name: &str) -> Result<PathBuf> {
        config::validate_name(name)?;
        Ok(Self::home()?.join(name))
    }

    fn read(dir: &Path) -> Result<Self> {
        let path = dir.join(STATE);
        serde_json::from_slice(&fs::read(&path)?).with_context(|| format!("cannot read {}", path.display()))
    }

    fn pki(&self, file: &str) -> PathBuf {
        self.dir.join("pki").join(file)
    }

    /// A host's own files, which survive a power cut.
    fn disk(&self, host: Host) -> PathBuf {
        self.dir.join("hosts").join(host.to_string())
    }

    fn node(&self, name: &str) -> Result<Host> {
        let found = self.config.node_hosts().find(|node| node.to_string() == name);
        found.with_context(|| format!("the lab {:?} has no node {name:?}", self.config.name))
    }
}
