use quorate_tests::s3::S3;

use super::*;

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "needs the lab"]
async fn the_etcd_of_a_lost_kubernetes_cluster_is_restored_in_another_from_its_continuous_backup()
-> Result<()> {
    let (s3, (local, remote)) = (S3::for_both_labs().await?, namespaces().await?);
    let (copy, db) = (Cluster::within(local, "db"), Cluster::within(remote, "db"));
    s3.grant(&db.ns)?;
    db.apply(json!({"backup": {"continuous": {"interval": "1s"}, "destination": s3.location("edge")}}))?;
    db.ready().await?;
    db.shows("BackedUp=True/BackupCurrent").await?;
    for key in 0..20 {
        eventually("a write", async || db.etcdctl(&format!("put order/{key} paid-{key}"))).await?;
    }
    let written: Value = serde_json::from_str(&db.etcdctl("get order/ --prefix --write-out=json")?)?;
    let revision = written["header"]["revision"].as_i64().context("there is no revision")?;
    s3.holds_revision(revision).await?;

    tokio::task::block_in_place(|| db.ns.lab.down())?;
    all_are(&copy.ns, REMOTE_SECRET, "Unreachable").await?;
    s3.grant(&copy.ns)?;
    copy.apply(json!({"bootstrap": {"restore": {"source": s3.location("edge"), "backup": {}}}}))?;
    assert_eq!(copy.ready().await?.ready_members, 3);
    let restored =
        eventually("a read", async || copy.etcdctl("get order/ --prefix --write-out=json")).await?;
    let restored: Value = serde_json::from_str(&restored)?;
    assert_eq!((&restored["kvs"], &written["count"]), (&written["kvs"], &json!(20)));
    assert!(restored["header"]["revision"].as_i64() > Some(revision));
    Ok(())
}
