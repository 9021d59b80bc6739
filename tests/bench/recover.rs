//! Each recovery of three members, from applying the request until one serves, and until all three do.

use std::fs;

use anyhow::{Result, ensure};
use quorate_core::recovery::RecoveryPhase::Complete;
use quorate_tests::{Cluster, s3::S3};
use serde_json::{Value, json};
use tokio::time::Instant;

use crate::floor::{Script, Source};
use crate::results::{By, Measurement, Results};

const SURVIVOR: [Measurement; 2] = [
    Measurement::of("Recover from a survivor: serving").within(10),
    Measurement::of("Recover from a survivor: three voters").within(20),
];
const SNAPSHOT: [Measurement; 2] = [
    Measurement::of("Recover from a snapshot: serving").within(10),
    Measurement::of("Recover from a snapshot: three voters").within(20),
];

pub async fn measure(results: &mut Results) -> Result<()> {
    let (db, s3) = (Cluster::start(json!({})).await?, S3::start().await?);
    db.fill("db-0", "key").await?;
    let (before, snapshot) = (db.contents().await?, fs::read(db.save(&s3, "bench").await?)?);

    db.ns.kubectl("delete etcdmembers --all")?;
    let request = db.advice("volumes").await?;
    let recover = async { db.recover(&request, Complete).await.map(drop) };
    results.time(Measurement::of("Recover from volumes").within(10), By::Quorate, recover).await?;
    ensure!(db.contents().await? == before, "the keys differ");

    let mut time = async |[serving, complete]: [Measurement; 2], request: Value| {
        let start = Instant::now();
        db.ns.apply(&request)?;
        db.until("a member to serve", |status| status.ready_members > 0).await?;
        results.add(serving, By::Quorate, start.elapsed());
        db.until("three to serve", |status| status.ready_members == 3).await?;
        results.add(complete, By::Quorate, start.elapsed());
        db.recover(&request, Complete).await?;
        ensure!(db.contents().await? == before, "the keys differ");
        Ok(())
    };
    db.wipe(&["db-1", "db-2"]).await?;
    db.says("Available=False/QuorumLost", "The data survives on db-0").await?;
    time(SURVIVOR, db.advice("survivor").await?).await?;
    db.wipe(&["db-0", "db-3", "db-4"]).await?;
    let mut request = db.advice("snapshot").await?;
    request["spec"]["from"]["snapshot"] = json!({"source": s3.location("bench")});
    time(SNAPSHOT, request).await?;
    db.ns.delete_and_wait()?;

    let mut script = Script::new(false).await?;
    script.create().await?;
    for ([serving, complete], source) in
        [(SURVIVOR, Source::Survivor), (SNAPSHOT, Source::Snapshot(snapshot))]
    {
        script.db.wipe(&[&script.members[1], &script.members[2]]).await?;
        let start = Instant::now();
        script.recover(source).await?;
        results.add(serving, By::Script, start.elapsed());
        script.add().await.and(script.add().await)?;
        results.add(complete, By::Script, start.elapsed());
    }
    script.db.ns.delete_and_wait()
}
