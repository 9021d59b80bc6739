//! `EtcdSnapshot`s of a cluster with TLS and auth, healthy and broken.

use std::path::PathBuf;

use quorate_core::snapshot::{Artifact, EtcdSnapshot};
use quorate_etcd::Password;
use quorate_tests::s3::S3;

use super::support::*;
use crate::prelude::*;

async fn file_on_claim(ns: &Namespace, artifact: &Artifact) -> Result<PathBuf> {
    let volume = ns.api::<Claim>().get("backups").await?.spec.and_then(|spec| spec.volume_name);
    Ok(ns.lab.volume_path(&volume.context("the claim has no volume")?).join(artifact.location.path()))
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "needs the lab"]
async fn one_is_taken_with_tls_and_auth_with_all_members_lost_and_without_quorum() -> Result<()> {
    let db = Cluster::within(Namespace::new().await?, "db");
    let (ns, s3, work) = (&db.ns, S3::secure().await?, Scratch::new()?);
    ns.apply(&manifest("first", s3.location("/etcd/$(AWS_ACCESS_KEY_ID)/")))?;
    reaches(ns, "first", "Pending/ClusterMissing", "db does not exist").await?;

    // Its Pod waits for the Secret, which gives the time to write some keys.
    db.apply(json!({"replicas": 2, "tls": {"client": {"managed": {}}}, "auth": {"enabled": true}}))?;
    db.ready().await?;
    let password = &ns.secret("db-root").await?["password"];
    let client = db.etcd("db-0").await?.within(std::time::Duration::from_secs(30));
    let root = client.with(Some(client.sign_in(&Password::new(password)).await?));
    let (keys, status) = (fill(&root, 1).await?, root.status().await?);
    reaches(ns, "first", "Started/PodPending", r#"secret "s3" not found"#).await?;
    ns.kubectl("delete pods --selector=app.kubernetes.io/name=quorate-snapshot --wait=false")?;
    s3.grant(ns)?;
    let first = reaches(ns, "first", "Complete/SnapshotTaken", "").await?;
    let (artifact, uid) =
        (first.artifact.unwrap(), ns.api::<EtcdSnapshot>().get("first").await?.uid().unwrap());
    let key = format!("etcd/$(AWS_ACCESS_KEY_ID)/first-{}-2.db", &uid[..8]);
    assert_eq!(
        (&artifact.uri, s3.keys()?),
        (&format!("s3://backups/{key}"), vec![key.clone(), format!("{key}.json")])
    );
    let copy = work.0.join("first.db");
    s3.download(&key.replace('$', "%24").replace('(', "%28").replace(')', "%29"), &copy)?;
    assert_eq!((artifact.size_bytes as u64, artifact.checksum), (copy.metadata()?.len(), checksum(&copy)?));
    assert_eq!((artifact.revision, artifact.cluster_id), (status.store.revision, Some(status.cluster)));
    restores_to(&copy, &keys, Some(password)).await?;

    ns.kubectl("delete etcdmembers --all")?;
    db.shows("Available=False/AllMembersLost").await?;
    root.put(b"written", b"while lost").await?;
    let keys = super::support::keys(&root).await?;
    let spec = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
    ns.apply(&json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": "backups"}, "spec": spec}))?;
    ns.apply(&manifest("lost", on_claim("a/b")))?;
    let lost =
        reaches(ns, "lost", "Complete/SnapshotTaken", "pvc://backups/a/b/lost-").await?.artifact.unwrap();
    restores_to(&file_on_claim(ns, &lost).await?, &keys, Some(password)).await?;

    // No password can be checked now, so this relies on the certificate.
    let frozen = ns.lab.freeze(&db.pod("db-1").await?)?;
    ns.apply(&manifest("alone", on_claim("a/b")))?;
    let alone = reaches(ns, "alone", "Complete/TakenWithoutQuorum", "from db-0").await?.artifact.unwrap();
    drop(frozen);
    assert!(alone.without_quorum && !lost.without_quorum);
    let file = file_on_claim(ns, &alone).await?;
    restores_to(&file, &keys, Some(password)).await?;

    ns.kubectl("delete etcdsnapshot lost")?;
    ns.kubectl("annotate etcdsnapshot alone quorate.io/prune=true")?;
    ns.holds::<EtcdSnapshot>(&["first"]).await?;
    ns.holds::<Pod>(&["db-0", "db-1"]).await?;
    let kept = lost.uri.rsplit('/').next().unwrap();
    assert_eq!(files(file.parent().unwrap()), [kept, &format!("{kept}.json")]);
    Ok(())
}
