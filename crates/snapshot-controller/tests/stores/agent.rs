//! The agent's program, a real etcd for it to save, and what it must do on every store.

use std::collections::BTreeMap;
use std::{fs, path::PathBuf, process::Command, time::Duration};

use anyhow::Result;
use quorate_core::snapshot::Location;
use quorate_etcd::Client;
use quorate_net::Address;
use quorate_snapshot_controller::agent::{Cause, Fault, Report};
use serde_json::{Value, json};
use xtask::{lab::EtcdRelease, shell::retry};

use crate::server::Server;
use crate::stub::{Stub, error};

/// An etcd, whose snapshot fits in one part of an upload until it has grown.
pub struct Etcd(Server);

impl Etcd {
    pub fn start() -> Result<Self> {
        let etcd = Self(Server::start(|address, _| {
            let mut etcd = Command::new(EtcdRelease::DEFAULT.binaries()?.join("etcd"));
            etcd.env_clear()
                .args(["listen", "advertise"].map(|verb| format!("--{verb}-client-urls=http://{address}")));
            etcd.args(["--listen-peer-urls=http://127.0.0.1:0", "--unsafe-no-fsync", "--log-level=error"]);
            etcd.args(["--heartbeat-interval=10", "--election-timeout=100"]);
            Ok(etcd)
        })?);
        retry("etcd to serve", 60, || etcd.put(0, 1))?;
        Ok(etcd)
    }

    fn put(&self, key: u8, size: usize) -> Result<()> {
        let value: Vec<_> = (0..size).map(|index| (index % 251) as u8 ^ key).collect();
        tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
            let client = Client::new(Address::direct(self.0.address), Duration::from_secs(30))?;
            Ok(client.put(&[b'k', key], &value).await.map(drop)?)
        })
    }

    pub fn grow(&self) -> Result<()> {
        (0..9).try_for_each(|key| self.put(key, 1_000_000))
    }
}

pub struct Agent<'a> {
    etcd: &'a Etcd,
    location: Value,
    /// Where a claim is.
    pub mount: Option<PathBuf>,
    env: BTreeMap<&'static str, String>,
    /// It stands in for every host but loopback, so that a wrong default can reach no cloud and no metadata service.
    pub elsewhere: Stub,
}

impl<'a> Agent<'a> {
    pub fn new(etcd: &'a Etcd, location: Value) -> Result<Self> {
        let elsewhere = Stub::start(|_, _| error(403, "LeftLoopback"))?;
        let metadata =
            ["GCE_METADATA_HOST", "GCE_METADATA_IP"].map(|name| (name, elsewhere.address.to_string()));
        let proxy = [("ALL_PROXY", elsewhere.url()), ("NO_PROXY", "127.0.0.1".into())];
        Ok(Self { etcd, location, mount: None, env: metadata.into_iter().chain(proxy).collect(), elsewhere })
    }

    /// An empty value counts as unset.
    pub fn env(&mut self, name: &'static str, value: impl ToString) -> &mut Self {
        self.env.insert(name, value.to_string());
        self
    }

    /// Sets a field of the location's only store.
    pub fn set(&mut self, field: &str, value: impl Into<Value>) -> &mut Self {
        self.location.as_object_mut().unwrap().values_mut().next().unwrap()[field] = value.into();
        self
    }

    fn file(&self, name: &str) -> String {
        let folder: Location = serde_json::from_value(self.location.clone()).unwrap();
        format!("--location={}", json!(folder.join(name)))
    }

    fn run(&self, args: &[&str]) -> Result<(Report, String), Fault> {
        let path = self.etcd.0.dir.path().join("report");
        _ = fs::remove_file(&path);
        let mut agent = Command::new(env!("CARGO_BIN_EXE_quorate-snapshot-controller"));
        agent.args(args).args(self.mount.iter().map(|mount| format!("--mount={}", mount.display())));
        let output = agent.env_clear().envs(&self.env).arg("--report").arg(&path).output().unwrap();
        let report = fs::read(path).unwrap_or_else(|_| panic!("{}", String::from_utf8_lossy(&output.stderr)));
        match serde_json::from_slice(&report).unwrap() {
            Report::Failed(fault) => Err(fault),
            report => Ok((report, String::from_utf8_lossy(&output.stdout).into())),
        }
    }

