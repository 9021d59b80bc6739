//! Tests that crash the controller.

use super::{managed, rotate, rotated};
use crate::prelude::*;

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "needs the lab"]
async fn a_rotation_resumes_after_a_crash_in_each_of_its_rolls() -> Result<()> {
    let spec = json!({"replicas": 1, "tls": managed(json!({"caOverlap": "0s"})), "auth": {"enabled": true}});
    let db = Cluster::start(spec).await?;
    let (old, timeline) = (db.ns.files("db-client-tls").await?, db.timeline().await?);
    rotate(&db, "now")?;
    for roll in 1..=2 {
        eventually("a roll", async || (timeline.stopped().len() >= roll).then_some(()).context("none came"))
            .await?;
        db.ns.cluster_controller().crash().await?;
    }
    rotated(&db, "db-client-tls", &old).await?;
    db.etcd("db-0").await?.read().await?;
    assert!(old.dial(&db.pod("db-0").await?)?.read().await.is_err());
    Ok(())
}
