//! What a client sees while members come and go.

use crate::prelude::*;

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "needs the lab"]
async fn a_client_with_no_retries_sees_no_failure() -> Result<()> {
    let db = Cluster::start(json!({"maintenance": {"minReclaimable": "1Mi"}})).await?;
    db.elect("db-0").await?;
    let (client, timeline) = (db.no_retry_client().await?, db.timeline().await?);

    db.edit(json!({"options": {"snapshotCount": 5000}})).await?;
    db.ready().await?;
    assert_eq!(timeline.stopped(), timeline.drained());
    client.verify("a roll").await?;

    db.ns.kubectl(r#"patch etcdmember db-0 --type=merge --patch={"spec":{"decommission":true}}"#)?;
    db.replaced("db-0").await?;
    client.verify("a replacement").await?;

    let (etcd, timeline) = (db.etcd("db-1").await?, db.timeline().await?);
    for _ in 0..40 {
        eventually("a write", async || Ok(etcd.put(b"churn", &vec![0; 1 << 20]).await?)).await?;
    }
    compact(&etcd).await?;
    eventually("each member's turn", async || {
        ensure!(timeline.drained().len() >= 3, "so far {:?}", timeline.drained());
        Ok(())
    })
    .await?;
    db.ready().await?;
    client.verify("a defragmentation").await?;

    db.edit(json!({"replicas": 1})).await?;
    db.ready().await?;
    client.verify("a scale-down").await
}
