//! Day-2 changes and outages, on a cluster under load.

use std::process::{Child, Stdio};
use std::time::Duration;

use anyhow::{Context, Result};
use quorate_tests::{Cluster, eventually};
use serde_json::json;
use tokio::time::Instant;
use xtask::lab::Fault;

use crate::results::Results;

/// etcd's request timeout: 5 s and two election timeouts.
const PUBLISH_TIMEOUT: Duration = Duration::from_secs(7);

pub async fn measure(results: &mut Results) -> Result<()> {
    let db = Cluster::start(json!({})).await?;
    outages(&db, results).await?;

    let (watches, writer) = (Watches::open(&db)?, db.writer().await?);
    let start = Instant::now();
    db.edit(json!({"options": {"snapshotCount": 5000}})).await?;
    db.ready().await?;
    results.add("Roll three, with watches open", Some(20), start.elapsed());
    results.add("Longest gap between writes in that roll", Some(1), writer.verify().await?.longest_gap);
    drop(watches);

    let writer = db.writer().await?;
    let start = Instant::now();
    db.wipe(&["db-1"]).await?;
    let is_replaced = |status: &quorate_core::EtcdClusterStatus| {
        status.members.iter().any(|m| m.name == "db-3" && m.serving)
    };
    db.until("the replacement to vote", is_replaced).await?;
    let elapsed = start.elapsed();
    results.add("Wiped member replaced and voting", Some(15), elapsed);
    results.add(
        "That replacement, less etcd's publish timeouts",
        None,
        elapsed - publish_timeouts(&db, &["db-3"])?,
    );
    db.ready().await?;

    // etcd admits nobody until the last member has been connected for 5 s, and that wait belongs to the replacement.
    db.ns.cluster_controller().stays_alive(3).await?;
    let start = Instant::now();
    db.edit(json!({"replicas": 5})).await?;
    db.until("five voters", |status| status.ready_members == 5).await?;
    let elapsed = start.elapsed();
    results.add("Grow from three to five", Some(15), elapsed);
    results.add(
        "That growth, less etcd's publish timeouts",
        None,
        elapsed - publish_timeouts(&db, &["db-4", "db-5"])?,
    );
    writer.verify().await?;
    db.ns.delete_and_wait()
}

/// How long these new members waited to apply their own attributes, which they had received in a snapshot.
fn publish_timeouts(db: &Cluster, members: &[&str]) -> Result<Duration> {
    let mut waited = Duration::ZERO;
    for member in members {
        let log = db.ns.kubectl(&format!("logs {member} --container=etcd"))?;
        waited += log.matches("failed to publish local member").map(|_| PUBLISH_TIMEOUT).sum::<Duration>();
    }
    Ok(waited)
}

pub async fn outages(db: &Cluster, results: &mut Results) -> Result<()> {
    let (lab, pods) = (&db.ns.lab, db.pods().await?);
    let [a, b, c] = pods.first_chunk().context("expected three Pods")?;
    let mut shows = async |name, cause: &dyn Fn() -> Result<Vec<Fault>>| {
        let faults = cause()?;
        let start = Instant::now();
        db.shows("Available=False/QuorumLost").await?;
        results.add(name, Some(5), start.elapsed());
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
    results.add("Quorum loss shown: two Pods deleted", Some(5), shown);
    results.add("Of that, until their etcd had exited", None, exited);
    db.pause(false).await?;
    db.ready().await.map(drop)
}

/// An open watch on every member, which etcd waits for when it shuts down.
struct Watches(Vec<Child>);

impl Watches {
    fn open(db: &Cluster) -> Result<Self> {
        let mut watches = Self(Vec::new());
        for address in db.ns.kubectl("get pods --output=jsonpath={.items[*].status.podIP}")?.split(' ') {
            let mut etcdctl = db.ns.lab.command("etcdctl");
            etcdctl.args([&format!("--endpoints=http://{address}:2379"), "watch", "--prefix", "load/"]);
            watches.0.push(etcdctl.stdout(Stdio::null()).stderr(Stdio::null()).spawn()?);
        }
        Ok(watches)
    }
}

impl Drop for Watches {
    fn drop(&mut self) {
        for watch in &mut self.0 {
            _ = watch.kill().and_then(|()| watch.wait());
        }
    }
}
