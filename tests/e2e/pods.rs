//! Members' Pods come back, and only ever on their own data.

use quorate_core::pods;

use crate::prelude::*;

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "needs the lab"]
async fn a_pod_that_is_deleted_evicted_failed_or_succeeded_comes_back() -> Result<()> {
    let db = Cluster::start(json!({})).await?;
    let (before, volume, writer) = (db.ready().await?, db.data_dir("db-1").await?, db.writer().await?);
    let eviction =
        json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": "db-1"}}).to_string();
    for end in [
        "delete pod db-1 --wait=false",
        &format!("create --filename=- --raw=/api/v1/namespaces/{}/pods/db-1/eviction", db.ns.name),
        r#"patch pod db-1 --patch={"spec":{"activeDeadlineSeconds":1}}"#,
        r#"patch pod db-1 --subresource=status --patch={"status":{"phase":"Succeeded"}}"#,
    ] {
        let old = db.pod("db-1").await?.uid();
        eventually(end, async || db.ns.kubectl_with(end, &eviction)).await?;
        eventually("a new Pod", async || {
            let pod = db.pod("db-1").await?;
            ensure!(pod.uid() != old && pods::is_ready(&pod), "after `{end}` it is {:#}", json!(pod.status));
            Ok(())
        })
        .await?;
        assert_eq!((ids(&db.ready().await?), db.data_dir("db-1").await?), (ids(&before), volume.clone()));
    }
    writer.verify().await.map(drop)
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "needs the lab"]
async fn a_pod_without_its_bootstrap_annotations_starts_no_new_cluster() -> Result<()> {
    let db = Cluster::start(json!({"replicas": 1})).await?;
    db.pause(true).await?;
    db.shows("Progressing=False/Paused").await?;
    db.ns.kubectl("annotate pod db-0 quorate.io/initial-cluster- quorate.io/initial-cluster-state-")?;
    db.ns.member_controller().stays_alive(1).await?;
    db.wipe(&["db-0"]).await?;
    db.says("Available=False/QuorumLost", "-initial-cluster-state").await?;
    // A lagging kubelet may start it once more with the annotations, which leaves an empty database.
    // Only bootstrapping a new cluster would write a WAL.
    assert!(!db.data_dir("db-0").await?.join("member/wal").exists());
    Ok(())
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "needs the lab"]
async fn labels_annotations_and_sizes_change_in_place() -> Result<()> {
    let db = Cluster::start(json!({"replicas": 1, "additionalMetadata": {"labels": {"old": "1"}}})).await?;
    let processes = db.processes().await?;
    let metadata = json!({"labels": {"old": null, "team": "a"}, "annotations": {"note": "$(text)"}});
    db.edit(json!({"additionalMetadata": metadata, "storage": {"size": "9Gi"}})).await?;
    db.ready().await?;
    assert_eq!(db.ns.kubectl("get pvc data-db-0 --output=jsonpath={.status.capacity.storage}")?, "9Gi");

    let kinds = "get etcdmembers,pods,pvc,services,pdb,secrets --output=name";
    eventually("the label on everything", async || {
        ensure!(db.ns.kubectl(&format!("{kinds} --selector=team=a,!old"))? == db.ns.kubectl(kinds)?);
        Ok(())
    })
    .await?;
    assert_eq!(db.pod("db-0").await?.annotations()["note"], "$(text)");
    assert_eq!(db.processes().await?, processes);
    Ok(())
}
