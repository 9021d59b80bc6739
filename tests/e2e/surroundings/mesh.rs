//! A sidecar in every Pod, and a network that comes up only with it.

use quorate_core::recovery::RecoveryPhase::Complete;
use quorate_tests::admission::{Sidecar, mesh};
use quorate_tests::s3::S3;

use super::{measures_its_volumes, snapshot};
use crate::prelude::*;

async fn snapshots_and_restores_work(sidecar: Sidecar) -> Result<()> {
    let (db, s3) = (Cluster::within(Namespace::new().await?, "db"), S3::start().await?);
    let _mesh = mesh(&db.ns, sidecar).await?;
    s3.grant(&db.ns)?;
    db.apply(json!({"replicas": 1}))?;
    db.ready().await?;
    db.write_marker().await?;
    let writer = db.writer().await?;
    let file = snapshot(&db, "one", s3.location("")).await?;
    db.ns.holds::<Pod>(&["db-0"]).await?;

    // The failure is the restore's own, and is tried again though the sidecar keeps its Pod running.
    let (copy, timeline) = (Cluster::within(db.ns.clone(), "copy"), db.timeline().await?);
    copy.apply(json!({"replicas": 1, "bootstrap": {"restore": {"source": s3.location("late")}}}))?;
    copy.says("Available=False/RestoreFailed", "s3://backups/late").await?;
    let local = db.ns.lab.dir().join(format!("{}-late", db.ns.name));
    s3.download(file["s3"]["key"].as_str().context("no key")?, &local)?;
    s3.upload(&local, "late")?;
    copy.ready().await?;
    assert!(copy.has_marker().await? && !timeline.showed("Available=False/Quorum"));
    assert!(db.ns.kubectl("logs copy-0")?.contains("ready to serve client requests"));
    writer.verify().await.map(drop)
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "needs the lab"]
async fn snapshots_and_restores_work_beside_a_sidecar() -> Result<()> {
    snapshots_and_restores_work(Sidecar::Container).await
}

mod full {
    use super::*;

    #[tokio::test(flavor = "multi_thread", worker_threads = 1)]
    #[ignore = "needs the lab"]
    async fn snapshots_and_restores_work_beside_a_native_sidecar() -> Result<()> {
        snapshots_and_restores_work(Sidecar::Native).await
    }

    async fn a_cluster_forms_rolls_heals_and_recovers(sidecar: Sidecar) -> Result<()> {
        let db = Cluster::within(Namespace::new().await?, "db");
        let _mesh = mesh(&db.ns, sidecar).await?;
        db.apply(json!({}))?;
        db.ready().await?;
        let (writer, timeline) = (db.writer().await?, db.timeline().await?);
        measures_its_volumes(&db).await?;
        db.edit(json!({"options": {"extraArgs": ["--log-level=warn"]}})).await?;
        db.ready().await?;
        assert_eq!((timeline.stopped().len(), timeline.overlaps()), (3, vec![]));
        db.wipe(&["db-0"]).await?;
        assert_eq!(db.replaced("db-0").await?, ["db-1", "db-2", "db-3"]);
        assert!(!timeline.showed("Available=False"));
        writer.verify().await?;

        db.write_marker().await?;
        db.on_disk("db-3", "memory").await?;
        db.wipe(&["db-1", "db-2"]).await?;
        db.says("Available=False/QuorumLost", "The data survives on db-3").await?;
        db.edit(json!({"replicas": 1})).await?;
        db.recover(&db.advice("survivor").await?, Complete).await?;
        assert!(db.has_marker().await?);
        Ok(())
    }

    #[tokio::test(flavor = "multi_thread", worker_threads = 1)]
    #[ignore = "needs the lab"]
    async fn a_cluster_forms_rolls_heals_and_recovers_beside_a_sidecar() -> Result<()> {
        a_cluster_forms_rolls_heals_and_recovers(Sidecar::Container).await
    }

    #[tokio::test(flavor = "multi_thread", worker_threads = 1)]
    #[ignore = "needs the lab"]
    async fn a_cluster_forms_rolls_heals_and_recovers_beside_a_native_sidecar() -> Result<()> {
        a_cluster_forms_rolls_heals_and_recovers(Sidecar::Native).await
    }
}
