//! Chaos for a BrokerCluster: random edits and faults while records are produced, checked from outside.

mod checks;
mod faults;

use std::{sync::Arc, time::Duration};

use anyhow::{Context, Result, bail, ensure};
use fastrand::Rng;
use quorate_core::broker_cluster::{BrokerCluster, BrokerClusterStatus};
use quorate_core::{ConditionExt, ConditionType, find_condition};
use quorate_tests::brokers::{self, Producer};
use quorate_tests::{Namespace, within};
use serde_json::json;
use tokio::signal::unix::{SignalKind, signal};
use tokio::time::{Instant, sleep};

use self::{checks::Checker, faults::Fault};

/// Longer than the kubelet's longest wait to restart a container, followed by a replacement and a roll.
const RECOVERY: Duration = Duration::from_secs(600);

pub struct Brokers {
    ns: Arc<Namespace>,
    seed: u64,
    before: BrokerClusterStatus,
}

impl Brokers {
    pub async fn start(seed: u64) -> Result<Self> {
        let ns = Arc::new(brokers::namespace().await?);
        let mut spec = brokers::spec(3);
        // The lab kills a broker more often than Redpanda would put up with.
        spec["config"]["node"] = json!({"crash_loop_limit": 1000});
        ns.apply(&json!({"apiVersion": "quorate.io/v1alpha1", "kind": "BrokerCluster", "metadata": {"name": "rp"}, "spec": spec}))?;
        Ok(Self { before: settle(&ns).await?, ns, seed })
    }

    /// `is_exempt` says whether another fault may be keeping the controller from writing status.
    pub async fn run(&self, length: Duration, is_exempt: impl Fn() -> bool) -> Result<()> {
        let ns = &self.ns;
        let (producer, mut checker) = (Producer::start(ns, "rp").await?, Checker::default());
        let (mut interrupt, mut terminate) =
            (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
        // Whichever ends first drops the others, and so undoes every fault.
        let after = tokio::select! {
            after = async { inject(ns, self.seed, length).await.and(settle(ns).await) } => after?,
            violation = checker.watch(ns, is_exempt) => bail!(violation),
            _ = interrupt.recv() => bail!("the run was interrupted; its faults have been undone"),
            _ = terminate.recv() => bail!("the run was interrupted; its faults have been undone"),
        };
        ensure!(after.cluster_uuid == self.before.cluster_uuid, "the brokers formed another cluster");
        checks::matches_spec(ns, &after).await?;
        let records = producer.verify().await?;
        println!(
            "The brokers broke no promise in {} samples. All {records} acknowledged records are there",
            checker.samples
        );
        ensure!(checker.saw_outage, "status never showed an outage, so the run proves little");
        Ok(())
    }
}

async fn inject(ns: &Namespace, seed: u64, length: Duration) -> Result<()> {
    let (mut rng, start) = (Rng::with_seed(seed), Instant::now());
    // Every run has an outage, to check that status shows it.
    let mut fault = Fault::FreezeMajority;
    while start.elapsed() < length {
        let (broker, lasts) = (format!("rp-{}", rng.u8(..3)), Duration::from_secs(rng.u64(3..=20)));
        let outcome = fault.inject(ns, &broker, rng.u32(..)).await;
        let skipped = outcome
            .as_ref()
            .err()
            .map(|why| format!(" (skipped: {})", why.to_string().lines().next().unwrap_or_default()));
        println!(
            "{:>5} s  rp: {fault:?}, on {broker}{}",
            start.elapsed().as_secs(),
            skipped.unwrap_or_default()
        );
        sleep(if fault == Fault::FreezeMajority { checks::DETECTION + lasts } else { lasts }).await;
        drop(outcome);
        fault = rng.choice(Fault::ALL).context("there is no fault")?;
    }
    Ok(())
}

async fn settle(ns: &Namespace) -> Result<BrokerClusterStatus> {
    // Status is current only while the controllers run.
    ns.broker_cluster_controller().stays_alive(2).await?;
    within(RECOVERY, "the cluster to be ready", async || {
        let cluster = ns.api::<BrokerCluster>().get("rp").await?;
        let status = cluster.status.context("there is no status")?;
        let ready = find_condition(&status.conditions, ConditionType::Ready)
            .context("there is no Ready condition")?;
        ensure!(
            ready.is_true() && ready.observed_generation == cluster.metadata.generation,
            "{}: {}",
            ready.reason,
            ready.message
        );
        Ok(status)
    })
    .await
}
