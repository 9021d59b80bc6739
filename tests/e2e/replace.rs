//! Replacing members. Empty and corrupt volumes are covered for each release in `versions`.

use std::os::unix::fs::FileExt;

use quorate_core::Record;

use crate::prelude::*;

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "needs the lab"]
async fn a_damaged_member_that_logs_to_a_file_is_replaced() -> Result<()> {
    let db = Cluster::start(json!({"options": {"extraArgs": ["--log-outputs=/var/lib/etcd/log"]}})).await?;
    let writer = db.writer().await?;
    db.tamper(&["db-1"], |dir| {
        let log = std::fs::read_dir(dir.join("member/wal"))?.flatten().map(|entry| entry.path());
        log.filter(|path| path.extension().is_some_and(|it| it == "wal")).try_for_each(|path| {
            Ok(std::fs::OpenOptions::new().write(true).open(path)?.write_all_at(b"rust", 300)?)
        })
    })
    .await?;
    assert_eq!(db.replaced("db-1").await?, ["db-0", "db-2", "db-3"]);
    assert!(Record::is_retired(&db.ns.api::<Claim>().get("data-db-1").await?.metadata));
    writer.verify().await.map(drop)
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "needs the lab"]
async fn a_deleted_claim_is_replaced_by_a_new_member_not_an_empty_volume() -> Result<()> {
    let db = Cluster::start(json!({})).await?;
    let writer = db.writer().await?;
    db.ns.kubectl("delete pvc/data-db-0 pod/db-0 --wait=false")?;
    assert_eq!(db.replaced("db-0").await?, ["db-1", "db-2", "db-3"]);
    assert_eq!(
        db.ns
            .writes()?
            .iter()
            .filter(|write| write.starts_with("create") && write.contains("persistentvolumeclaims"))
            .count(),
        4
    );
    writer.verify().await.map(drop)
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "needs the lab"]
async fn the_old_claim_stays_until_the_replacement_votes() -> Result<()> {
    let db = Cluster::start(json!({})).await?;
    let writer = db.writer().await?;
    create_quota(&db.ns, "three", "persistentvolumeclaims", 3)?;
    db.ns.kubectl(r#"patch etcdmember db-0 --type=merge --patch={"spec":{"decommission":true}}"#)?;
    db.says("Progressing=True/ScalingUp", "exceeded quota").await?;
    db.says("Degraded=True/MembersUnhealthy", "but 3 are wanted").await?;
    assert!(db.data_dir("db-0").await?.join("member").exists());

    db.ns.kubectl("delete quota three")?;
    assert_eq!(db.replaced("db-0").await?, ["db-1", "db-2", "db-3"]);
    db.ns.holds::<Claim>(&["data-db-1", "data-db-2", "data-db-3"]).await?;
    writer.verify().await.map(drop)
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "needs the lab"]
async fn a_lone_member_is_replaced_by_adding_first() -> Result<()> {
    let db = Cluster::start(json!({"replicas": 1})).await?;
    let writer = db.writer().await?;
    db.ns.kubectl(r#"patch etcdmember db-0 --type=merge --patch={"spec":{"decommission":true}}"#)?;
    assert_eq!(db.replaced("db-0").await?, ["db-1"]);

    // Only its running Pod now keeps the last copy of the data, so neither hibernating nor a roll may stop it.
    db.pause(true).await?;
    db.ns.kubectl("delete pvc data-db-1 --wait=false")?;
    db.says("Degraded=True/ClaimTerminating", "data-db-1").await?;
    db.edit(json!({"replicas": 0})).await?;
    db.pause(false).await?;
    db.says("Progressing=False/ClaimTerminating", "Raise replicas").await?;
    db.edit(json!({"replicas": 1, "options": {"snapshotCount": 5000}})).await?;
    assert_eq!(db.replaced("db-1").await?, ["db-2"]);
    writer.verify().await.map(drop)
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "needs the lab"]
async fn members_in_memory_are_replaced_when_their_pods_go_or_must_change() -> Result<()> {
    let db = Cluster::start(json!({"storage": {"medium": "Memory", "size": "256Mi"}})).await?;
    let writer = db.writer().await?;
    db.ns.kubectl("delete pod db-0 --now")?;
    assert_eq!(db.replaced("db-0").await?, ["db-1", "db-2", "db-3"]);

    db.edit(json!({"replicas": 1})).await?;
    let lone = db.ready().await?.members[0].name.clone();
    db.edit(json!({"options": {"snapshotCount": 5000}})).await?;
    assert_eq!(db.replaced(&lone).await?, ["db-4"]);
    assert_eq!(db.ns.names::<Claim>().await?, NONE);
    writer.verify().await.map(drop)
}

mod full {
    use super::*;

    #[tokio::test(flavor = "multi_thread", worker_threads = 1)]
    #[ignore = "needs the lab"]
    async fn another_clusters_data_is_retired_and_never_deleted() -> Result<()> {
        let db = Cluster::create(json!({"deletionPolicy": "Delete"})).await?;
        let other = Cluster::within(db.ns.clone(), "other");
        other.apply(json!({"replicas": 2}))?;
        other.ready().await?;
        other.edit(json!({"replicas": 0})).await?;
        other.shows("Progressing=False/Reconciled").await?;
        db.ready().await?;
        let writer = db.writer().await?;

        db.replace_data("db-1", &other.data_dir("other-0").await?).await?;
        assert_eq!(db.replaced("db-1").await?, ["db-0", "db-2", "db-3"]);
        writer.verify().await?;
        db.ns.kubectl("delete etcdcluster db")?;
        db.ns.holds::<Claim>(&["data-db-1", "data-other-0", "data-other-1"]).await?;
        assert!(Record::is_retired(&db.ns.api::<Claim>().get("data-db-1").await?.metadata));
        Ok(())
    }

    #[tokio::test(flavor = "multi_thread", worker_threads = 1)]
    #[ignore = "needs the lab"]
    async fn nothing_is_replaced_for_restarting_or_without_a_quorum() -> Result<()> {
        let db = Cluster::start(json!({})).await?;
        let (before, writer) = (db.ready().await?, db.writer().await?);
        for restarts in 1..=2 {
            db.ns.lab.kill(&db.pod("db-2").await?)?;
            eventually("a restart", async || {
                ensure!(db.processes().await?[2].2 == restarts);
                Ok(db.etcd("db-2").await?.read().await?)
            })
            .await?;
        }
        assert_eq!(ids(&db.ready().await?), ids(&before));

        let frozen = db.ns.lab.freeze(&db.pod("db-1").await?)?;
        db.wipe(&["db-0"]).await?;
        db.says("Available=False/QuorumLost", "cannot fetch cluster info").await?;
        db.ns.cluster_controller().stays_alive(2).await?;
        assert_eq!((ids(&db.status().await?), db.status().await?.disruption), (ids(&before), None));

        drop(frozen);
        assert_eq!(db.replaced("db-0").await?, ["db-1", "db-2", "db-3"]);
        writer.verify().await.map(drop)
    }
}
