//! How soon status shows that a quorum is lost.

use anyhow::{Context, Result};
use quorate_tests::{Cluster, eventually};
use serde_json::json;
use tokio::time::Instant;
use xtask::lab::Fault;

use crate::results::{By, Measurement, Results};

pub async fn measure(results: &mut Results) -> Result<()> {
    let db = Cluster::start(json!({})).await?;
    on(&db, results).await?;

    // The leader is frozen, as on a node that has died: it releases no Lease, and no kubelet restarts it.
    let (lab, controller) = (&db.ns.lab, db.ns.cluster_controller());
    let (_standby, pods) = (db.ns.cluster_controller().scale(2).await?, db.pods().await?);
    let leader = controller.leader().await?;
    let frozen: Vec<_> =
        [&leader, &pods[0], &pods[1]].into_iter().map(|it| lab.freeze(it)).collect::<Result<_>>()?;
    let shown = async { db.shows("Available=False/QuorumLost").await.map(drop) };
    let measurement = Measurement::of("Quorum loss shown: the controller's leader died with it").within(10);
    results.time(measurement, By::Quorate, shown).await?;
    drop(frozen);
    db.ns.delete_and_wait()
}

pub async fn on(db: &Cluster, results: &mut Results) -> Result<()> {
    let (lab, pods) = (&db.ns.lab, db.pods().await?);
    let [a, b, c] = pods.first_chunk().context("expected three Pods")?;
    let mut shows = async |name, cause: &dyn Fn() -> Result<Vec<Fault>>| {
        let faults = cause()?;
        let start = Instant::now();
        db.shows("Available=False/QuorumLost").await?;
        results.add(Measurement::of(name).within(5), By::Quorate, start.elapsed());
        drop(faults);
        db.ready().await.map(drop)
    };
    shows("Quorum loss shown: two frozen", &|| Ok(vec![lab.freeze(a)?, lab.freeze(b)?])).await?;
    shows("Quorum loss shown: all frozen", &|| Ok(vec![lab.freeze(a)?, lab.freeze(b)?, lab.freeze(c)?]))
        .await?;
    shows("Quorum loss shown: peers cut", &|| {
        Ok(vec![lab.partition(&[a], &[b, c])?, lab.partition(&[b], &[c])?])
    })
    .await?;
    shows("Quorum loss shown: all cut off", &|| Ok(vec![lab.isolate(a)?, lab.isolate(b)?, lab.isolate(c)?]))
        .await?;
    // Pause first, or the Pods would be back before status showed the outage.
    db.pause(true).await?;
    db.shows("Progressing=False/Paused").await?;
    db.ns.kubectl("delete pod db-0 db-1 --now --wait=false")?;
    let start = Instant::now();
    let shown = async { db.shows("Available=False/QuorumLost").await.map(|_| start.elapsed()) };
    // etcd waits for open connections before it exits.
    let has_exited = async || {
        [a, b].iter().all(|pod| lab.program(pod).is_err()).then(|| start.elapsed()).context("it runs")
    };
    let (shown, exited) = tokio::try_join!(shown, eventually("etcd to exit", has_exited))?;
    results.add(Measurement::of("Quorum loss shown: two Pods deleted").within(5), By::Quorate, shown);
    results.add(Measurement::of("Of that, until their etcd had exited"), By::Quorate, exited);
    db.pause(false).await?;
    db.ready().await.map(drop)
}
