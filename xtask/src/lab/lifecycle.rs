//! Starting a lab, and removing one from any state.

use std::{
    fs::{self, DirBuilder, File},
    os::unix::fs::{DirBuilderExt, MetadataExt, symlink},
    path::Path,
    time::Instant,
};

use anyhow::{Context, Result, ensure};

use super::{Config, Lab, STATE, cgroups::Cgroups, config::Host, pki};
use crate::{
    shell::{Run, progress, retry},
    tools::{self, system, toolset::Toolset},
    workspace,
};

/// Written last. A lab without it was interrupted while starting or stopping.
pub(super) const READY: &str = "ready";

impl Lab {
    /// Starts a lab, or returns it if it already runs with this configuration. What a dead or
    /// half-started lab of the same name left is removed first.
    pub fn start(config: Config) -> Result<Self> {
        config.validate()?;
        system::require_root()?;
        let dir = Self::dir_of(&config.name)?;
        let tools = Toolset::fetch()?;
        for path in [&dir, &tools.kubernetes] {
            ensure!(
                !["/run", "/var/lib", "/var/log"].iter().any(|hidden| path.starts_with(hidden)),
                "nodes could not see {}; point XDG_STATE_HOME and XDG_CACHE_HOME outside /run, /var/lib and /var/log",
                path.display()
            );
        }
        system::require_namespaces()?;
        let cgroups = Cgroups::plan(&config.name)?;

        let _lock = lock(&dir)?;
        if let Ok(lab) = Self::open(&config.name) {
            ensure!(
                lab.config == config,
                "the lab already runs with {} nodes, IP{:?} and {}; remove it with `cargo xtask down --lab {}`",
                lab.config.nodes,
                lab.config.ip_family,
                lab.config.domain,
                config.name
            );
            lab.resume_daemons()?;
            config.node_hosts().try_for_each(|node| lab.boot(node))?;
            lab.wait_until_usable()?;
            return Ok(lab);
        }
        clear(&dir)?;

        let lab = Self { config, dir, tools, cgroups };
        if let Err(error) = lab.create() {
            if let Err(error) = lab.halt_all() {
                eprintln!("cannot stop the lab: {error:#}");
            }
            let logs = lab.dir.join("log");
            return Err(error.context(format!("the lab did not start; its logs are in {}", logs.display())));
        }
        Ok(lab)
    }

    /// Ends the lab's processes and deletes its files, volumes included.
    pub fn down(&self) -> Result<()> {
        Self::remove(&self.config.name)
    }

    /// As [`Lab::down`], for a lab that may be dead, half started or absent.
    pub fn remove(name: &str) -> Result<()> {
        let dir = Self::dir_of(name)?;
        if !dir.exists() {
            progress(format_args!("There is no lab {name:?}"));
            return Ok(());
        }
        system::require_root()?;
        let _lock = lock(&dir)?;
        progress(format_args!("Removing the lab {name:?}"));
        clear(&dir)?;
        Ok(fs::remove_dir(dir)?)
    }

    fn create(&self) -> Result<()> {
        let began = Instant::now();
        self.write_files()?;
        self.load_base_images()?;

        progress(format_args!("Starting the control plane of the lab {:?}", self.config.name));
        self.boot(Host::CONTROL_PLANE)?;
        progress(format_args!("Starting {}", self.nodes().join(", ")));
        self.boot_all(&self.config.node_hosts().collect::<Vec<_>>())?;
        self.wait_until_usable()?;

        File::create(self.dir.join(READY))?;
        progress(format_args!("Kubernetes is ready after {} s", began.elapsed().as_secs()));
        Ok(())
    }

    fn write_files(&self) -> Result<()> {
        for dir in ["bin", "etc", "log", "pki", "volumes"] {
            fs::create_dir(self.dir.join(dir))?;
        }
        fs::create_dir_all(self.disk(Host::CONTROL_PLANE))?;
        self.config.node_hosts().try_for_each(|node| fs::create_dir_all(self.inbox(node)))?;
        let partial = self.dir.join("lab.partial");
        fs::write(&partial, serde_json::to_vec_pretty(self)?)?;
        fs::rename(partial, self.dir.join(STATE))?;

        // A copy, so that rebuilding or deleting the checkout does not disturb the lab. Another
        // process writes it: a file still open in a sibling thread's fork could not be run.
        let xtask = workspace::xtask()?;
        std::process::Command::new("cp").arg(xtask).arg(self.xtask()).read()?;
        let kubernetes = self.tools.kubernetes.join("bin");
        let etcd = &self.tools.etcd;
        for (dir, program) in
            [(&kubernetes, "kubectl"), (&kubernetes, "helm"), (etcd, "etcdctl"), (etcd, "etcdutl")]
        {
            symlink(dir.join(program), self.dir.join("bin").join(program))?;
        }
        self.write_resolver()?;
        pki::write(self)
    }

    fn wait_until_usable(&self) -> Result<()> {
        let kubectl = |args: &[&str]| self.command("kubectl").arg("--request-timeout=10s").args(args).read();
        retry("the nodes to be ready", 180, || {
            let state = r#"jsonpath={range .items[*]}{.status.conditions[?(@.type=="Ready")].status}{.spec.taints[?(@.key=="node.kubernetes.io/not-ready")].key} {end}"#;
            let states = kubectl(&["get", "nodes", "--output", state])?;
            let ready = states.split(' ').filter(|state| *state == "True").count();
            ensure!(ready == usize::from(self.config.nodes), "{ready} of {} are", self.config.nodes);
            Ok(())
        })?;
        retry("the controller manager", 60, || {
            kubectl(&["get", "serviceaccount/default", "configmap/kube-root-ca.crt"])
        })?;
        retry("cluster DNS and kube-proxy", 90, || {
            kubectl(&["--server=https://kubernetes.default.svc", "get", "--raw=/readyz"])
        })
        .map(drop)
    }

    fn halt_all(&self) -> Result<()> {
        // Try every host, even if one fails.
        let hosts = self.config.node_hosts().chain([Host::CONTROL_PLANE]);
        hosts.map(|host| self.halt(host)).collect::<Vec<_>>().into_iter().collect()
    }
}

/// Stops whatever `dir` describes and empties it.
fn clear(dir: &Path) -> Result<()> {
    if dir.join(READY).exists() {
        fs::remove_file(dir.join(READY))?;
    }
    // No process or cgroup is made before the state is written.
    if dir.join(STATE).exists() {
        Lab::read(dir)?.halt_all()?;
    }
    for entry in fs::read_dir(dir)? {
        let path = entry?.path();
        if path.is_dir() { fs::remove_dir_all(&path) } else { fs::remove_file(&path) }
            .with_context(|| format!("cannot delete {}", path.display()))?;
    }
    Ok(())
}

/// Creates and locks the lab's directory itself, so that no lock file outlives the lab.
fn lock(dir: &Path) -> Result<File> {
    loop {
        DirBuilder::new().recursive(true).mode(0o700).create(dir)?;
        let file = File::open(dir)?;
        tools::lock_exclusive(&file, "this lab")?;
        // The last holder may have deleted it.
        if file.metadata()?.nlink() > 0 {
            return Ok(file);
        }
    }
}
