//! Volumes that fill up.

use crate::prelude::*;

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "needs the lab"]
async fn a_full_disk_is_reported_and_growing_the_volume_fixes_it() -> Result<()> {
    let db = Cluster::start(json!({"replicas": 1, "storage": {"size": "1Gi"}})).await?;
    let (before, etcd) = (db.ready().await?, db.etcd("db-0").await?);
    db.write_marker().await?;
    db.fill_volume("db-0", 1 << 20).await?;
    eventually("etcd to stay down", async || {
        for serial in 0..100 {
            if etcd.put(format!("big/{serial}").as_bytes(), &vec![7; 1 << 20]).await.is_err() {
                break;
            }
        }
        let conditions = db.status().await?.conditions;
        ensure!(conditions[0].reason == "DiskFull", "{:?}", conditions[0]);
        Ok(())
    })
    .await?;
    db.says("SpaceAvailable=False/DiskFull", "Raise spec.storage.size").await?;

    db.edit(json!({"storage": {"size": "3Gi"}})).await?;
    db.shows("SpaceAvailable=True/WithinQuota").await?;
    assert_eq!(ids(&db.ready().await?), ids(&before));
    assert!(db.has_marker().await?);
    Ok(())
}

mod full {
    use super::*;

    #[tokio::test(flavor = "multi_thread", worker_threads = 1)]
    #[ignore = "needs the lab"]
    async fn the_log_of_one_large_key_fits_a_small_volume() -> Result<()> {
        let db = Cluster::start(json!({"replicas": 1, "storage": {"size": "1Gi"}})).await?;
        let (etcd, processes, value) = (db.etcd("db-0").await?, db.processes().await?, vec![7; 200_000]);
        // More than the whole volume. Writes are refused at the quota, until Quorate has made room.
        for _ in 0..5500 {
            eventually("a write", async || Ok(etcd.put(b"large", &value).await?)).await?;
        }
        let volume = db.ready().await?.volume.context("status has no volume")?;
        assert!(
            volume.measured && volume.used_bytes > 128_000_000 && volume.capacity_bytes <= 1 << 30,
            "{volume:?}"
        );
        assert_eq!(db.processes().await?, processes);
        Ok(())
    }
}
