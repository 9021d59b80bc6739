//! A real member, with a loopback address and a directory of its own.

use std::{
    fs::{self, File},
    net::{Ipv4Addr, SocketAddr},
    path::{Path, PathBuf},
    process::{Child, Command},
    sync::atomic::{AtomicU16, Ordering},
    time::Duration,
};

use quorate_etcd::Client;
use quorate_etcd_storage::{Contents, DataDir, check};
use quorate_net::Address;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tempfile::TempDir;
use xtask::lab::EtcdRelease;

use crate::{eventually, succeeds};

pub struct Member {
    pub release: EtcdRelease,
    pub home: TempDir,
    ip: Ipv4Addr,
    process: Option<Child>,
}

impl Member {
    pub fn new(release: EtcdRelease) -> Self {
        static SERIAL: AtomicU16 = AtomicU16::new(1);
        let [high, low] = SERIAL.fetch_add(1, Ordering::Relaxed).to_be_bytes();
        let ip = Ipv4Addr::new(127, 1 + (std::process::id() % 250) as u8, high, low);
        Self { release, home: TempDir::new().unwrap(), ip, process: None }
    }

    /// Stopped, with 300 keys on several pages, and raft snapshots.
    pub fn with_history(release: EtcdRelease) -> Self {
        let mut member = Self::new(release);
        member.start(&["--snapshot-count=120"]);
        member.fill(300, 200);
        member.stop();
        member
    }

    pub fn copy(&self) -> Self {
        let copy = Self::new(self.release);
        succeeds(Command::new("cp").args(["-r", "--sparse=always"]).arg(self.data()).arg(copy.data()));
        copy
    }

    pub fn data(&self) -> PathBuf {
        self.home.path().join("data")
    }

    pub fn db(&self) -> PathBuf {
        self.data().join("member/snap/db")
    }

    /// The `wal` or `snap` files, oldest first.
    pub fn files(&self, kind: &str) -> Vec<PathBuf> {
        let entries = fs::read_dir(self.data().join("member").join(kind)).unwrap();
        let mut paths: Vec<_> = entries.map(|entry| entry.unwrap().path()).collect();
        paths.retain(|path| path.extension().is_some_and(|extension| extension == kind));
        paths.sort();
        paths
    }

    pub fn last_wal(&self) -> PathBuf {
        self.files("wal").pop().unwrap()
    }

    pub fn check(&self) -> Result<Contents, String> {
        check(&DataDir(self.data())).map_err(|error| match error {
            quorate_etcd_storage::Error::Damaged(fault) => fault,
            other => panic!("{other}"),
        })
    }

    pub fn peer_url(&self) -> String {
        format!("http://{}:23800", self.ip)
    }

    /// Its entry in `--initial-cluster`.
    pub fn peer(&self) -> String {
        format!("{}={}", self.ip, self.peer_url())
    }

    fn identity(&self) -> [String; 4] {
        [
            format!("--name={}", self.ip),
            format!("--data-dir={}", self.data().display()),
            format!("--initial-advertise-peer-urls={}", self.peer_url()),
            format!("--initial-cluster={}", self.peer()),
        ]
    }

    pub fn address(&self) -> SocketAddr {
        (self.ip, 23790).into()
    }

    fn program(&self, name: &str) -> Command {
        let mut command = Command::new(self.release.binaries().unwrap().join(name));
        command.env_clear();
        command
    }

    pub fn spawn(&mut self, flags: &[&str]) {
        let log = File::create(self.home.path().join("log")).unwrap();
        let mut etcd = self.program("etcd");
        etcd.args(self.identity()).arg(format!("--listen-peer-urls={}", self.peer_url()));
        etcd.args(
            ["listen", "advertise"].map(|verb| format!("--{verb}-client-urls=http://{}", self.address())),
        );
        etcd.args(["--heartbeat-interval=10", "--election-timeout=100"]).args(flags);
        self.process = Some(etcd.stdout(log.try_clone().unwrap()).stderr(log).spawn().unwrap());
    }

    pub fn has_exited(&mut self) -> bool {
        self.process.as_mut().unwrap().try_wait().unwrap().is_some()
    }

    /// Waits until etcd either serves or exits.
    pub fn starts(&mut self, flags: &[&str]) -> bool {
        self.spawn(flags);
        eventually("etcd to serve or exit", || {
            let read =
                self.call(async |client| client.within(Duration::from_millis(300)).range(b"-", b"").await);
            if self.has_exited() { Some(false) } else { read.ok().map(|_| true) }
        })
    }

