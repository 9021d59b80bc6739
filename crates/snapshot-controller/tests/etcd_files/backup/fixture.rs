use std::collections::BTreeMap;
use std::fs::{self, File};
use std::net::{Ipv4Addr, TcpListener};
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use quorate_core::snapshot::{Location, RestorableRange};
use quorate_etcd::{KvHash, http};
use quorate_net::Address;
use quorate_snapshot_controller::agent::backup::layout;
use quorate_snapshot_controller::agent::continuous::BackupReport;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};
use tempfile::TempDir;
use xtask::lab::EtcdRelease;

use crate::{agent, etcd::Member, eventually, succeeds};

pub const UID: &str = "0123abcd-0000-4000-8000-000000000000";

/// A destination, and the agent that writes to it.
pub struct Backup {
    pub home: TempDir,
    pub claim: PathBuf,
    pub destination: Value,
    pub owner: Value,
    pub flags: Vec<String>,
    cluster_id: String,
    port: u16,
    process: Option<Child>,
}

pub fn running(release: EtcdRelease) -> Member {
    let mut member = Member::new(release);
    member.start(&[]);
    member
}

impl Backup {
    pub fn new(members: &[&Member]) -> Self {
        let home = TempDir::new().unwrap();
        let status = |member: &&Member| member.call(async |client| client.status().await.unwrap());
        let statuses: Vec<_> = members.iter().map(status).collect();
        let settings = json!({
            "members": Vec::from_iter(members.iter().map(|it| json!({"name": it.address().to_string(), "address": it.address()}))),
            "memberIDs": Vec::from_iter(statuses.iter().map(|status| status.member)),
            "mayPrune": true,
        });
        fs::write(home.path().join("settings"), settings.to_string()).unwrap();
        for folder in ["claim", "scratch", "credentials"] {
            fs::create_dir(home.path().join(folder)).unwrap();
        }
        Self {
            claim: home.path().join("claim"),
            destination: json!({"pvc": {"claimName": "backups"}}),
            owner: json!({"namespace": "ns", "cluster": "db", "uid": UID}),
            flags: vec!["--interval=1".into()],
            cluster_id: statuses[0].cluster.to_string(),
            port: 0,
            process: None,
            home,
        }
    }

    /// It has its first snapshot.
    pub fn of(member: &Member) -> Self {
        let mut backup = Self::new(&[member]);
        backup.start();
        backup.caught_up();
        backup
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.home.path().join(name)
    }

    pub fn set(&self, name: &str, value: Value) {
        let mut settings: Value = serde_json::from_slice(&fs::read(self.path("settings")).unwrap()).unwrap();
        settings[name] = value;
        // The kubelet replaces the file in one step too.
        fs::write(self.path("next"), settings.to_string()).unwrap();
        fs::rename(self.path("next"), self.path("settings")).unwrap();
    }

