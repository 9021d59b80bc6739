//! CA rotation survives a crash of the controller. That affects the whole lab, so the test runs alone.

use super::{managed, rotate, rotated};
use crate::prelude::*;

mod alone {
    use super::*;

    #[tokio::test(flavor = "multi_thread", worker_threads = 1)]
    #[ignore = "needs the lab"]
    async fn a_rotation_resumes_after_a_crash_in_each_of_its_rolls() -> Result<()> {
        let spec =
            json!({"replicas": 1, "tls": managed(json!({"caOverlap": "1h"})), "auth": {"enabled": true}});
        let db = Cluster::start(spec).await?;
        let (old, timeline) = (db.ns.files("db-client-tls").await?, db.timeline().await?);
        rotate(&db, "now")?;
        let crash_in_roll = async |roll| {
            eventually("a roll", async || {
                (timeline.stopped().len() >= roll).then_some(()).context("none came")
            })
            .await?;
            db.ns.cluster_controller().crash().await
        };
        crash_in_roll(1).await?;
        db.says("Secured=True/RotatingCA", "The old one is trusted until").await?;
        db.ready().await?;
        db.edit(json!({"tls": managed(json!({"caOverlap": "0s"}))})).await?;
        crash_in_roll(2).await?;
        rotated(&db, "db-client-tls", &old).await?;
        db.etcd("db-0").await?.read().await?;
        assert!(old.dial(&db.pod("db-0").await?)?.read().await.is_err());
        Ok(())
    }
}
