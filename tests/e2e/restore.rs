//! Bootstrapping a cluster from a snapshot.

use std::fs;

use quorate_tests::{s3::S3, tls::Ca};

use crate::prelude::*;

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "needs the lab"]
async fn a_bad_file_is_reported_and_a_good_one_is_restored_only_once() -> Result<()> {
    let (old, mut s3) = (Cluster::within(Namespace::new().await?, "old"), S3::start().await?);
    old.apply(json!({"replicas": 1}))?;
    old.ready().await?;
    old.fill("old-0", "before").await?;
    let (before, file) = (old.contents().await?, old.save(&s3, "good").await?);
    fs::OpenOptions::new().write(true).open(&file)?.set_len(8192)?;
    s3.upload(&file, "truncated")?;
    old.ns.kubectl("delete etcdcluster old")?;

    let db = Cluster::within(old.ns.clone(), "db");
    let from = |key| json!({"replicas": 2, "bootstrap": {"restore": {"source": s3.location(key)}}});
    let (timeline, good, truncated) = (db.timeline().await?, from("good"), from("truncated"));
    db.apply(truncated.clone())?;
    db.says("Available=False/SnapshotInvalid", "s3://backups/truncated").await?;
    let data = db.data_dir("db-0").await?;
    assert!(!data.exists() && !timeline.showed("Available=True"));

    fs::create_dir_all(data.with_file_name("lost+found"))?;
    db.apply(good.clone())?;
    assert_eq!(db.contents().await?, before);
    assert_eq!(db.ready().await?.restored_from.as_deref(), Some("s3://backups/good"));
    let stale = eventually("an answer", async || {
        let answer = format!("{:?}", db.etcdctl("get before/1 --rev=21"));
        answer.contains("revision").then_some(answer.clone()).context(answer)
    });
    assert!(stale.await?.contains("has been compacted"));
    assert!(db.etcd("db-0").await?.status().await?.store.revision > 1_000_000_000);
    let refusal = format!("{:#}", db.edit(truncated).await.unwrap_err());
    assert!(refusal.contains("can only be removed"), "{refusal}");

    // With the server gone, anything that restored again would never be ready.
    s3.stop();
    db.fill("db-0", "after").await?;
    let after = db.contents().await?;
    db.ns.kubectl("delete etcdcluster db")?;
    db.apply(good)?;
    db.says("Available=False/ExistingDataFound", "Remove that field").await?;
    db.edit(json!({"bootstrap": null})).await?;
    assert_eq!(db.contents().await?, after);
    Ok(())
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "needs the lab"]
async fn neither_waking_nor_replacing_restores_again_and_the_old_password_is_not_needed() -> Result<()> {
    let (old, s3) = (Cluster::within(Namespace::new().await?, "old"), S3::start().await?);
    old.apply(json!({"replicas": 1, "auth": {"enabled": true}}))?;
    old.ready().await?;
    old.fill("old-0", "before").await?;
    let (before, root) = (old.contents().await?, old.ns.secret("old-root").await?);
    let file = old.ns.lab.dir().join(format!("{}-auth", old.ns.name));
    let save = format!("--user=root:{} snapshot save {}", root["password"], file.display());
    eventually("a snapshot", async || old.etcdctl(&save)).await?;
    s3.grant(&old.ns)?;
    s3.upload(&file, "auth")?;
    old.ns.kubectl("delete etcdcluster old")?;

    let db = Cluster::within(old.ns.clone(), "db");
    db.apply(json!({"replicas": 1, "auth": {"enabled": true}, "bootstrap": {"restore": {"source": s3.location("auth")}}}))?;

    // Without auth in its spec, a cluster has no password to give root. Managed TLS is then the way in, since the
    // controller's certificate is root's.
    let (other, names) = (Cluster::within(old.ns.clone(), "other"), ["*.other", "other-client"]);
    old.ns.put_files(
        "server",
        &Ca::new("own")?.issue(&names.map(|name| format!("{name}.{}.svc", old.ns.name)))?,
    )?;
    let (tls, source) = (json!({"client": {"serverSecretRef": {"name": "server"}}}), s3.location("auth"));
    other.apply(json!({"replicas": 1, "tls": tls, "bootstrap": {"restore": {"source": source}}}))?;
    other.shows("Available=False/AuthRequired").await?;
    other
        .edit(json!({"auth": {"enabled": true}, "tls": {"client": {"serverSecretRef": null, "managed": {}}}}))
        .await?;
    other.says("Secured=True/Valid", "clients use mutual TLS").await?;
    assert_eq!(other.contents().await?, before);
    assert_eq!(db.contents().await?, before);
    assert_ne!(db.ns.secret("db-root").await?["password"], root["password"]);
    drop(s3);

    db.fill("db-0", "after").await?;
    let after = db.contents().await?;
    db.edit(json!({"replicas": 0})).await?;
    db.shows("Progressing=False/Reconciled").await?;
    db.edit(json!({"replicas": 1})).await?;
    db.ready().await?;
    db.ns.kubectl(r#"patch etcdmember db-0 --type=merge --patch={"spec":{"decommission":true}}"#)?;
    assert_eq!(db.replaced("db-0").await?, ["db-1"]);
    assert_eq!(db.contents().await?, after);
    Ok(())
}
