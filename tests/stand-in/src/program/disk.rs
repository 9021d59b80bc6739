//! What a broker keeps in its data directory.

use std::{
    collections::BTreeSet,
    fs, io,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use quorate_redpanda::{DiskSpace, NodeId};
use quorate_redpanda_stand_in::Cluster;
use serde::{Deserialize, Serialize};

/// A broker's copy of the cluster's state. Of two copies, the one with the greater stamp wins.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Log {
    pub stamp: Stamp,
    pub cluster: Cluster,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Stamp {
    pub term: u64,
    pub leader: NodeId,
    pub offset: u64,
}

/// Each record's topic, time and text. Brokers only add to each other's, so a record that a majority has is safe
/// whoever leads.
pub type Records = BTreeSet<(String, i64, String)>;

/// The starts since the last clean stop.
#[derive(Serialize, Deserialize)]
pub struct Starts {
    pub count: u32,
    /// The `redpanda.yaml` of the last one, and its time.
    pub config: String,
    pub at: i64,
}

#[derive(Clone)]
pub struct Disk {
    dir: PathBuf,
    pub uuid: String,
}

impl Disk {
    /// An empty directory gets a new UUID.
    pub fn open(dir: &Path) -> Result<Self> {
        let mut disk = Self { dir: dir.into(), uuid: String::new() };
        disk.uuid = disk.read("uuid")?.map_or_else(new_uuid, Ok)?;
        fs::create_dir_all(dir).with_context(|| format!("cannot create {}", dir.display()))?;
        disk.write("uuid", &disk.uuid)?;
        Ok(disk)
    }

    /// The node whose data is in a directory that another process has open.
    pub fn node(dir: &Path) -> Result<Option<NodeId>> {
        let disk = Self { dir: dir.into(), uuid: String::new() };
        Ok(disk.log()?.zip(disk.read("uuid")?).and_then(|(log, uuid)| log.cluster.id_of(&uuid)))
    }

    pub fn log(&self) -> Result<Option<Log>> {
        let text = self.read("controller.json")?;
        text.map(|text| serde_json::from_str(&text).context("the controller log is corrupt")).transpose()
    }

    pub fn store(&self, log: &Log) -> Result<()> {
        self.write("controller.json", &serde_json::to_string(log)?)
    }

    pub fn records(&self) -> Result<Records> {
        Ok(self
            .read("records.json")?
            .map(|text| serde_json::from_str(&text))
            .transpose()?
            .unwrap_or_default())
    }

    pub fn add_records(&self, more: Records) -> Result<()> {
        let known = self.records()?;
        if more.is_subset(&known) {
            Ok(())
        } else {
            self.write("records.json", &serde_json::to_string(&(&known | &more))?)
        }
    }

    pub fn starts(&self) -> Result<Option<Starts>> {
        Ok(self.read("startup_log")?.and_then(|text| serde_json::from_str(&text).ok()))
    }

    pub fn store_starts(&self, starts: Option<Starts>) -> Result<()> {
        self.write("startup_log", &serde_json::to_string(&starts)?)
    }

    pub fn space(&self) -> Option<DiskSpace> {
        let found = rustix::fs::statvfs(&self.dir).ok()?;
        let bytes = |blocks: u64| (blocks * found.f_frsize).cast_signed();
        Some(DiskSpace { free: bytes(found.f_bavail), total: bytes(found.f_blocks) })
    }

    fn read(&self, name: &str) -> Result<Option<String>> {
        match fs::read_to_string(self.dir.join(name)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            read => read.map(Some).with_context(|| format!("cannot read {}", self.dir.display())),
        }
    }

    fn write(&self, name: &str, text: &str) -> Result<()> {
        let partial = self.dir.join("partial");
        let written = fs::write(&partial, text).and_then(|()| fs::rename(partial, self.dir.join(name)));
        written.with_context(|| format!("cannot write to {}", self.dir.display()))
    }
}

pub fn new_uuid() -> Result<String> {
    Ok(fs::read_to_string("/proc/sys/kernel/random/uuid")?.trim().into())
}
