//! Continuous backup: the agent's lag and memory under load, and how fast a restore applies changes.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use std::{fs, ops::Range, process::Command};

use anyhow::{Context, Result, bail, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::api::core::v1::Pod;
use kube::{ResourceExt, api::ListParams};
use quorate_core::snapshot::{BACKUP_LABEL, Continuous};
use quorate_etcd::{Client, kv};
use quorate_snapshot_controller::agent::backup::layout;
use quorate_tests::{Cluster, s3::S3};
use serde::Deserialize;
use serde_json::json;
use tokio::task::block_in_place;
use tokio::time::{sleep, sleep_until};
use xtask::shell::Run;

use crate::history::{self, KEYS, REVISIONS, VALUE};
use crate::report::{print_table, with_verdict};
use crate::sample::{Sample, highest_peak, median, on_claim, peak_of};

const WRITES_A_SECOND: u32 = 1000;
const LOAD_SECONDS: u32 = 40;
/// The rate counts until the last acknowledgement, so it is always a little under the rate of requests.
const LEAST_WRITES_A_SECOND: f64 = 980.0;
const AGENT_MEBIBYTES: f64 = 32.0;
const LAG_OVER_INTERVAL: Duration = Duration::from_secs(1);
const LISTING_PAUSE: Duration = Duration::from_millis(100);
const LEAST_REVISIONS_A_SECOND: f64 = 100_000.0;
/// How much more memory a restore may need for a database that is a hundred times as large.
const GROWTH_MEBIBYTES: f64 = 4.0;

/// Prints two tables, and returns whether the targets were met.
pub async fn measure(runs: u8) -> Result<bool> {
    // Take the second measurement even if the first fails.
    let (followed, applied) = (measure_following(runs).await, measure_applying(runs).await);
    if let Err(error) = &applied {
        eprintln!("Cannot measure a restore: {error:#}");
    }
    Ok(followed? & applied?)
}

async fn start() -> Result<(Cluster, Client)> {
    let db = Cluster::start(json!({"replicas": 1, "storage": {"size": "8Gi"}})).await?;
    let client = db.etcd("db-0").await?.within(Duration::from_secs(60));
    Ok((db, client))
}

/// Creates keys in one transaction, and returns its revision.
async fn create(client: &Client, keys: &[String], size: usize) -> Result<i64> {
    let value = kv::Value { bytes: vec![7; size], lease: 0 };
    let writes =
        keys.iter().map(|key| kv::Write { key: key.as_bytes(), mod_revision: 0, value: Some(&value) });
    client.write_guarded(&writes.collect::<Vec<_>>()).await?.context("a key already exists")
}

/// Grows the database from one size to another. It has many keys, so that memory for each key would show.
async fn fill(client: &Client, megabytes: Range<usize>) -> Result<()> {
    // Two values fill a page, so a megabyte is four transactions.
    let transactions = stream::iter(4 * megabytes.start..4 * megabytes.end).map(async |batch| {
        let keys: Vec<_> = (0..122).map(|serial| format!("base/{batch:04}/{serial:03}")).collect();
        create(client, &keys, 1800).await.map(drop)
    });
    transactions.buffer_unordered(4).try_collect().await
}

struct Followed {
    writes_a_second: f64,
    worst_lag: Duration,
    mebibytes: f64,
    folds: usize,
}

async fn measure_following(runs: u8) -> Result<bool> {
    let (limit, mut rows, mut all_met) =
        (Continuous::default().interval() + LAG_OVER_INTERVAL, Vec::new(), true);
    for _ in 0..runs {
        let Followed { writes_a_second, worst_lag, mebibytes, folds } = follow().await?;
        let figures = [
            (format!("{writes_a_second:.0}"), writes_a_second >= LEAST_WRITES_A_SECOND),
            (format!("{:.2} s", worst_lag.as_secs_f64()), worst_lag <= limit),
            (format!("{mebibytes:.1} MiB"), mebibytes < AGENT_MEBIBYTES),
            (folds.to_string(), folds > 0),
        ];
        all_met &= figures.iter().all(|(_, is_met)| *is_met);
        rows.push(figures.map(|(figure, is_met)| with_verdict(figure, is_met)));
    }
    let header = [
        &*format!("Writes a second, at least {LEAST_WRITES_A_SECOND}"),
        &format!("Worst lag, at most {} s", limit.as_secs()),
        &format!("The agent's peak resident, under {AGENT_MEBIBYTES} MiB"),
        "Folds under load, at least 1",
    ];
    print_table(&header, rows);
    Ok(all_met)
}

async fn follow() -> Result<Followed> {
    let ((db, client), s3) = (start().await?, S3::start().await?);
    fill(&client, 0..100).await?;
    s3.grant(&db.ns)?;
    // This age makes a fold due every 20 s.
    let backup = json!({"continuous": {}, "destination": s3.location("bench"), "retention": {"age": "20s"}});
    db.edit(json!({"backup": backup})).await?;
    db.shows("BackedUp=True/BackupCurrent").await?;
    let agent = agent_pod(&db).await?;

    let (started, mut listed) = (Instant::now(), Listed::default());
    let writer = tokio::spawn(write_steadily(client, started));
    while !writer.is_finished() {
        listed.update(&s3).await?;
    }
    let acknowledged = writer.await??;
    let ended = acknowledged.iter().map(|(_, time)| *time).max().context("nothing was written")?;
    let mut worst_lag = Duration::ZERO;
    for (revision, time) in &acknowledged {
        let stored = loop {
            match listed.when(*revision) {
                Some(stored) => break stored,
                None if ended.elapsed() < Duration::from_secs(60) => listed.update(&s3).await?,
                None => bail!("no file of changes has revision {revision}:\n{}", log(&db, &agent)?),
            }
        };
        worst_lag = worst_lag.max(stored.saturating_duration_since(*time));
    }

    let (mebibytes, log) =
        (db.ns.lab.peak_resident_bytes(&agent)? as f64 / f64::from(1 << 20), log(&db, &agent)?);
    ensure!(agent_pod(&db).await?.uid() == agent.uid(), "the agent's Pod was replaced");
    // An agent that cannot fold takes a snapshot of a member instead, and the file's name does not show that.
    let downloads = log.matches(", from a member").count();
    let folds = listed.snapshots.values().filter(|time| **time <= ended).count().saturating_sub(downloads);
    ensure!(downloads > 0, "the agent's log does not show its first snapshot:\n{log}");
    if folds == 0 || downloads > 1 {
        eprintln!("The agent did not fold as expected:\n{log}");
    }
    let writes_a_second = acknowledged.len() as f64 / (ended - started).as_secs_f64();
    db.ns.delete_and_wait().map(|()| Followed { writes_a_second, worst_lag, mebibytes, folds })
}

/// Fails if the agent has restarted, which resets its peak memory.
async fn agent_pod(db: &Cluster) -> Result<Pod> {
    let pods = db.ns.api::<Pod>().list(&ListParams::default().labels(BACKUP_LABEL)).await?;
    let pod = pods.into_iter().next().context("the agent has no Pod")?;
    let containers = pod.status.as_ref().and_then(|status| status.container_statuses.as_ref());
    ensure!(containers.into_iter().flatten().all(|it| it.restart_count == 0), "the agent has restarted");
    Ok(pod)
}

fn log(db: &Cluster, pod: &Pod) -> Result<String> {
    db.ns.kubectl(&format!("logs {}", pod.name_any()))
}

/// Returns each write's revision, and when etcd acknowledged it. A slow write does not delay the next.
async fn write_steadily(client: Client, start: Instant) -> Result<Vec<(i64, Instant)>> {
    let due = stream::iter(0..WRITES_A_SECOND * LOAD_SECONDS).then(move |serial| async move {
        sleep_until((start + Duration::from_secs(1) * serial / WRITES_A_SECOND).into()).await;
        serial
    });
    let writes = due.map(move |serial| {
        let client = client.clone();
        async move { Ok((create(&client, &[format!("load/{serial:06}")], VALUE).await?, Instant::now())) }
    });
    writes.buffer_unordered(256).try_collect().await
}

/// When the first listing that had each file ended.
#[derive(Default)]
struct Listed {
    /// By the revision that a file follows, and its last.
    changes: BTreeMap<(i64, i64), Instant>,
    /// By revision.
    snapshots: BTreeMap<i64, Instant>,
}

impl Listed {
    async fn update(&mut self, s3: &S3) -> Result<()> {
        let (keys, now) = (s3.keys()?, Instant::now());
        for name in keys.iter().filter_map(|key| key.rsplit('/').next()) {
            if let Some(range) = layout::parse_changes(name) {
                self.changes.entry((range.from.revision, range.to.revision)).or_insert(now);
            } else if let Some(point) = layout::parse_snapshot(name) {
                self.snapshots.entry(point.revision).or_insert(now);
            }
        }
        sleep(LISTING_PAUSE).await;
        Ok(())
    }

    fn when(&self, revision: i64) -> Option<Instant> {
        let covering = self.changes.iter().filter(|((from, to), _)| *from < revision && revision <= *to);
        covering.map(|(_, time)| *time).min()
    }
}

async fn measure_applying(runs: u8) -> Result<bool> {
    let (db, client) = start().await?;
    let agent = db.ns.lab.program(&db.ns.snapshot_controller().leader().await?)?;
    let dir = tempfile::tempdir_in(db.ns.lab.dir())?;
    let save = async |megabytes: Range<usize>| -> Result<PathBuf> {
        let file = dir.path().join(format!("{}.db", megabytes.end));
        fill(&client, megabytes).await?;
        db.etcdctl(&format!("snapshot save {}", file.display())).map(|_| file)
    };
    let (small, large) = (save(0..10).await?, save(10..1000).await?);
    db.ns.delete_and_wait()?;

    let (mut rows, mut all_met, mut limit) = (Vec::new(), true, f64::NAN);
    for (snapshot, compacts) in [(&small, false), (&small, true), (&large, true)] {
        let samples = block_in_place(|| apply(&agent, snapshot, compacts, runs))?;
        let (seconds, peak) = (median(&samples), highest_peak(&samples).unwrap_or(f64::NAN));
        let rate = REVISIONS as f64 / seconds;
        let (mut speed, mut memory) = (format!("{rate:.0}"), format!("{peak:.1} MiB"));
        // With the large snapshot, much of the time goes to copying, checking and rewriting that.
        let (figure, is_met) = if *snapshot == small {
            limit = limit.max(peak + GROWTH_MEBIBYTES);
            (&mut speed, rate >= LEAST_REVISIONS_A_SECOND)
        } else {
            (&mut memory, peak <= limit)
        };
        (*figure, all_met) = (with_verdict(&figure, is_met), all_met && is_met);
        let (megabytes, compacts) =
            (snapshot.metadata()?.len() / 1_000_000, if compacts { "Yes" } else { "No" });
        rows.push([format!("{megabytes} MB"), compacts.into(), format!("{seconds:.2} s"), speed, memory]);
    }
    let header = [
        "A million generated revisions, on a snapshot of",
        "Compacted",
        "Median",
        &format!("Revisions a second, at least {LEAST_REVISIONS_A_SECOND}"),
        &format!("Peak resident, at most {GROWTH_MEBIBYTES} MiB over the small snapshot's"),
    ];
    print_table(&header, rows);
    Ok(all_met)
}

/// Restores the latest point of a backup that starts with this snapshot, and checks the result.
fn apply(agent: &Path, snapshot: &Path, compacts: bool, runs: u8) -> Result<Vec<Sample>> {
    let dir = tempfile::tempdir_in(snapshot.parent().context("it has no folder")?)?;
    let (claim, restored, base) = (dir.path().join("claim"), dir.path().join("db"), status(snapshot)?);
    history::write(&claim, snapshot, base.revision, compacts)?;
    let sample = |_| {
        // Neither the files that were just written nor the last result may slow this run.
        _ = fs::remove_file(&restored);
        Command::new("sync").arg("--file-system").arg(&claim).run()?;
        let mut fetch = Command::new(agent);
        fetch.args(["fetch", "--backup={}", &format!("--location={}", on_claim())]);
        let start = Instant::now();
        let peak = peak_of(fetch.arg("--mount").arg(&claim).arg("--to").arg(&restored))?;
        Ok((start.elapsed().as_secs_f64(), Some(peak)))
    };
    let samples = (0..runs).map(sample).collect::<Result<_>>()?;
    let expected = Status { revision: base.revision + REVISIONS, total_key: base.total_key + KEYS };
    let found = status(&restored)?;
    ensure!(found == expected, "the restored snapshot has {found:?}, not {expected:?}");
    Ok(samples)
}

#[derive(Debug, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Status {
    revision: i64,
    /// Since etcd 3.6, the keys that exist, and not their versions.
    total_key: i64,
}

fn status(snapshot: &Path) -> Result<Status> {
    let json =
        Command::new("etcdutl").args(["snapshot", "status", "--write-out=json"]).arg(snapshot).read()?;
    Ok(serde_json::from_str(&json)?)
}
