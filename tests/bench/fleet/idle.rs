//! What the cluster and member controllers use, and what they write, while nothing happens.

use std::{fs, path::PathBuf, time::Duration};

use anyhow::{Context, Result, ensure};
use quorate_tests::Namespace;
use serde_json::Value;
use tokio::time::{Instant, sleep};
use xtask::lab::Lab;

use super::table::Table;

/// Long enough for probing of the last cluster to back off, and for the memory used in its creation to be freed.
const SETTLE: Duration = Duration::from_secs(40);
/// Periodic reconciles and full probes are spread evenly over time, so a minute is a fair sample.
const SECONDS: u32 = 60;

/// The two leaders' directories in `/proc`.
pub struct Leaders([PathBuf; 2]);

impl Leaders {
    pub async fn find(ns: &Namespace) -> Result<Self> {
        let (cluster, member) =
            (ns.cluster_controller().leader().await?, ns.member_controller().leader().await?);
        Ok(Self(
            [ns.lab.program(&cluster)?, ns.lab.program(&member)?].map(|program| program.with_file_name("")),
        ))
    }

    /// The sum of a line of their `status`, such as `VmRSS:`.
    pub fn mebibytes(&self, line: &str) -> Result<f64> {
        let read = |process: &PathBuf| {
            let status = fs::read_to_string(process.join("status"))?;
            let kibibytes = status.lines().find_map(|it| it.strip_prefix(line)?.strip_suffix("kB"));
            Ok(kibibytes.context("/proc has no such line")?.trim().parse::<f64>()? / 1024.0)
        };
        self.0.iter().map(read).sum()
    }

    /// Those of the cluster controller.
    pub fn open_files(&self) -> Result<usize> {
        Ok(fs::read_dir(self.0[0].join("fd"))?.count())
    }

    /// The user and system time of every thread.
    pub fn cpu_seconds(&self) -> Result<f64> {
        let mut nanoseconds = 0.0;
        for process in &self.0 {
            for thread in fs::read_dir(process.join("task"))? {
                let line = fs::read_to_string(thread?.path().join("schedstat"))?;
                nanoseconds += line.split(' ').next().unwrap_or_default().parse::<f64>()?;
            }
        }
        Ok(nanoseconds / 1e9)
    }
}

/// The controllers' writes from now on, by the API server's audit log.
pub struct Writes {
    log: PathBuf,
    from: usize,
}

impl Writes {
    pub fn from_now(lab: &Lab) -> Result<Self> {
        Ok(Self { log: lab.audit_log(), from: fs::metadata(lab.audit_log())?.len().try_into()? })
    }

    pub fn except_leases(&self) -> Result<Vec<String>> {
        let log = fs::read(&self.log)?;
        let lines = log.get(self.from..).unwrap_or_default().split(|byte| *byte == b'\n');
        let entries = lines.filter_map(|line| serde_json::from_slice::<Value>(line).ok());
        let (leases, others): (Vec<_>, Vec<_>) =
            entries.partition(|entry| entry["objectRef"]["resource"] == "leases");
        ensure!(!leases.is_empty(), "the audit log does not even show the Leases being renewed");
        Ok(others.iter().map(|entry| format!("{} {}", entry["verb"], entry["requestURI"])).collect())
    }
}

#[derive(Clone, Copy)]
pub struct Idle {
    pub mebibytes: f64,
    pub percent: f64,
}

impl Idle {
    pub fn target(mebibytes: f64) -> Self {
        Self { mebibytes, percent: 25.0 }
    }

    /// A limit for a second measurement: this one, plus the usual noise.
    pub fn with_noise(self) -> Self {
        Self { mebibytes: self.mebibytes * 1.05, percent: self.percent * 1.1 + 0.2 }
    }

    pub fn min(self, other: Self) -> Self {
        Self { mebibytes: self.mebibytes.min(other.mebibytes), percent: self.percent.min(other.percent) }
    }
}

pub async fn measure(ns: &Namespace, table: &mut Table, name: &str, limit: Option<Idle>) -> Result<Idle> {
    sleep(SETTLE).await;
    let (leaders, writes) = (Leaders::find(ns).await?, Writes::from_now(&ns.lab)?);
    let (start, cpu, mut mebibytes) = (Instant::now(), leaders.cpu_seconds()?, 0.0_f64);
    for _ in 0..SECONDS {
        sleep(Duration::from_secs(1)).await;
        mebibytes = mebibytes.max(leaders.mebibytes("VmRSS:")?);
    }
    let percent = (leaders.cpu_seconds()? - cpu) / start.elapsed().as_secs_f64() * 100.0;
    table.add(&format!("{name}: resident"), mebibytes, "MiB", limit.map(|limit| limit.mebibytes));
    table.add(
        &format!("{name}: of which not the programs' files"),
        leaders.mebibytes("RssAnon:")?,
        "MiB",
        None,
    );
    table.add(&format!("{name}: CPU"), percent, "% of a core", limit.map(|limit| limit.percent));
    table.count(&format!("{name}: writes other than Leases"), &writes.except_leases()?);
    Ok(Idle { mebibytes, percent })
}
