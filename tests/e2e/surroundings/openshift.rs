//! A namespace that assigns user IDs.

use quorate_tests::admission::{FIRST_UID, openshift};

use super::{measures_its_volumes, restore, snapshot};
use crate::{install::Release, prelude::*};

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "needs the lab"]
async fn members_snapshots_and_restores_need_no_configuration() -> Result<()> {
    // This data belongs to another user, as it does when a volume is restored into a namespace with another range.
    let db = Cluster::start(json!({"replicas": 1})).await?;
    db.write_marker().await?;
    db.edit(json!({"replicas": 0})).await?;
    db.ns.holds::<Pod>(&[]).await?;
    let _scc = openshift(&db.ns).await?;

    db.edit(json!({"replicas": 2})).await?;
    db.ready().await?;
    let writer = db.writer().await?;
    assert!(db.has_marker().await?);
    assert_eq!(json!(db.pod("db-0").await?.spec)["securityContext"]["runAsUser"], FIRST_UID);
    measures_its_volumes(&db).await?;

    let spec = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
    db.ns.apply(&json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": "backups"}, "spec": spec}))?;
    let file = snapshot(&db, "one", json!({"pvc": {"claimName": "backups"}})).await?;
    restore(&db, json!({}), file).await?;
    writer.verify().await.map(drop)
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "needs the lab"]
async fn the_charts_own_pods_need_no_configuration() -> Result<()> {
    let ns = Namespace::new().await?;
    let (scc, release) = (openshift(&ns).await?, Release { lab: &ns.lab, home: &ns.name });
    let values = format!("--values={}", xtask::workspace::root().join("tests/values.yaml").display());
    let only_here = format!("--set=namespaces={{{}}},crds.enabled=false", ns.name);
    let everything =
        "--set=brokerController.enabled=true,brokerClusterController.enabled=true,migrate.enabled=true";
    let installed = release.upgrade(&[&values, &only_here, everything]);
    release.uninstall()?;
    installed?;
    let users = scc
        .admitted()
        .into_iter()
        .map(|pod| pod["spec"]["containers"][0]["securityContext"]["runAsUser"].clone());
    assert_eq!(Vec::from_iter(users), [FIRST_UID; 8]);
    Ok(())
}