    #[track_caller]
    pub fn start(&mut self, flags: &[&str]) {
        assert!(self.starts(flags), "etcd {:?} exited", self.release);
    }

    pub fn add_learner(&self) -> Self {
        let mut new = Self::new(self.release);
        eventually("the learner to be added", || {
            self.call(async |it| it.add_learner(&new.peer_url()).await).ok()
        });
        let members = format!("--initial-cluster={},{}", self.peer(), new.peer());
        eventually("the learner to start", || {
            // It exits if the cluster has yet to decide on its version. A kubelet would start it again.
            if new.process.is_none() || new.has_exited() {
                new.spawn(&["--initial-cluster-state=existing", &members]);
            }
            new.call(async |client| client.within(Duration::from_millis(300)).status().await).ok()
        });
        new
    }

    pub fn await_revision(&self, revision: i64) {
        eventually("the member to catch up", || {
            let status = self.call(async |client| client.within(Duration::from_millis(300)).status().await);
            (status.ok()?.store.revision == revision).then_some(())
        });
    }

    pub fn promote_learner(&self) {
        eventually("the learner to be promoted", || {
            let members = self.call(async |client| client.members().await).ok()?;
            members.iter().find_map(|member| self.call(async |client| client.promote(member.id).await).ok())
        });
    }

    pub fn stop(&mut self) {
        let mut process = self.process.take().unwrap();
        kill_process(Pid::from_child(&process), Signal::TERM).unwrap();
        process.wait().unwrap();
    }

    pub fn kill(&mut self) {
        if let Some(mut process) = self.process.take() {
            _ = process.kill().and_then(|()| process.wait());
        }
    }

    pub fn call<T>(&self, call: impl AsyncFnOnce(Client) -> T) -> T {
        self.caller()(call)
    }

    /// For calls that go on while the member is being stopped.
    pub fn caller<T, F: AsyncFnOnce(Client) -> T>(&self) -> impl FnOnce(F) -> T + use<T, F> {
        let address = self.address();
        move |call| {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
            runtime.block_on(async {
                call(Client::new(Address::direct(address), Duration::from_secs(30)).unwrap()).await
            })
        }
    }

    pub fn fill(&self, keys: usize, size: usize) {
        self.call(async |client| {
            let (keys, value): (Vec<_>, _) =
                ((0..keys).map(|key| format!("key-{key:04}")).collect(), vec![b'v'; size]);
            for batch in keys.chunks(20) {
                let puts = batch.iter().map(|key| client.put(key.as_bytes(), &value));
                futures::future::try_join_all(puts).await.unwrap();
            }
        });
    }

    pub fn keys(&self) -> Vec<(Vec<u8>, Vec<u8>)> {
        self.call(async |client| client.range(b"\0", b"\0").await.unwrap())
    }

    pub fn etcdctl(&self, args: &[&str]) -> Command {
        let mut command = self.program("etcdctl");
        command.arg(format!("--endpoints={}", self.address())).arg("--command-timeout=30s").args(args);
        command
    }

    pub fn json(&self, args: &[&str]) -> Value {
        serde_json::from_str(&succeeds(self.etcdctl(args).arg("--write-out=json"))).unwrap()
    }

    pub fn revision(&self) -> i64 {
        self.json(&["get", "-"])["header"]["revision"].as_i64().unwrap()
    }

    pub fn save(&self) -> PathBuf {
        let path = self.home.path().join("snapshot.db");
        succeeds(self.etcdctl(&["snapshot", "save"]).arg(&path));
        path
    }

    pub fn restore(&self, file: &Path) {
        succeeds(self.restoring(file).arg("--skip-hash-check"));
    }

    pub fn tool(&self) -> &str {
        if self.release == EtcdRelease::V3_4 { "etcdctl" } else { "etcdutl" }
    }

    pub fn restoring(&self, file: &Path) -> Command {
        let mut tool = self.program(self.tool());
        tool.args(["snapshot", "restore"]).arg(file).args(self.identity());
        tool
    }

    pub fn log(&self) -> String {
        fs::read_to_string(self.home.path().join("log")).unwrap_or_default()
    }
}

impl Drop for Member {
    fn drop(&mut self) {
        self.kill();
        if std::thread::panicking() {
            let log = self.log();
            let last: Vec<_> = log.lines().rev().take(8).collect();
            last.iter().rev().for_each(|line| println!("{:?}: {line}", self.release));
        }
    }
}
