//! Many `EtcdSnapshot`s at once, and the same objects after a backup tool has restored them.

use kube::api::ListParams;
use quorate_core::snapshot::{EtcdSnapshot, EtcdSnapshotStatus};

use super::support::*;
use crate::prelude::*;

const NAMES: [&str; 4] = ["a", "b", "c", "d"];

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "needs the lab"]
async fn they_are_taken_in_turn_and_not_again_when_they_are_restored() -> Result<()> {
    let db = Cluster::start(json!({"replicas": 1})).await?;
    let (ns, api) = (&db.ns, db.ns.api::<EtcdSnapshot>());
    let items = NAMES.map(|name| manifest(name, on_claim("db")));
    ns.apply(&json!({"apiVersion": "v1", "kind": "List", "items": items}))?;

    // The claim is missing, so the first blocks the others.
    reaches(ns, "a", "Started/PodPending", "").await?;
    for name in &NAMES[1..] {
        reaches(ns, name, "Pending/Queued", "one at a time").await?;
    }
    assert_eq!(ns.names::<Pod>().await?.len(), 2);
    let unfinished = eventually("d to be recorded", async || {
        let snapshot = api.get("d").await?;
        ensure!(snapshot.annotations().contains_key("quorate.io/snapshot-record"));
        Ok(snapshot)
    })
    .await?;
    ns.kubectl("delete etcdsnapshot d")?;
    let spec = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
    ns.apply(&json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": "backups"}, "spec": spec}))?;
    let mut taken: Vec<EtcdSnapshotStatus> = Vec::new();
    for name in &NAMES[..3] {
        taken.push(reaches(ns, name, "Complete/SnapshotTaken", "").await?);
    }
    assert!(taken.windows(2).all(|pair| pair[0].finished_at <= pair[1].started_at), "{taken:#?}");

    let backup = eventually("the results to be recorded", async || {
        let all = api.list(&ListParams::default()).await?.items;
        ensure!(all.iter().all(|it| it.annotations().values().any(|text| text.contains("sha256:"))));
        Ok(all)
    })
    .await?;
    ns.kubectl("delete etcdsnapshots --all")?;
    for original in backup.iter().chain([&unfinished]) {
        let mut copy = EtcdSnapshot::new(&original.name_any(), original.spec.clone());
        copy.metadata.annotations.clone_from(&original.metadata.annotations);
        api.create(&Default::default(), &copy).await?;
    }
    for (name, original) in NAMES.iter().zip(taken) {
        assert_eq!(reaches(ns, name, "Complete/SnapshotTaken", "").await?, original);
    }
    reaches(ns, "d", "Failed/ResultMissing", "before it had ended").await?;
    ns.holds::<Pod>(&["db-0"]).await
}
