//! Data outlives objects.

use crate::prelude::*;

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "needs the lab"]
async fn a_deleted_member_object_comes_back_and_nothing_else_changes() -> Result<()> {
    let db = Cluster::start(json!({"deletionPolicy": "Delete"})).await?;
    let (before, processes, writer) = (db.ready().await?, db.processes().await?, db.writer().await?);
    db.ns.kubectl("delete etcdmember db-0 db-1 --cascade=foreground")?;
    assert!(db.ns.event("RecreatingMember").await?.contains("was deleted"));
    db.ns.holds::<EtcdMember>(&["db-0", "db-1", "db-2"]).await?;
    assert_eq!((ids(&db.ready().await?), db.processes().await?), (ids(&before), processes));

    let volume = db.data_dir("db-2").await?;
    db.pause(true).await?;
    db.shows("Progressing=False/Paused").await?;
    db.ns.kubectl("delete etcdmember/db-2 pod/db-2 --now")?;
    db.says("Degraded=True/MembersUnhealthy", "db-2").await?;
    db.pause(false).await?;
    assert_eq!((ids(&db.ready().await?), db.data_dir("db-2").await?), (ids(&before), volume));
    writer.verify().await.map(drop)
}

/// Deletes a cluster in each way, and applies it again. Returns whether it kept its data each time.
async fn survives_deletion(policy: &str) -> Result<Vec<bool>> {
    let spec = json!({"replicas": 2, "deletionPolicy": policy});
    let db = Cluster::start(spec.clone()).await?;
    let mut kept = Vec::new();
    for cascade in ["orphan", "foreground", "background"] {
        db.write_marker().await?;
        let (before, processes) = (db.ready().await?, db.processes().await?);
        db.ns.kubectl(&format!("delete etcdcluster db --cascade={cascade}"))?;
        if cascade == "foreground" {
            eventually("only what is retained to be left", async || {
                let rest = db.ns.kubectl("get etcdmembers,pods,services,pdb,pvc,secrets --output=name")?;
                ensure!(rest.lines().count() == if policy == "Retain" { 5 } else { 0 }, "{rest}");
                Ok(())
            })
            .await?;
        }
        // Apply at once, while the garbage collector may still be deleting.
        db.apply(spec.clone())?;
        let after = db.ready().await?;
        kept.push(db.has_marker().await?);
        assert_eq!(kept.last(), Some(&(ids(&after) == ids(&before))));
        assert_eq!(db.processes().await? == processes, cascade == "orphan");
    }
    Ok(kept)
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "needs the lab"]
async fn retained_data_survives_every_kind_of_deletion() -> Result<()> {
    assert_eq!(survives_deletion("Retain").await?, [true, true, true]);
    Ok(())
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "needs the lab"]
async fn the_delete_policy_deletes_the_data_unless_orphaned() -> Result<()> {
    assert_eq!(survives_deletion("Delete").await?, [true, false, false]);
    Ok(())
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "needs the lab"]
async fn objects_restored_with_new_uids_and_no_status_find_their_volumes() -> Result<()> {
    let db = Cluster::within(Namespace::new().await?, "db");
    let version = db.ns.lab.load_etcd(EtcdRelease::V3_5)?;
    db.apply(json!({"replicas": 2, "version": version, "storage": {"storageClassName": "local-retain"}}))?;
    let before = db.ready().await?;
    db.write_marker().await?;
    // The claims, not the spec, now have to say which release this data is of.
    db.edit(json!({"version": null})).await?;
    db.ready().await?;
    let mut backup: Value =
        serde_json::from_str(&db.ns.kubectl("get pvc,etcdmembers,etcdclusters --output=json")?)?;

    db.ns.kubectl("delete etcdcluster db --cascade=foreground")?;
    db.ns.kubectl("delete pvc,secrets --all")?;
    for object in backup["items"].as_array_mut().unwrap() {
        if let Some(volume) = object["spec"]["volumeName"].as_str() {
            db.ns
                .kubectl(&format!(r#"patch pv {volume} --patch={{"spec":{{"claimRef":{{"uid":null}}}}}}"#))?;
        }
        *object = restored(&object);
        object["metadata"]["annotations"]
            .as_object_mut()
            .into_iter()
            .for_each(|all| all.retain(|key, _| key.starts_with("quorate.io/")));
    }
    db.ns.apply(&backup)?;
    let after = db.ready().await?;
    assert_eq!((ids(&after), after.version), (ids(&before), before.version));
    assert!(db.has_marker().await?);
    Ok(())
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "needs the lab"]
async fn claims_of_two_clusters_block_the_bootstrap_until_one_is_retired() -> Result<()> {
    let db = Cluster::start(json!({"replicas": 1})).await?;
    let before = db.ready().await?;
    db.write_marker().await?;
    db.ns.kubectl("delete etcdcluster db --cascade=foreground")?;
    let claim = restored(db.ns.api::<Claim>().get("data-db-0").await?).to_string();
    let id = before.cluster_id.unwrap().to_string();
    let mut copy: Value = serde_json::from_str(&claim.replace("db-0", "db-7").replace(&id, "abc"))?;
    copy["spec"]["volumeName"].take();
    db.ns.apply(&copy)?;

    let elsewhere = Cluster::within(Namespace::new().await?, "db");
    elsewhere.ns.apply(&copy)?;
    elsewhere.apply(json!({"replicas": 1}))?;
    elsewhere.says("Available=False/ExistingDataFound", "cannot run in this namespace").await?;

    db.apply(json!({"replicas": 1, "storage": {"medium": "Memory"}}))?;
    db.says("Available=False/ExistingDataFound", "Memory would not use").await?;
    db.edit(json!({"storage": {"medium": null}})).await?;
    db.says("Available=False/ExistingDataFound", "data-db-7 (cluster abc)").await?;
    assert_eq!(db.ns.names::<Pod>().await?, NONE);
    db.ns.kubectl("annotate pvc data-db-7 quorate.io/retired=true")?;
    assert_eq!(ids(&db.ready().await?), ids(&before));
    assert!(db.ns.event("Resuming").await?.contains("data") && db.has_marker().await?);
    Ok(())
}

/// Changes the policy to `Retain` and deletes the cluster at once.
async fn switch_to_retain_and_delete(db: &Cluster) -> Result<()> {
    db.edit(json!({"deletionPolicy": "Retain"})).await?;
    db.ns.kubectl("delete etcdcluster db --cascade=foreground --wait=false")?;
    db.ns.holds::<Pod>(&NONE).await
}

async fn assert_retained(db: &Cluster) -> Result<()> {
    db.ns.holds::<EtcdCluster>(&NONE).await?;
    let kept: Value = serde_json::from_str(&db.ns.kubectl("get pvc,secrets --output=json")?)?;
    assert_eq!(kept["items"].as_array().unwrap().len(), 4);
    for meta in kept["items"].as_array().unwrap().iter().map(|object| &object["metadata"]) {
        assert!(
            meta["labels"]["app.kubernetes.io/instance"].is_null() && meta["ownerReferences"].is_null(),
            "{meta}"
        );
        assert_eq!(meta["annotations"]["argocd.argoproj.io/sync-options"], "Prune=false,Delete=false");
    }
    db.apply(json!({"replicas": 1}))?;
    db.ready().await?;
    assert!(db.has_marker().await?);
    Ok(())
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "needs the lab"]
async fn a_policy_that_was_changed_in_a_pause_keeps_the_data() -> Result<()> {
    let db = Cluster::start(json!({"replicas": 1, "deletionPolicy": "Delete"})).await?;
    db.write_marker().await?;
    db.pause(true).await?;
    switch_to_retain_and_delete(&db).await?;
    assert_retained(&db).await
}

mod alone {
    use super::*;

    #[tokio::test(flavor = "multi_thread", worker_threads = 1)]
    #[ignore = "needs the lab"]
    async fn a_policy_that_no_controller_has_seen_keeps_the_data() -> Result<()> {
        let db = Cluster::start(json!({"replicas": 1, "deletionPolicy": "Delete"})).await?;
        db.write_marker().await?;
        let down = (db.ns.cluster_controller().scale(0).await?, db.ns.member_controller().scale(0).await?);
        switch_to_retain_and_delete(&db).await?;
        drop(down);
        assert_retained(&db).await
    }
}
