//! Each recovery of three members, from applying the request until it is complete.

use anyhow::{Result, ensure};
use quorate_core::recovery::RecoveryPhase::Complete;
use quorate_tests::{Cluster, s3::S3};
use serde_json::{Value, json};
use tokio::time::Instant;

use crate::results::Results;

pub async fn measure(results: &mut Results) -> Result<()> {
    let (db, s3) = (Cluster::start(json!({})).await?, S3::start().await?);
    db.fill("db-0", "key").await?;
    let before = db.contents().await?;
    db.save(&s3, "bench").await?;
    let mut time = async |name, request: Value| {
        let start = Instant::now();
        db.recover(&request, Complete).await?;
        results.add(name, Some(30), start.elapsed());
        ensure!(db.contents().await? == before, "{name}: the keys differ");
        Ok(())
    };

    db.ns.kubectl("delete etcdmembers --all")?;
    time("Recovery from volumes", db.advice("volumes").await?).await?;
    db.wipe(&["db-1", "db-2"]).await?;
    db.says("Available=False/QuorumLost", "The data survives on db-0").await?;
    time("Recovery from a survivor", db.advice("survivor").await?).await?;
    db.wipe(&["db-0", "db-3", "db-4"]).await?;
    let mut request = db.advice("snapshot").await?;
    request["spec"]["from"]["snapshot"] = json!({"source": s3.location("bench")});
    time("Recovery from a snapshot", request).await?;
    db.ns.delete_and_wait()
}
