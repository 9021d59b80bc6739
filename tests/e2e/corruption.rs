//! A value that changes on a member's disk.

use std::time::Duration;

use quorate_core::Record;
use quorate_tests::within;

use crate::prelude::*;

/// Writes keys that `member` then reads from its database file.
///
/// etcd serves its last batch of writes from memory until the next write, even after it has committed them. So a
/// second batch follows the one that is to be changed.
async fn fill(db: &Cluster, member: &str) -> Result<()> {
    for prefix in ["precious", "later"] {
        db.fill("db-0", prefix).await?;
        db.on_disk(member, &format!("{prefix} 19")).await?;
    }
    Ok(())
}

/// Changes a value on a member's disk, and checks that the member serves the wrong value.
async fn corrupt_value(db: &Cluster, member: &str) -> Result<()> {
    db.change_on_disk(member, "precious 19", "spurious").await?;
    assert_eq!(db.contents_of(member).await?["precious/19"], "spurious 19");
    Ok(())
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "needs the lab"]
async fn a_follower_with_a_wrong_value_is_replaced_with_every_default() -> Result<()> {
    let db = Cluster::within(Namespace::new().await?, "db");
    db.ns.apply(&db.manifest_as_written(json!({})))?;
    db.ready().await?;
    db.elect("db-0").await?;
    fill(&db, "db-1").await?;
    let (before, timeline) = (db.contents().await?, db.timeline().await?);
    corrupt_value(&db, "db-1").await?;

    within(Duration::from_secs(300), "db-1 to be chosen", async || {
        timeline.disrupted().pop().context("nobody is")
    })
    .await?;
    assert_eq!(db.replaced("db-1").await?, ["db-0", "db-2", "db-3"]);
    assert!(timeline.showed("Degraded=True/Corrupt") && !timeline.showed("Available=False"));
    assert_eq!(db.contents().await?, before);
    assert!(Record::is_retired(&db.ns.api::<Claim>().get("data-db-1").await?.metadata));
    Ok(())
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "needs the lab"]
async fn a_corrupt_leader_is_replaced_although_etcd_blames_a_follower() -> Result<()> {
    let db = Cluster::start(json!({"options": {"extraArgs": ["--corrupt-check-time=3s"]}})).await?;
    db.elect("db-0").await?;
    fill(&db, "db-0").await?;
    let (before, timeline) = (db.contents().await?, db.timeline().await?);

    // etcd may notice before we have read it back, and then serves no read from that member again.
    let noticed = eventually("the alarm", async || {
        ensure!(timeline.showed("Available=False/Corrupt"));
        Ok(())
    });
    tokio::select! { done = corrupt_value(&db, "db-0") => done?, done = noticed => done? }
    assert_eq!(db.replaced("db-0").await?, ["db-1", "db-2", "db-3"]);
    assert!(timeline.showed("Available=False/Corrupt"));
    assert_eq!(db.contents().await?, before);
    assert!(Record::is_retired(&db.ns.api::<Claim>().get("data-db-0").await?.metadata));
    db.write_marker().await
}
