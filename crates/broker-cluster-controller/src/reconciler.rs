//! Connects the driver to the runtime, the real API server and real brokers.

use std::sync::{Arc, Mutex, OnceLock};

use futures::future::join_all;
use kube::ResourceExt;
use quorate_core::ConditionType;
use quorate_core::broker_cluster::{BrokerCluster, BrokerClusterStatus};
use quorate_lifecycle::{ClusterMetrics, Collector, Partitions};
use quorate_redpanda::{AdminApi, Client, Http};
use quorate_runtime::{
    Assessment, Failure, Kube, Pass, Progress, Reconciler, ServedCluster, SystemClock, Waker, Watches, lock,
};
use tokio::{task::JoinSet, time::timeout};

use crate::controller::{Decision, Driver};
use crate::{monitor::Monitor, observations::Observations, observe::Caches, plan::plan_with_expiries};

pub struct BrokerClusterController {
    caches: Caches,
    domain: String,
    redpanda: Http,
    metrics: Collector,
}

pub struct Memory {
    prober: Arc<Prober>,
    /// Dropping it stops the probes.
    task: OnceLock<JoinSet<()>>,
    metrics: ClusterMetrics,
}

/// Probes one cluster in the background.
struct Prober {
    redpanda: Http,
    monitor: Mutex<Monitor<Client>>,
    next_round: Waker,
    next_pass: Waker,
}

impl Prober {
    fn driver<'a>(&'a self, api: &'a Kube) -> Driver<'a, Kube, Http, SystemClock> {
        Driver { api, redpanda: &self.redpanda, clock: &SystemClock, monitor: &self.monitor }
    }

    async fn run(self: Arc<Self>, kube: Kube) {
        loop {
            if self.driver(&kube).probe_round().await {
                self.next_pass.wake();
            }
            let period = lock(&self.monitor).period();
            _ = timeout(period, self.next_round.woken()).await;
        }
    }
}

impl BrokerClusterController {
    pub fn new(watches: &mut Watches) -> Self {
        let ServedCluster { domain, network, .. } = watches.cluster().clone();
        let metrics = Collector::register(watches.registry(), "BrokerCluster");
        Self { metrics, caches: Caches::new(watches), domain, redpanda: Http(network) }
    }
}

impl Reconciler for BrokerClusterController {
    type Object = BrokerCluster;
    type Status = BrokerClusterStatus;
    type Memory = Memory;

    const CONDITIONS: &'static [ConditionType] = &[
        ConditionType::Available,
        ConditionType::Progressing,
        ConditionType::Degraded,
        ConditionType::Ready,
        ConditionType::Secured,
    ];
    const MEASURED: &'static [&'static str] = &[
        "readyBrokers",
        "readyReplicas",
        "leader",
        "brokers",
        "leaderlessPartitions",
        "underReplicatedPartitions",
    ];

    fn memory(&self, cluster: &BrokerCluster, waker: &Waker) -> Memory {
        let prober = Prober {
            redpanda: self.redpanda.clone(),
            monitor: Mutex::default(),
            next_round: Waker::default(),
            next_pass: waker.clone(),
        };
        Memory { prober: prober.into(), task: OnceLock::new(), metrics: self.metrics.add(&cluster.metadata) }
    }

    fn unreadable(&self, memory: &Memory) {
        memory.metrics.clear();
    }

    fn assess(&self, pass: Pass<'_, BrokerCluster, Memory>) -> Assessment<BrokerClusterStatus> {
        let Pass { object: cluster, memory, waker, failure, now, is_namespace_terminating, .. } = pass;
        let objects = &self.caches.read(&cluster.namespace().unwrap_or_default(), &cluster.name_any(), waker);
        let mut monitor = lock(&memory.prober.monitor);
        if monitor.set_targets(cluster, objects) {
            memory.prober.next_round.wake();
        }
        let (probes, domain) = (monitor.results(), &self.domain);
        let (plan, expiries) = plan_with_expiries(&Observations {
            cluster,
            objects,
            probes,
            domain,
            is_forwarded: self.redpanda.is_forwarded(),
            failure,
            now,
            is_namespace_terminating,
        });
        let BrokerClusterStatus { conditions, step, ready_brokers, wanted_brokers, .. } = &plan.status;
        memory.metrics.set_status(conditions, step.as_ref(), *ready_brokers, *wanted_brokers);
        memory.metrics.set_partitions(partitions(&plan.status));
        memory.metrics.set_expiries(&expiries);
        // The prober reads Secrets, so it needs the client that only an action gets.
        let mut assessment =
            Assessment::new(plan.status, !plan.steps.is_empty() || memory.task.get().is_none());
        (assessment.notices, assessment.again_in) = (plan.notices, plan.again_in);
        assessment
    }

    async fn act(&self, kube: &Kube, cached: &BrokerCluster, memory: &Memory) -> Result<Progress, Failure> {
        if memory.task.get().is_none() {
            memory.task.get_or_init(|| JoinSet::from_iter([memory.prober.clone().run(kube.clone())]));
            return Ok(Progress::Made);
        }
        let driver = memory.prober.driver(kube);
        let Decision { cluster, steps } = driver.decide(cached, &self.domain).await?;
        Progress::of(join_all(steps.iter().map(|step| driver.execute(&cluster, step))).await)
    }
}

fn partitions(status: &BrokerClusterStatus) -> Option<Partitions> {
    Some(Partitions {
        leaderless: status.leaderless_partitions?,
        under_replicated: status.under_replicated_partitions?,
        disk_used_percent: status.brokers.iter().filter_map(|broker| broker.disk_used_percent).max(),
    })
}
