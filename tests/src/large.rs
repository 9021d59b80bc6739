//! Takes a large database through every operation that copies or rewrites it, while clients write.

use std::{collections::BTreeSet, time::Duration};

use anyhow::{Context, Result, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use quorate_core::recovery::EtcdRecovery;
use quorate_core::{ConditionType, EtcdClusterStatus, Truth, truth_of};
use quorate_etcd::kv::{Value, Write};
use serde_json::json;
use tokio::time::Instant;

use crate::{Cluster, Timeline, eventually, s3::S3, within};

pub const OPERATIONS: [&str; 6] =
    ["Grow from one to three", "Roll three", "Replace one", "Back up", "Restore three", "Defragment three"];

const VALUE_BYTES: usize = 4000;
const KEYS_PER_BATCH: usize = 128;
/// Only so that a run ends. Quorate's own deadlines are what is tested.
const PATIENCE: Duration = Duration::from_secs(1800);

/// Returns how long each of the [`OPERATIONS`] took.
pub async fn run(bytes: i64) -> Result<Vec<Duration>> {
    // This volume gives a quota of 5.3 GiB. The wait between the members of a roll is the default.
    let db =
        &Cluster::start(json!({"replicas": 1, "minReadySeconds": 10, "storage": {"size": "24Gi"}})).await?;
    let (s3, batches) = (S3::start().await?, fill(db, bytes).await?);
    s3.grant(&db.ns)?;
    let (client, writer, timeline) = (db.no_retry_client().await?, db.writer().await?, db.timeline().await?);
    let mut times = Vec::new();
    let mut time = |start: Instant| {
        eprintln!(
            "{} MB: {}: {:.1} s",
            bytes / 1_000_000,
            OPERATIONS[times.len()],
            start.elapsed().as_secs_f64()
        );
        times.push(start.elapsed());
    };
    let is = |type_, status: &EtcdClusterStatus| truth_of(&status.conditions, type_) == Truth::True;
    let is_ready = |status: &EtcdClusterStatus| is(ConditionType::Ready, status);

    for edit in [json!({"replicas": 3}), json!({"options": {"autoCompactionRetention": "2h"}})] {
        let start = Instant::now();
        db.edit(edit).await?;
        until(db, is_ready).await.map(|()| time(start))?;
        ensure_no_restart(db).await?;
    }
    let start = Instant::now();
    db.ns.kubectl(r#"patch etcdmember db-0 --type=merge --patch={"spec":{"decommission":true}}"#)?;
    until(db, |it| is_ready(it) && it.members.iter().all(|it| it.name != "db-0"))
        .await
        .map(|()| time(start))?;
    let start = Instant::now();
    db.edit(json!({"backup": {"continuous": {}, "destination": s3.location("")}})).await?;
    until(db, |it| is(ConditionType::BackedUp, it)).await.map(|()| time(start))?;
    // A run is long, so it goes on past a failed request.
    let requests = client.verify("growth, a roll, a replacement and a backup").await;
    ensure_no_restart(db).await?;
    ensure_available(&timeline)?;

    // A restore loses the writes after its point, and stops the cluster for a moment.
    let written = writer.verify().await?;
    s3.holds_revision(db.etcd("db-1").await?.head().await?.revision).await?;
    let (writer, start) = (db.writer().await?, Instant::now());
    db.ns.apply(&db.request("restore", json!({"backup": {}}), true).await?)?;
    within(PATIENCE, "the restore", async || {
        ensure!(!db.ns.api::<EtcdRecovery>().get("restore").await?.is_open());
        Ok(())
    })
    .await?;
    until(db, is_ready).await.map(|()| time(start))?;
    writer.is_writing().await?;
    ensure!(db.ready().await?.incarnation == Some(2), "the restore failed");
    ensure_no_restart(db).await?;
    for member in db.ready().await?.members {
        ensure_whole(db, &member.name, batches, &written.keys).await?;
    }
    // This frees the disk of the lab, which holds the old members and the backup too.
    db.edit(json!({"backup": null})).await?;
    db.ns.kubectl("delete pvc data-db-1 data-db-2 data-db-3")?;
    drop((client, writer, s3));

    let (client, writer, after) = (db.no_retry_client().await?, db.writer().await?, db.timeline().await?);
    delete_most(db, batches).await?;
    let start = Instant::now();
    let is_small =
        |status: &EtcdClusterStatus| status.database.is_some_and(|it| it.size_bytes < bytes * 6 / 10);
    until(db, |it| is_ready(it) && is_small(it)).await.map(|()| time(start))?;
    requests.and(client.verify("defragmentation").await)?;
    writer.verify().await?;
    ensure_no_restart(db).await?;
    ensure_available(&after)?;
    let events = db.ns.kubectl("get events --field-selector=reason=DeadlineExceeded --output=name")?;
    ensure!(events.is_empty() && !timeline.showed("Progressing=False/DeadlineExceeded"), "a deadline fired");
    db.ns.delete_and_wait().map(|()| times)
}

async fn until(db: &Cluster, holds: impl Fn(&EtcdClusterStatus) -> bool) -> Result<()> {
    within(PATIENCE, "an operation to end", async || {
        let status = db.status().await?;
        holds(&status).then_some(()).with_context(|| format!("the status is {:#}", json!(status)))
    })
    .await
}

async fn ensure_no_restart(db: &Cluster) -> Result<()> {
    let processes = db.processes().await?;
    ensure!(processes.iter().all(|(.., restarts)| *restarts == 0), "a container restarted: {processes:?}");
    Ok(())
}

fn ensure_available(timeline: &Timeline) -> Result<()> {
    ensure!(
        !timeline.showed("Available=False") && !timeline.showed("Available=Unknown"),
        "it was unavailable"
    );
    Ok(())
}

/// It has every key of the writer's, and every large value.
async fn ensure_whole(db: &Cluster, member: &str, batches: usize, written: &[String]) -> Result<()> {
    let (etcd, value) = (db.etcd(member).await?.within(Duration::from_secs(60)), value());
    let stored: BTreeSet<_> = etcd.range(b"load/", b"load0").await?.into_iter().map(|(key, _)| key).collect();
    ensure!(written.iter().all(|key| stored.contains(key.as_bytes())), "{member} lacks a write");
    for batch in 0..batches {
        let pairs = etcd.range(key(batch, 0).as_bytes(), key(batch + 1, 0).as_bytes()).await?;
        let is_whole = pairs.len() == KEYS_PER_BATCH && pairs.iter().all(|(_, bytes)| *bytes == value.bytes);
        ensure!(is_whole, "{member} lacks part of the batch {batch}");
    }
    Ok(())
}

fn value() -> Value {
    let mut bytes = vec![0; VALUE_BYTES];
    fastrand::Rng::with_seed(1).fill(&mut bytes);
    Value { bytes, lease: 0 }
}

fn key(batch: usize, serial: usize) -> String {
    format!("large/{batch:06}/{serial:03}")
}

/// Returns the number of batches.
async fn fill(db: &Cluster, bytes: i64) -> Result<usize> {
    const AT_ONCE: usize = 16;
    let etcd = &db.etcd("db-0").await?.within(Duration::from_secs(60));
    let value = &value();
    let write = async |batch| {
        let keys: Vec<_> = (0..KEYS_PER_BATCH).map(|serial| key(batch, serial)).collect();
        let writes =
            keys.iter().map(|key| Write { key: key.as_bytes(), mod_revision: 0, value: Some(value) });
        let writes: Vec<_> = writes.collect();
        eventually("a batch", async || Ok(etcd.write_guarded(&writes).await.map(drop)?)).await
    };
    let mut batches = 0;
    while etcd.status().await?.store.in_use < bytes {
        stream::iter(batches..batches + AT_ONCE).map(Ok).try_for_each_concurrent(2, write).await?;
        batches += AT_ONCE;
    }
    Ok(batches)
}

/// Deletes 60% of the keys, a few at a time, and compacts.
async fn delete_most(db: &Cluster, batches: usize) -> Result<()> {
    for tens in 0..batches * 6 / 10 / 10 {
        eventually("a deletion", async || db.etcdctl(&format!("del --prefix large/{tens:05}"))).await?;
    }
    let etcd = db.etcd(&db.ready().await?.leader.context("there is no leader")?).await?;
    Ok(etcd.within(PATIENCE).compact(etcd.head().await?.revision).await?)
}
