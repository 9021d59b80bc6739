//! Rolling, growing and replacing, on a cluster under load.

use std::process::{Child, Stdio};
use std::time::Duration;

use anyhow::{Context, Result};
use quorate_core::EtcdClusterStatus;
use quorate_tests::Cluster;
use serde_json::json;
use tokio::time::sleep;

use crate::floor::Script;
use crate::results::{By, Measurement, Results};

const ROLL: Measurement = Measurement::of("Roll three, with watches open").times_floor(1.2);
const GROW_AT_ONCE: Measurement =
    Measurement::of("Grow from three to five, straight after that roll").times_floor(1.2).within(10);
const GROW: Measurement =
    Measurement::of("Grow a settled cluster from three to five").times_floor(1.2).within(10);
/// By whether it led.
const REPLACE: [Measurement; 2] = [
    Measurement::of("Replace a wiped follower").within(10),
    Measurement::of("Replace a wiped leader").within(10),
];
/// etcd admits and removes nobody until its members have been connected for 5 s, which belongs to the change before.
const SETTLE: Duration = Duration::from_secs(6);

pub async fn roll_and_grow(results: &mut Results) -> Result<()> {
    let db = Cluster::start(json!({})).await?;
    let (watches, writer) = (Watches::open(&db)?, db.writer().await?);
    let edit = async |spec| db.edit(spec).await.and(db.ready().await).map(drop);
    let grow = async || {
        db.edit(json!({"replicas": 5})).await?;
        db.until("five voters", |status| status.ready_members == 5).await.map(drop)
    };
    results.time(ROLL, By::Quorate, edit(json!({"options": {"snapshotCount": 5000}}))).await?;
    drop(watches);
    results.time(GROW_AT_ONCE, By::Quorate, grow()).await?;
    let gap = Measurement::of("Longest gap between writes in those two").within(1);
    results.add(gap, By::Quorate, writer.verify().await?.longest_gap);
    let writer = db.writer().await?;
    edit(json!({"replicas": 3})).await?;
    sleep(SETTLE).await;
    results.time(GROW, By::Quorate, grow()).await?;
    writer.verify().await?;
    db.ns.delete_and_wait()?;

    let mut script = Script::new(false).await?;
    script.create().await?;
    let (watches, _writer) = (Watches::open(&script.db)?, script.write().await?);
    let grow = async |script: &mut Script| script.add().await.and(script.add().await);
    results.time(ROLL, By::Script, script.roll()).await?;
    drop(watches);
    results.time(GROW_AT_ONCE, By::Script, grow(&mut script)).await?;
    for member in ["db-4", "db-3"] {
        script.remove(member).await?;
    }
    sleep(SETTLE).await;
    results.time(GROW, By::Script, grow(&mut script)).await?;
    script.db.ns.delete_and_wait()
}

/// A follower and then the leader in each run, all in one cluster.
pub async fn replace(runs: u8, results: &mut Results) -> Result<()> {
    let turns = || (0..runs).flat_map(|_| [false, true]);
    let db = Cluster::start(json!({})).await?;
    let writer = db.writer().await?;
    for leads in turns() {
        sleep(SETTLE).await;
        let status = db.ready().await?;
        let mut members = status.members.into_iter().map(|member| member.name);
        let wiped = members.find(|it| (status.leader.as_ref() == Some(it)) == leads).context("no leader")?;
        let is_replaced = |status: &EtcdClusterStatus| {
            status.ready_members == 3 && status.members.iter().all(|member| member.name != wiped)
        };
        let replace = async {
            db.wipe(&[&wiped]).await?;
            db.until("the replacement to serve", is_replaced).await.map(drop)
        };
        results.time(REPLACE[usize::from(leads)], By::Quorate, replace).await?;
    }
    writer.verify().await?;
    db.ns.delete_and_wait()?;

    let mut script = Script::new(false).await?;
    script.create().await?;
    let _writer = script.write().await?;
    for leads in turns() {
        sleep(SETTLE).await;
        let leader = script.leader().await?;
        let wiped = script.members.iter().find(|it| (**it == leader) == leads).context("no leader")?.clone();
        let replace = async {
            script.db.wipe(&[&wiped]).await?;
            script.remove(&wiped).await?;
            script.add().await
        };
        results.time(REPLACE[usize::from(leads)], By::Script, replace).await?;
    }
    script.db.ns.delete_and_wait()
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
