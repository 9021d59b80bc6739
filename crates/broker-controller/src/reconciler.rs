//! Connects the driver to the runtime, the real API server and real brokers.

use std::{sync::Mutex, time::Duration};

use k8s_openapi::jiff::SignedDuration;
use quorate_core::ConditionType;
use quorate_core::broker::{Broker, BrokerStatus};
use quorate_redpanda::{AdminApi, Client, Http};
use quorate_runtime::{
    Assessment, Failure, Kube, Pass, Progress, Reconciler, SystemClock, Waker, Watches, lock,
};

use crate::controller::{Driver, Memory};
use crate::observe::Caches;

#[derive(clap::Args)]
pub struct Flags {
    /// How long a Pod waits for a node that no longer exists before its broker may be replaced
    #[arg(long, env = "QUORATE_UNBIND_PVCS_AFTER", default_value = "5m", value_parser = duration)]
    unbind_pvcs_after: Duration,

    /// Give brokers no rack, because this controller's role may not read Nodes
    #[arg(long, env = "QUORATE_NO_NODE_LABELS")]
    no_node_labels: bool,
}

fn duration(text: &str) -> Result<Duration, &'static str> {
    let parsed = text.trim().parse::<SignedDuration>().ok().filter(SignedDuration::is_positive);
    parsed.map(SignedDuration::unsigned_abs).ok_or("expected a duration above zero, such as 90s, 5m or 1h30m")
}

pub struct BrokerController {
    caches: Caches,
    flags: Flags,
    redpanda: Http,
}

impl BrokerController {
    pub fn new(flags: Flags, watches: &mut Watches) -> Self {
        Self { caches: Caches::new(watches), flags, redpanda: Http(watches.cluster().network.clone()) }
    }
}

impl Reconciler for BrokerController {
    type Object = Broker;
    type Status = BrokerStatus;
    type Memory = (Mutex<Memory<Client>>, Waker);

    const CONDITIONS: &'static [ConditionType] = &[ConditionType::Ready, ConditionType::Stable];
    const MEASURED: &'static [&'static str] = &["needsGrant"];

    fn memory(&self, _: &Broker, waker: &Waker) -> Self::Memory {
        (
            Memory::new(&SystemClock, self.flags.unbind_pvcs_after, self.redpanda.is_forwarded()).into(),
            waker.clone(),
        )
    }

    fn assess(&self, pass: Pass<'_, Broker, Self::Memory>) -> Assessment<BrokerStatus> {
        let cached = self.caches.read(pass.object, pass.waker);
        lock(&pass.memory.0).assess(&SystemClock, pass.object, cached, pass.failure)
    }

    async fn act(&self, api: &Kube, broker: &Broker, memory: &Self::Memory) -> Result<Progress, Failure> {
        let (memory, waker) = memory;
        let driver = Driver {
            api,
            redpanda: &self.redpanda,
            clock: &SystemClock,
            memory,
            reads_nodes: !self.flags.no_node_labels,
        };
        let Some(decision) = driver.decide(broker, self.caches.read(broker, waker)).await? else {
            return Ok(Progress::Made);
        };
        let mut results = Vec::new();
        for chain in &decision.chains {
            let run = async {
                for step in chain {
                    driver.execute(&decision, step).await?;
                }
                Ok(())
            };
            results.push(run.await);
        }
        decision.progress(results)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_are_spelled_as_in_kubernetes() {
        let seconds = ["90s", "5m", "1h30m"].map(|text| duration(text).unwrap().as_secs());
        assert_eq!(seconds, [90, 300, 5400]);
        assert!(["", "5", "0s", "-1m", "soon"].into_iter().all(|text| duration(text).is_err()));
    }
}
