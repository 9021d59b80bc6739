//! An etcd and an agent that need no Pod, and restores to compare with.

use std::{
    fs,
    net::{SocketAddr, TcpListener},
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    process::{Command, Output, Stdio},
    sync::atomic::{AtomicU32, Ordering},
    time::Duration,
};

use quorate_core::snapshot::{EtcdSnapshot, EtcdSnapshotStatus};
use quorate_etcd::Client;
use quorate_net::Address;
use quorate_tests::{Process, s3::S3};
use tokio::task::block_in_place;
use xtask::lab::Lab;

use crate::prelude::*;

pub type Keys = Vec<(Vec<u8>, Vec<u8>)>;

/// A directory that is removed on drop.
pub struct Scratch(pub PathBuf);

impl Scratch {
    pub fn new() -> Result<Self> {
        static SERIAL: AtomicU32 = AtomicU32::new(0);
        let name = format!("scratch-{}-{}", std::process::id(), SERIAL.fetch_add(1, Ordering::Relaxed));
        let dir = Lab::current()?.dir().join(name);
        fs::create_dir(&dir)?;
        Ok(Self(dir))
    }

    /// Puts the directory on a disk of this size, which only this process and its children see.
    pub fn resize(&self, size: &str) -> Result<()> {
        let again = if self.is_mounted() { "remount," } else { "" };
        Command::new("mount")
            .args(["-t", "tmpfs", "-o", &format!("{again}size={size}"), "tmpfs"])
            .arg(&self.0)
            .run()
    }

    fn is_mounted(&self) -> bool {
        let device = |path: &Path| path.metadata().map(|metadata| metadata.dev()).ok();
        device(&self.0) != self.0.parent().and_then(device)
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        if self.is_mounted() {
            _ = Command::new("umount").arg("--lazy").arg(&self.0).run();
        }
        _ = fs::remove_dir_all(&self.0);
    }
}

/// The names in a directory, hidden ones too, in order.
pub fn files(dir: &Path) -> Vec<String> {
    let entries = fs::read_dir(dir).into_iter().flatten().flatten();
    let mut names: Vec<_> = entries.map(|entry| entry.file_name().into_string().unwrap()).collect();
    names.sort();
    names
}

/// One etcd process, on loopback.
pub struct Etcd {
    pub address: SocketAddr,
    pub client: Client,
    _process: Process,
    _dir: Scratch,
}

impl Etcd {
    pub async fn start(release: EtcdRelease) -> Result<Self> {
        Self::on(release, Scratch::new()?).await
    }

    async fn on(release: EtcdRelease, dir: Scratch) -> Result<Self> {
        let address = TcpListener::bind("127.0.0.1:0")?.local_addr()?;
        let mut etcd = Command::new(release.binaries()?.join("etcd"));
        etcd.arg("--data-dir").arg(dir.0.join("data"));
        etcd.args(["listen", "advertise"].map(|verb| format!("--{verb}-client-urls=http://{address}")));
        etcd.args([
            "--listen-peer-urls=http://127.0.0.1:0",
            "--heartbeat-interval=10",
            "--election-timeout=100",
        ]);
        let process = Process::start(&mut etcd, &dir.0.join("log"))?;
        let client = Client::new(Address::direct(address), Duration::from_secs(30))?;
        eventually("etcd", async || Ok(client.read().await?)).await?;
        Ok(Self { address, client, _process: process, _dir: dir })
    }
}

/// Writes about this many megabytes, and returns all the keys.
pub async fn fill(client: &Client, megabytes: u8) -> Result<Keys> {
    client.put(b"small", b"value").await?;
    for index in 0..megabytes {
        client.put(&[b'k', index], &vec![index; 1_000_000]).await?;
    }
    keys(client).await
}

