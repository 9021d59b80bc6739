//! A cluster whose member objects are all gone.

use quorate_core::recovery::RecoveryPhase::{Complete, Refused};

use crate::prelude::*;

async fn lose_all_members(db: &Cluster) -> Result<EtcdClusterStatus> {
    db.ns.kubectl("delete etcdmembers --all")?;
    db.shows("Available=False/AllMembersLost").await
}

/// How often anyone has asked a member for its status.
async fn status_calls(pod: &Pod) -> Result<String> {
    let metrics = http_get(pod, 2381, "/metrics").await?;
    let is_count =
        |line: &&str| line.starts_with("grpc_server_started_total") && line.contains(r#"method="Status""#);
    Ok(metrics.lines().find(is_count).context("etcd does not count calls")?.into())
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "needs the lab"]
async fn it_is_reported_nothing_is_touched_and_a_repair_is_noticed() -> Result<()> {
    let db = Cluster::start(json!({})).await?;
    let (before, processes, writer) = (db.ready().await?, db.processes().await?, db.writer().await?);
    let backup = restored(db.ns.api::<EtcdMember>().get("db-1").await?);

    let lost = lose_all_members(&db).await?;
    db.shows("Progressing=False/AllMembersLost").await?;
    db.shows("Degraded=True/AllMembersLost").await?;
    db.says(
        "Ready=False/AllMembersLost",
        "Pods: db-0, db-1, db-2. Surviving claims: data-db-0, data-db-1, data-db-2",
    )
    .await?;
    assert_eq!((lost.ready_members, &lost.leader), (0, &None));
    assert_eq!(
        (lost.cluster_id, lost.cluster_token, lost.auth_enabled),
        (before.cluster_id, before.cluster_token.clone(), before.auth_enabled)
    );

    let (controller, pod) = (db.ns.cluster_controller(), db.pod("db-0").await?);
    db.ns.kubectl("delete pdb db")?;
    controller.stays_alive(2).await?;
    let (writes, calls) = (db.ns.writes()?, status_calls(&pod).await?);
    controller.stays_alive(4).await?;
    assert_eq!((db.ns.writes()?, status_calls(&pod).await?), (writes, calls));
    assert_eq!(db.ns.kubectl("get etcdmembers,pdb --output=name")?, "");

    db.ns.apply(&backup)?;
    assert_eq!((ids(&db.ready().await?), db.processes().await?), (ids(&before), processes));
    writer.verify().await.map(drop)
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "needs the lab"]
async fn the_recovery_in_its_message_restarts_nothing() -> Result<()> {
    let spec = json!({"deletionPolicy": "Delete"});
    let db = Cluster::start(spec.clone()).await?;
    let (before, processes, writer) = (db.ready().await?, db.processes().await?, db.writer().await?);
    lose_all_members(&db).await?;
    db.says("Available=False/AllMembersLost", "First take an EtcdSnapshot").await?;
    let risky = db.request("risky", json!({"survivor": {}}), false).await?;
    assert!(db.recover(&risky, Refused).await?.message.contains("a quorum"));
    let request = db.advice("volumes").await?;
    assert!(db.recover(&request, Complete).await?.may_lose.unwrap().starts_with("Nothing"));
    assert_eq!((ids(&db.ready().await?), db.processes().await?), (ids(&before), processes.clone()));

    lose_all_members(&db).await?;
    db.ns.kubectl("delete etcdrecoveries --all")?;
    assert!(db.recover(&request, Refused).await?.message.contains("has run already"));

    // A new EtcdCluster also adopts what the deleted one left.
    db.ns.kubectl("delete etcdcluster db --cascade=orphan")?;
    let timeline = db.timeline().await?;
    db.apply(spec)?;
    assert_eq!((ids(&db.ready().await?), db.processes().await?), (ids(&before), processes));
    assert!(!timeline.showed("Available=False/AllMembersLost"));
    writer.verify().await.map(drop)
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "needs the lab"]
async fn dormant_and_terminating_members_are_not_lost() -> Result<()> {
    let db = Cluster::start(json!({"replicas": 1})).await?;
    let timeline = db.timeline().await?;
    db.edit(json!({"replicas": 0})).await?;
    db.shows("Progressing=False/Reconciled").await?;
    db.edit(json!({"replicas": 1})).await?;
    db.ready().await?;

    let finalizers = |list| {
        db.ns.kubectl(&format!(
            r#"patch etcdmember db-0 --type=merge --patch={{"metadata":{{"finalizers":{list}}}}}"#
        ))
    };
    finalizers(r#"["test.quorate.io/hold"]"#)?;
    db.ns.kubectl("delete etcdmember db-0 --wait=false")?;
    db.ns.cluster_controller().stays_alive(2).await?;
    let was_lost = timeline.showed("Available=False/AllMembersLost");
    finalizers("null")?;
    assert!(!was_lost);
    db.shows("Available=False/AllMembersLost").await.map(drop)
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "needs the lab"]
async fn a_paused_cluster_that_is_being_adopted_is_not_lost() -> Result<()> {
    let db = Cluster::within(Namespace::new().await?, "db");
    let mut manifest = db.manifest(json!({}));
    manifest["metadata"]["annotations"] = json!({"quorate.io/paused": "true"});
    db.ns.apply(&manifest)?;
    db.ns.kubectl(
        r#"patch etcdcluster db --subresource=status --type=merge --patch={"status":{"clusterID":"abc"}}"#,
    )?;
    db.shows("Available=Unknown/Adopting").await?;

    db.pause(false).await?;
    db.says("Available=False/AllMembersLost", "Surviving Pods: none").await?;
    assert_eq!(db.ns.kubectl("get etcdmembers,pods,pvc,services,secrets --output=name")?, "");
    Ok(())
}
