//! A hundred clusters, a thousand or five thousand, on the real API server, with simulated nodes and etcd.

use std::{collections::BTreeSet, time::Duration};

use anyhow::{Context, Result};
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use quorate_tests::{Controller, Namespace, eventually};
use tokio::time::{Instant, sleep};

use super::{
    foreign,
    idle::{self, Idle, Leaders, Writes},
    simulator::Simulator,
    table::Table,
    tenants::{Seen, Tenants, namespace},
};

const FEW: usize = 100;
const MANY: usize = 1000;
/// The tenant whose quorum is lost during other faults.
const CANARY: usize = MANY - 1;
const MOST: usize = 5000;
const GROWTH: f64 = (MANY / FEW) as f64;
/// More at once would only queue at the API server, until their own deadlines ran out.
const AT_ONCE: usize = 40;
/// How many more are created one at a time, at each size.
const ALONE: usize = 9;
/// Longer than a cluster may go between two full probes.
const FULL_ROUND: Duration = Duration::from_secs(65);

struct Bench {
    ns: Namespace,
    tenants: Tenants,
    simulator: Simulator,
    table: Table,
}

pub async fn measure(runs: u8) -> Result<bool> {
    let ns = Namespace::new().await?;
    let _standbys = (ns.cluster_controller().scale(2).await?, ns.member_controller().scale(2).await?);
    let (tenants, simulator) = (Tenants::new(ns.client.clone()), Simulator::start(&ns.lab)?);
    let mut bench = Bench { ns, tenants, simulator, table: Table::default() };
    bench.grow().await?;
    bench.lose_quorums(runs).await?;
    bench.take_over().await?;
    bench.lose_a_zone().await?;
    Ok(bench.table.report("Simulated nodes and etcd"))
}

/// The targets are those for a thousand, in proportion.
pub async fn measure_large() -> Result<bool> {
    let ns = Namespace::new().await?;
    let (tenants, simulator) = (Tenants::new(ns.client.clone()), Simulator::start(&ns.lab)?);
    let mut bench = Bench { ns, tenants, simulator, table: Table::default() };
    let start = Instant::now();
    for first in (0..MOST).step_by(MANY) {
        bench.tenants.create(first..first + MANY, AT_ONCE).await?;
        bench.table.add(&format!("{}: created", first + MANY), start.elapsed().as_secs_f64(), "s", None);
    }
    let (times, many) = ((MOST / MANY) as f64, Idle::target(150.0));
    let limit = Idle { mebibytes: many.mebibytes * times, percent: many.percent * times };
    idle::measure(&bench.ns, &mut bench.table, "5,000, idle", Some(limit)).await?;
    bench.table.add("5,000: one more created", create_singly(&bench.tenants, MOST).await?, "ms", None);
    let shown = bench.lose_quorum(CANARY).await?.as_secs_f64();
    bench.table.add("5,000: a quorum loss shown", shown, "s", Some(5.0));
    bench.table.add("5,000: peak resident", bench.peak().await?, "MiB", Some(limit.mebibytes));
    let files = Leaders::find(&bench.ns).await?.open_files()?;
    bench.table.add("5,000: open files", files as f64, "", None);
    bench.expect_outages("5,000: outages reported of others", |it| it == namespace(CANARY));
    Ok(bench.table.report("Simulated nodes and etcd"))
}

impl Bench {
    async fn grow(&mut self) -> Result<()> {
        let Self { ns, tenants, table, .. } = self;
        let start = Instant::now();
        tenants.create(0..FEW, AT_ONCE).await?;
        let first = start.elapsed().as_secs_f64();
        table.add("100: created", first, "s", None);
        let few = idle::measure(ns, table, "100, idle", None).await?;
        table.add("100: one more created", create_singly(tenants, MANY).await?, "ms", None);

        let start = Instant::now();
        tenants.create(FEW..MANY, AT_ONCE).await?;
        table.add("1,000: created", first + start.elapsed().as_secs_f64(), "s", None);
        table.add(
            "1,000: peak resident so far",
            Leaders::find(ns).await?.mebibytes("VmHWM:")?,
            "MiB",
            Some(150.0),
        );
        let target = Idle::target(150.0);
        let linear = Idle { mebibytes: few.mebibytes * GROWTH, percent: few.percent * GROWTH };
        let many = idle::measure(ns, table, "1,000, idle", Some(linear.min(target))).await?;
        table.add("1,000: one more created", create_singly(tenants, MANY + ALONE).await?, "ms", None);
        foreign::create(&ns.client).await?;
        idle::measure(ns, table, "1,000, among others' objects", Some(many.with_noise().min(target))).await?;
        self.expect_outages("Outages reported so far", |_| false);
        Ok(())
    }