    pub fn start(&mut self) {
        self.port = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap().local_addr().unwrap().port();
        let log = File::options().create(true).append(true).open(self.path("log")).unwrap();
        let mut follow = self.command("follow");
        follow.args([format!("--destination={}", self.destination), format!("--owner={}", self.owner)]);
        follow
            .args([format!("--cluster-id={}", self.cluster_id), format!("--port={}", self.port)])
            .args(&self.flags);
        for name in ["settings", "scratch", "credentials"] {
            follow.arg(format!("--{name}")).arg(self.path(name));
        }
        self.process = Some(follow.stdout(log.try_clone().unwrap()).stderr(log).spawn().unwrap());
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(self.process.as_ref().unwrap()), signal).unwrap();
    }

    pub fn stop(&mut self) {
        self.signal(Signal::TERM);
        assert!(self.process.take().unwrap().wait().unwrap().success());
    }

    pub fn kill(&mut self) {
        if let Some(mut process) = self.process.take() {
            _ = process.kill().and_then(|()| process.wait());
        }
    }

    pub fn report(&self) -> Option<BackupReport> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        serde_json::from_str(&runtime.block_on(http::get(
            &Address::direct((Ipv4Addr::LOCALHOST, self.port)),
            None,
            "/backup",
        ))?)
        .ok()
    }

    pub fn ranges(&self) -> Vec<RestorableRange> {
        self.report().unwrap().ranges.unwrap()
    }

    /// Waits until the agent says that it has everything up to now. Returns a time at which that is the state.
    #[track_caller]
    pub fn caught_up(&self) -> Timestamp {
        let since = Timestamp::now();
        eventually("the backup to catch up", || {
            let (asked, report) = (Timestamp::now(), self.report()?);
            let has_all = asked - Duration::from_millis(report.lag_millis?) > since;
            has_all.then_some(report.ranges?.last()?.to.time)
        })
    }

    pub fn command(&self, verb: &str) -> Command {
        let mut command = agent(verb);
        command.arg("--mount").arg(&self.claim);
        command
    }

    pub fn reading(&self, verb: &str) -> Command {
        let mut command = self.command(verb);
        command.arg(format!("--location={}", self.destination));
        command
    }

    pub fn fetch(&self, target: Value) -> Command {
        let mut fetch = self.reading("fetch");
        fetch.arg(format!("--backup={target}")).arg("--to").arg(self.path("restored.db"));
        fetch
    }

    /// A new etcd, from what the command fetched. etcd's own tool checks the file's hash.
    #[track_caller]
    pub fn restore(&self, release: EtcdRelease, fetch: &mut Command) -> Member {
        succeeds(fetch);
        let mut member = Member::new(release);
        succeeds(&mut member.restoring(&self.path("restored.db")));
        member.start(&[]);
        member
    }

    /// The keys at a point, without starting an etcd.
    #[track_caller]
    pub fn keys_at(&self, target: Value) -> Vec<String> {
        use base64::prelude::*;
        let mut export = self.reading("export");
        export.args([&format!("--backup={target}"), "--prefix=", "--scratch"]).arg(self.path("scratch"));
        let key = |line: &str| {
            BASE64_STANDARD.decode(serde_json::from_str::<Value>(line).ok()?["key"].as_str()?).ok()
        };
        let mut keys: Vec<_> =
            succeeds(&mut export).lines().filter_map(key).map(|it| String::from_utf8(it).unwrap()).collect();
        keys.sort();
        keys
    }

    /// The standard error of a restore that must be refused as invalid.
    #[track_caller]
    pub fn refusal(&self, fetch: &mut Command) -> String {
        let output = fetch.output().unwrap();
        let message = String::from_utf8(output.stderr).unwrap();
        assert_eq!(output.status.code(), Some(Location::EXIT_INVALID), "{message}");
        assert!(!self.path("restored.db").exists());
        message
    }

    pub fn files(&self) -> Vec<PathBuf> {
        fn walk(path: &Path) -> Vec<PathBuf> {
            let entries = fs::read_dir(path).map(|entries| entries.flatten().flat_map(|it| walk(&it.path())));
            entries.map_or(vec![path.into()], Iterator::collect)
        }
        let mut files = walk(&self.claim);
        files.sort();
        files
    }

    pub fn changes(&self) -> Vec<(PathBuf, RestorableRange)> {
        let range =
            |path: PathBuf| layout::parse_changes(path.file_name()?.to_str()?).map(|range| (path, range));
        self.files().into_iter().filter_map(range).collect()
    }

    pub fn snapshots(&self) -> Vec<PathBuf> {
        let is_snapshot =
            |path: &PathBuf| layout::parse_snapshot(path.file_name().unwrap().to_str().unwrap()).is_some();
        self.files().into_iter().filter(is_snapshot).collect()
    }

    #[track_caller]
    pub fn assert_no_gap_or_overlap(&self) {
        let ranges: Vec<_> = self.changes().into_iter().map(|(_, range)| range).collect();
        assert!(ranges.windows(2).all(|pair| pair[0].to == pair[1].from), "{ranges:#?}");
    }

    pub fn log(&self) -> String {
        fs::read_to_string(self.path("log")).unwrap_or_default()
    }
}

impl Drop for Backup {
    fn drop(&mut self) {
        self.kill();
        if std::thread::panicking() {
            println!("{}{:#?}", self.log(), self.files());
        }
    }
}

/// Everything that a restore must bring back.
#[derive(Debug, PartialEq)]
pub struct State {
    pub hash: KvHash,
    /// With their revisions, versions and leases.
    pub keys: Value,
    pub leases: BTreeMap<i64, Option<i64>>,
    pub users: Vec<String>,
}

impl Member {
    #[track_caller]
    pub fn run(&self, line: &str) -> String {
        succeeds(&mut self.etcdctl(&line.split(' ').collect::<Vec<_>>()))
    }

    pub fn put(&self, key: &str) {
        self.call(async |client| client.put(key.as_bytes(), b"value").await.unwrap());
    }

    /// Returns the ID, in hex.
    pub fn grant(&self, ttl: u32) -> String {
        self.run(&format!("lease grant {ttl}")).split(' ').nth(1).unwrap().into()
    }

    pub fn hash(&self) -> KvHash {
        self.call(async |client| client.hash_kv(None).await.unwrap().unwrap())
    }

    pub fn compact(&self, revision: i64) {
        self.call(async |client| client.compact(revision).await.unwrap());
    }

    pub fn leases(&self) -> BTreeMap<i64, Option<i64>> {
        self.call(async |client| {
            let mut leases = BTreeMap::new();
            for id in client.leases().await.unwrap() {
                leases.insert(id, client.granted_ttl(id).await.unwrap());
            }
            leases
        })
    }

    pub fn state(&self) -> State {
        let describe = |kind: &str| {
            let names = self.run(&format!("{kind} list"));
            names.lines().map(|name| self.run(&format!("{kind} get {name}"))).collect::<Vec<_>>()
        };
        State {
            hash: self.hash(),
            keys: self.json(&["get", "", "--prefix"])["kvs"].take(),
            leases: self.leases(),
            users: [describe("user"), describe("role")].concat(),
        }
    }
}
