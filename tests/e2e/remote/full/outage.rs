//! A remote cluster that cannot be reached.

use std::{sync::Arc, time::Duration};

use super::*;
use crate::plugin::{as_admin, ends};
use crate::{
    broker_cluster::support::Demo,
    remote::{all_say, metrics},
};

async fn start(ns: Namespace) -> Result<(Cluster, Demo)> {
    let ns = Arc::new(ns);
    let (db, demo) = (Cluster::within(ns.clone(), "db"), Demo { ns });
    db.apply(json!({}))?;
    demo.apply(json!({}))?;
    tokio::try_join!(db.ready(), demo.ready())?;
    Ok((db, demo))
}

/// This covers the brokers, whose conditions no timeline records.
fn assert_no_outage_event(ns: &Namespace) -> Result<()> {
    let events = ns.kubectl("get events --field-selector=reason=QuorumLost --output=jsonpath={..message}")?;
    ensure!(events.is_empty(), "{events}");
    Ok(())
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "needs the lab"]
async fn a_cut_link_is_no_lost_quorum_starts_no_repair_and_delays_no_other_cluster() -> Result<()> {
    let (local, remote) = namespaces().await?;
    let (other, (db, demo)) = (Cluster::within(local, "other"), start(remote).await?);
    let (here, timeline, brokers) = (&*other.ns, db.timeline().await?, demo.watch().await?);
    let (processes, up) = (db.processes().await?, r#"quorate_remote_cluster_up{kubernetes_cluster="edge"}"#);

    // Each ends before the Lease runs out, at another point of a probe.
    for millis in [3000, 4400, 5100, 5800, 6500] {
        let cut = here.lab.cut_link()?;
        tokio::time::sleep(Duration::from_millis(millis)).await;
        cut.restore()?;
        db.ns.cluster_controller().stays_alive(2).await?;
        tokio::try_join!(db.ready(), demo.ready())?;
    }

    let cut = here.lab.cut_link()?;
    all_say(here, REMOTE_SECRET, "Unreachable", "cannot reach its API server").await?;
    ends(as_admin(here, "remote list")?, 0, &["edge ", "Unreachable"])?;
    let served = metrics(here).await?;
    assert!(served.contains(&format!("{up} 0")) && !served.contains(r#"name="db""#), "{served}");
    eventually("the plugin to distrust status", async || {
        ends(as_admin(&db.ns, "status db")?, 0, &["Stale (ControllerDown)"])
    })
    .await?;
    other.apply(json!({"replicas": 1}))?;
    other.ready().await?;
    db.write_marker().await?;

    cut.restore()?;
    all_are(here, REMOTE_SECRET, "Leading").await?;
    db.ns.cluster_controller().stays_alive(4).await?;
    tokio::try_join!(db.ready(), demo.ready())?;
    assert!(metrics(here).await?.contains(&format!("{up} 1")));
    assert!(!timeline.showed("Available=False/QuorumLost"));
    assert_eq!((db.processes().await?, timeline.disrupted(), brokers.stopped()), (processes, vec![], vec![]));
    assert_no_outage_event(&db.ns)
}

/// Kubernetes marks every Pod as not ready, and no port-forward works, but the data stores go on serving.
#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "needs the lab"]
async fn kubelets_that_are_out_of_reach_are_no_lost_quorum_and_nothing_is_restarted() -> Result<()> {
    let (db, demo) = start(namespaces().await?.1).await?;
    let (timeline, brokers) = (db.timeline().await?, demo.watch().await?);

    let cut = db.ns.lab.cut_kubelets()?;
    db.ns.kubectl("wait pods --all --for=condition=Ready=False --timeout=180s")?;
    db.edit(json!({"options": {"snapshotCount": 5000}})).await?;
    demo.edit(json!({"podTemplate": {"metadata": {"labels": {"edited": "true"}}}, "resources": {"requests": {"cpu": "11m"}}})).await?;
    // Longer than a roll waits for members that are down.
    db.ns.cluster_controller().stays_alive(40).await?;
    db.says("Available=Unknown/Unreachable", "port-forward").await?;
    demo.says("Available=Unknown/Unreachable", "port-forward").await?;
    assert!(!timeline.showed("Available=False/QuorumLost"));
    assert_eq!((timeline.stopped(), brokers.stopped()), (vec![], vec![]));
    assert_no_outage_event(&db.ns)?;

    cut.restore()?;
    db.ns.kubectl("wait nodes --all --for=condition=Ready --timeout=180s")?;
    tokio::try_join!(db.ready(), demo.ready())?;
    assert_eq!(timeline.overlaps(), NONE);
    Ok(())
}