pub async fn keys(client: &Client) -> Result<Keys> {
    // A key at a time where they are large, because an answer may have 4 MB.
    let mut keys = client.range(b"\0", b"k").await?;
    for index in 0..u8::MAX {
        let found = client.range(&[b'k', index], b"").await?;
        if found.is_empty() {
            break;
        }
        keys.extend(found);
    }
    keys.extend(client.range(b"l", b"\0").await?);
    Ok(keys)
}

/// Restores a file with etcd's own tool, and checks that it holds exactly these keys.
pub async fn restores_to(file: &Path, expected: &Keys, root_password: Option<&str>) -> Result<()> {
    restores_with(EtcdRelease::DEFAULT, file, expected, root_password).await
}

pub async fn restores_with(
    release: EtcdRelease,
    file: &Path,
    expected: &Keys,
    root_password: Option<&str>,
) -> Result<()> {
    let (dir, tool) = (Scratch::new()?, if release == EtcdRelease::V3_4 { "etcdctl" } else { "etcdutl" });
    let mut etcdutl = Command::new(release.binaries()?.join(tool));
    etcdutl.args(["snapshot", "restore"]).arg(file).arg("--data-dir").arg(dir.0.join("data"));
    block_in_place(|| etcdutl.read())?;
    let etcd = Etcd::on(release, dir).await?;
    let token = match root_password {
        Some(password) => Some(etcd.client.sign_in(&quorate_etcd::Password::new(password)).await?),
        None => None,
    };
    let found = keys(&etcd.client.with(token)).await?;
    ensure!(
        !found.is_empty() && found == *expected,
        "the {} keys are not the {}",
        found.len(),
        expected.len()
    );
    Ok(())
}

pub fn checksum(file: &Path) -> Result<String> {
    Ok(format!("sha256:{}", &Command::new("sha256sum").arg(file).read()?[..64]))
}

pub fn on_claim(path: &str) -> Value {
    json!({"pvc": {"claimName": "backups", "subPath": path}})
}

/// The agent, with `mount` for its claim and nothing from this process's environment.
pub fn agent(verb: &str, mount: &Path, s3: Option<&S3>) -> Result<Command> {
    let mut command = Command::new(xtask::workspace::target_dir()?.join("debug/quorate-snapshot-controller"));
    command.env_clear().envs(s3.map(S3::env).unwrap_or_default()).args([verb, "--mount"]).arg(mount);
    command.stdout(Stdio::piped()).stderr(Stdio::piped());
    Ok(command)
}

pub fn finish(command: &mut Command) -> Result<Output> {
    Ok(block_in_place(|| command.output())?)
}

/// What a `save` that worked has reported.
pub fn saved(output: &Output) -> Result<Value> {
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    Ok(serde_json::from_slice::<Value>(&output.stdout)?["saved"].take())
}

/// The exit code, and the last line.
pub fn failure(output: &Output) -> (i32, String) {
    let last = String::from_utf8_lossy(&output.stderr).lines().last().unwrap_or_default().into();
    (output.status.code().unwrap_or(-1), last)
}

pub fn manifest(name: &str, destination: Value) -> Value {
    let spec = json!({"clusterRef": {"name": "db"}, "destination": destination});
    json!({"apiVersion": "quorate.io/v1alpha1", "kind": "EtcdSnapshot", "metadata": {"name": name}, "spec": spec})
}

/// Waits for a phase and a reason, such as `Complete/SnapshotTaken`, with `words` in the message.
pub async fn reaches(ns: &Namespace, name: &str, state: &str, words: &str) -> Result<EtcdSnapshotStatus> {
    eventually(&format!("{name} to be {state}"), async || {
        let status = ns.api::<EtcdSnapshot>().get(name).await?.status.context("it has no status")?;
        let ready = status.conditions.first().context("it has no condition")?;
        let found = format!("{:?}/{}", status.phase, ready.reason);
        ensure!(found == state && ready.message.contains(words), "it is {found}: {}", ready.message);
        Ok(status)
    })
    .await
}
