//! Members that reach their memory limit.

use crate::prelude::*;

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "needs the lab"]
async fn an_oom_killed_member_starts_again_under_the_same_limit() -> Result<()> {
    let db = Cluster::start(json!({"replicas": 1, "resources": {"limits": {"memory": "192Mi"}}})).await?;
    let (before, etcd, value) = (db.ready().await?, db.etcd("db-0").await?, vec![7; 1 << 20]);
    db.write_marker().await?;
    eventually("etcd to run out of memory", async || {
        while etcd.put(b"large", &value).await.is_ok() {}
        ensure!(db.pods().await?.iter().any(quorate_core::pods::was_oom_killed), "it was not killed");
        Ok(())
    })
    .await?;
    eventually("a write", async || Ok(etcd.put(b"large", &value).await?)).await?;
    assert_eq!(ids(&db.ready().await?), ids(&before));
    assert!(db.has_marker().await?);
    Ok(())
}
