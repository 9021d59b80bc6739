//! Plays the external tool that runs members on hosts.

use std::{
    env, fs,
    net::{Ipv4Addr, TcpStream},
    os::unix::fs::symlink,
    path::PathBuf,
    process::Command,
    time::Duration,
};

use k8s_openapi::api::core::v1::ConfigMap;
use quorate_core::{external, names::PEER_PORT};
use quorate_tests::Process;
use tokio::task::block_in_place;
use xtask::shell::wait_for;

use crate::prelude::*;

/// Dropping it stops the member and removes its files.
pub struct Host {
    db: Cluster,
    pub address: Ipv4Addr,
    /// The control plane is no node, and runs the configuration file with no kubelet.
    pub node: Option<String>,
    root: PathBuf,
    process: Option<Process>,
}

pub fn listing(hosts: &[&Host]) -> Value {
    let addresses: Vec<_> = hosts.iter().map(|host| host.address).collect();
    json!({"replicas": hosts.len(), "externallyManagedMemberAddresses": addresses})
}

/// `kubectl quorate`, with the plugin that `cargo build` has made. Arguments are split at spaces.
pub fn plugin(ns: &Namespace, args: &str) -> Result<Command> {
    let built = xtask::workspace::target_dir()?.join("debug");
    let path = env::join_paths([built].into_iter().chain(env::split_paths(&env::var("PATH")?)))?;
    let mut kubectl = ns.lab.command("kubectl");
    kubectl.env("PATH", path).args(["quorate", "-n", &ns.name]).args(args.split(' '));
    Ok(kubectl)
}

impl Host {
    pub fn nodes(db: &Cluster) -> Result<[Self; 3]> {
        let on = |node: &str| {
            let address = format!("get node {node} --output=jsonpath={{.status.addresses[0].address}}");
            let host = Self::new(db, db.ns.kubectl(&address)?.parse()?, Some(node))?;
            symlink(db.ns.lab.dir().join("hosts").join(node), host.root.join("var"))?;
            anyhow::Ok(host)
        };
        Ok([on("node1")?, on("node2")?, on("node3")?])
    }

    pub fn control_plane(db: &Cluster) -> Result<Self> {
        Self::new(db, db.ns.lab.address().to_string().parse()?, None)
    }

    fn new(db: &Cluster, address: Ipv4Addr, node: Option<&str>) -> Result<Self> {
        let root = db.ns.lab.dir().join(format!("root-{}-{}-{address}", db.ns.name, db.name));
        fs::create_dir(&root)?;
        Ok(Self { db: db.clone(), address, node: node.map(Into::into), root, process: None })
    }

    pub fn member(&self) -> String {
        external::member(&self.db.name, self.address)
    }

    pub fn folder(&self) -> PathBuf {
        self.root.join(&external::directory(&self.db.ns.name, &self.db.name)[1..])
    }

    pub fn manifest(&self) -> PathBuf {
        self.root.join("var/lib/manifests").join(external::manifest_key(&self.member()))
    }

    /// One of this member's entries in the ConfigMap.
    pub async fn published(&self, key: fn(&str) -> String) -> Result<String> {
        let map = self.db.ns.api::<ConfigMap>().get(&external::config_map(&self.db.name)).await?;
        map.data.unwrap_or_default().remove(&key(&self.member())).context("it is not published")
    }

    pub fn exporter(&self) -> Result<Command> {
        let mut export = plugin(&self.db.ns, &format!("export {} --member {}", self.db.name, self.address))?;
        export.arg("--root").arg(&self.root);
        Ok(export)
    }

    /// Writes the files and not the manifest, and returns the lines that say so.
    pub async fn export(&self) -> Result<String> {
        eventually("an export", async || block_in_place(|| self.exporter()?.read())).await
    }

    /// Starts the member with its published configuration.
    pub async fn place(&mut self) -> Result<()> {
        eventually("the member to be published", async || self.published(external::files_key).await).await?;
        if self.node.is_some() {
            let manifests = self.root.join("var/lib/manifests");
            return block_in_place(|| self.exporter()?.arg("--manifests").arg(manifests).read()).map(drop);
        }
        self.export().await?;
        let manifest = self.published(external::manifest_key).await?;
        let flag = manifest.split([' ', '"', '\n']).find(|word| word.starts_with("--config-file="));
        // The command has mounts of its own.
        let mut etcd = self.db.ns.lab.command("sh");
        etcd.args(["-c", r#"mount --bind "$0/var/lib" /var/lib && exec "$@""#]).arg(&self.root);
        etcd.arg(EtcdRelease::DEFAULT.binaries()?.join("etcd")).arg(flag.context("it names no file")?);
        self.process = None;
        self.process = Some(Process::start(&mut etcd, &self.root.join("log"))?);
        Ok(())
    }

    /// Waits for the process on the control plane to end by itself, and returns its log.
    pub async fn exit_log(&mut self) -> Result<String> {
        let process = self.process.as_mut().context("it was never started")?;
        eventually("etcd to end", async || (!process.is_running()).then_some(()).context("it runs")).await?;
        self.log()
    }

    pub fn log(&self) -> Result<String> {
        Ok(fs::read_to_string(self.root.join("log"))?)
    }

    pub fn stop(&mut self) -> Result<()> {
        self.process = None;
        if fs::remove_file(self.manifest()).is_err() {
            return Ok(());
        }
        let peer = (self.address, PEER_PORT).into();
        let is_closed = || Ok(TcpStream::connect_timeout(&peer, Duration::from_secs(1)).err().map(drop));
        block_in_place(|| wait_for("the kubelet to stop etcd", 120, is_closed))
    }
}

impl Drop for Host {
    fn drop(&mut self) {
        _ = self.stop();
        _ = self.folder().parent().map(fs::remove_dir_all);
        _ = fs::remove_dir_all(&self.root);
    }
}