    async fn lose_quorums(&mut self, runs: u8) -> Result<()> {
        let unreachable: BTreeSet<_> = (0..FEW).map(namespace).collect();
        let cut =
            self.simulator.cut_off(&self.ns.client, |namespace, _| unreachable.contains(namespace)).await?;
        let are_unreachable = |seen: &Seen| (0..FEW).all(|tenant| seen.has_reason(tenant, "Unreachable"));
        self.tenants.until("100 to be unreachable", are_unreachable).await?;

        let (victims, mut worst) = (FEW..FEW + 2 * usize::from(runs), Duration::ZERO);
        for tenant in victims.clone() {
            worst = worst.max(self.lose_quorum(tenant).await?);
        }
        self.table.add(
            "100 unreachable: a new quorum loss shown, at worst",
            worst.as_secs_f64(),
            "s",
            Some(5.0),
        );
        cut.restore()?;
        self.all_ready().await?;
        let expected: BTreeSet<_> = victims.map(namespace).chain(unreachable).collect();
        self.expect_outages("100 unreachable: outages reported of others", |it| expected.contains(it));
        Ok(())
    }

    /// Returns how long status took to show it, and gives the quorum back.
    async fn lose_quorum(&mut self, tenant: usize) -> Result<Duration> {
        let start = Instant::now();
        self.simulator.toggle_quorum(tenant)?;
        self.tenants.until("the quorum to be lost", |seen| seen.has_reason(tenant, "QuorumLost")).await?;
        let elapsed = start.elapsed();
        self.simulator.toggle_quorum(tenant).map(|()| elapsed)
    }

    /// The leaders are frozen, as on a node that has died: they release no Lease, and no kubelet restarts them.
    async fn take_over(&mut self) -> Result<()> {
        sleep(FULL_ROUND / 4).await;
        let (cluster, member) = (self.ns.cluster_controller(), self.ns.member_controller());
        let (old_cluster, old_member) = (cluster.leader().await?, member.leader().await?);
        let (writes, start) = (Writes::from_now(&self.ns.lab)?, Instant::now());
        let _frozen = (self.ns.lab.freeze(&old_cluster)?, self.ns.lab.freeze(&old_member)?);
        let shown = self.lose_quorum(CANARY).await?.as_secs_f64();
        self.table.add("Takeover: a quorum lost with the leader shown", shown, "s", Some(10.0));
        tokio::try_join!(successor(&cluster, &old_cluster), successor(&member, &old_member))?;
        self.table.add("Takeover: both Leases taken", start.elapsed().as_secs_f64(), "s", Some(20.0));
        sleep(FULL_ROUND).await;
        let mut writes = writes.except_leases()?;
        writes.retain(|write| !write.contains(&format!("/{}/", namespace(CANARY))));
        self.table.count("Takeover: writes to the other clusters", &writes);
        self.table.add("Takeover: peak resident", self.peak().await?, "MiB", Some(150.0));
        self.expect_outages("Takeover: outages reported of others", |it| it == namespace(CANARY));
        Ok(())
    }

    /// Every cluster loses a follower in the same instant, which must not make its other members look unreachable.
    async fn lose_a_zone(&mut self) -> Result<()> {
        let _cut = self.simulator.cut_off(&self.ns.client, |_, name| name == "db-2").await?;
        let start = Instant::now();
        self.simulator.toggle_quorum(CANARY)?;
        self.tenants.until("the quorum to be lost", |seen| seen.has_reason(CANARY, "QuorumLost")).await?;
        self.table.add(
            "A zone lost: a quorum lost with it shown",
            start.elapsed().as_secs_f64(),
            "s",
            Some(5.0),
        );
        let are_degraded = |seen: &Seen| (0..CANARY).all(|tenant| seen.has_reason(tenant, "QuorumAvailable"));
        self.tenants.until("all to be degraded", are_degraded).await?;
        self.table.add("A zone lost: all the others show it", start.elapsed().as_secs_f64(), "s", Some(10.0));
        self.table.add("A zone lost: peak resident", self.peak().await?, "MiB", Some(200.0));
        self.expect_outages("A zone lost: outages reported of others", |it| it == namespace(CANARY));
        Ok(())
    }

    async fn peak(&self) -> Result<f64> {
        Leaders::find(&self.ns).await?.mebibytes("VmHWM:")
    }

    async fn all_ready(&self) -> Result<()> {
        self.tenants.until("all to be ready", |seen| (0..MANY).all(|tenant| seen.is_ready(tenant))).await
    }

    /// Counts the outages reported since the last call, other than in the expected namespaces.
    fn expect_outages(&mut self, name: &str, is_expected: impl Fn(&str) -> bool) {
        let outages =
            self.tenants.take_outages().into_iter().filter(|(namespace, _)| !is_expected(namespace));
        self.table.count(
            name,
            &Vec::from_iter(outages.map(|(namespace, reason)| format!("{namespace}: {reason}"))),
        );
    }
}

/// The median milliseconds to create one cluster while no other is being created.
async fn create_singly(tenants: &Tenants, first: usize) -> Result<f64> {
    let mut times = Vec::new();
    for tenant in first..first + ALONE {
        let start = Instant::now();
        tenants.create(tenant..tenant + 1, 1).await?;
        times.push(start.elapsed());
    }
    times.sort();
    Ok(times[ALONE / 2].as_secs_f64() * 1000.0)
}

async fn successor(controller: &Controller, old: &Pod) -> Result<Pod> {
    eventually("a new leader", async || {
        Some(controller.leader().await?).filter(|new| new.uid() != old.uid()).context("the old one leads")
    })
    .await
}
