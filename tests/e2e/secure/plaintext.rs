//! Clusters without TLS, and moving them to TLS.

use quorate_tests::etcd_at;

use crate::prelude::*;

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "needs the lab"]
async fn a_retained_cluster_stays_as_it_was_and_moves_to_tls_with_no_outage() -> Result<()> {
    let db = Cluster::start(json!({})).await?;
    db.write_marker().await?;
    db.ns.kubectl("delete etcdcluster db --cascade=foreground")?;
    db.ns.apply(&db.manifest_as_written(json!({"minReadySeconds": 0})))?;
    db.ready().await?;
    db.says("Secured=False/Plaintext", "allowPlaintext: true").await?;
    assert!(db.has_marker().await?);
    let refusal = format!("{:#}", db.edit(json!({"tls": {"client": {"managed": {}}}})).await.unwrap_err());
    assert!(refusal.contains("allowPlaintext first"), "{refusal}");

    let (old_client, timeline) = (db.no_retry_client().await?, db.timeline().await?);
    db.edit(json!({"tls": {"client": {"allowPlaintext": true}}})).await?;
    db.ready().await?;
    db.says("Secured=False/Plaintext", "TLS or plain HTTP, as they choose. ").await?;
    old_client.verify("the move to both").await?;
    drop(old_client);

    let writer = db.writer().await?;
    db.edit(json!({"tls": null})).await?;
    db.says("Secured=True/Valid", "clients use mutual TLS. ").await?;
    db.ready().await?;
    for pod in db.pods().await? {
        assert!(etcd_at(&pod)?.read().await.is_err(), "{} still answers plain HTTP", pod.name_any());
    }
    assert!(!timeline.showed("Available=False") && !timeline.showed("Available=Unknown"));
    writer.verify().await.map(drop)
}