    /// Returns the file's size and checksum.
    pub fn save(&self, name: &str) -> Result<(u64, String), Fault> {
        let member = format!("--member={}", json!({"name": "m", "address": self.etcd.0.address}));
        match self
            .run(&["save", &format!("--destination={}", self.location), &format!("--file={name}"), &member])?
            .0
        {
            Report::Saved(saved) => Ok((saved.size, saved.checksum)),
            other => panic!("{other:?}"),
        }
    }

    /// Returns the size and checksum of the copy.
    pub fn fetch(&self, name: &str) -> Result<(u64, String), Fault> {
        let copy = self.etcd.0.dir.path().join("copy");
        self.run(&["fetch", &self.file(name), &format!("--to={}", copy.display())])?;
        let content = fs::read(copy).unwrap();
        let digest = ring::digest::digest(&ring::digest::SHA256, &content);
        let hex: String = digest.as_ref().iter().map(|byte| format!("{byte:02x}")).collect();
        Ok((content.len() as u64, format!("sha256:{hex}")))
    }

    pub fn remove(&self, name: &str) -> Result<(), Fault> {
        self.run(&["remove", &self.file(name)]).map(drop)
    }

    /// The names of the clusters' folders in a folder, and then those of its files, each with its size.
    pub fn list(&self, folder: &str) -> Result<Vec<String>, Fault> {
        let (_, output) = self.run(&["list", "--json", &self.file(folder)])?;
        let listing: Value = serde_json::from_str(&output).unwrap();
        let name = |uri: &Value| uri.as_str().unwrap().rsplit('/').next().unwrap().to_owned();
        let folders = listing["backups"].as_array().unwrap().iter().map(|it| name(&it["folder"]));
        let files = listing["otherFiles"].as_array().unwrap().iter();
        Ok(folders.chain(files.map(|it| format!("{} {}", name(&it["uri"]), it["sizeBytes"]))).collect())
    }

    /// Returns the file's size.
    #[track_caller]
    pub fn round_trip(&self, name: &str) -> u64 {
        let saved = self.save(name).unwrap();
        assert_eq!(self.fetch(name).unwrap(), saved);
        saved.0
    }

    /// Leaves `small.db` and `large.db`, which takes more than one part.
    pub fn does_everything(&self) -> Result<()> {
        const ODD: &str = "ns_db_0123abcd/ü +%41&=?#.db";
        let (small, odd) = (self.round_trip("small.db"), self.round_trip(ODD));
        assert!(small < 1 << 20);
        let listed = self.list("").unwrap();
        assert!(listed[0] == "ns_db_0123abcd" && listed.contains(&format!("small.db {small}")), "{listed:?}");
        assert_eq!(self.list("ns_db_0123abcd"), Ok(vec![format!("ü +%41&=?#.db {odd}")]));
        assert_eq!(self.list("ns_db"), Ok(Vec::new()));
        self.etcd.grow()?;
        assert!(self.round_trip("large.db") > 8 << 20);
        fails(self.save("small.db"), Cause::Exists, "already there");
        assert_eq!((self.remove(ODD), self.remove(ODD)), (Ok(()), Ok(())));
        fails(self.fetch(ODD), Cause::Missing, "there is no such file");
        assert!(self.elsewhere.requests().is_empty());
        Ok(())
    }
}

/// Returns the message.
#[track_caller]
pub fn fails<T: std::fmt::Debug>(outcome: Result<T, Fault>, cause: Cause, words: &str) -> String {
    let fault = outcome.unwrap_err();
    assert!(fault.cause == cause && fault.message.contains(words), "{fault:?}");
    fault.message
}
