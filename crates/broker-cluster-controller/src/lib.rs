//! Runs `BrokerCluster`s: their Brokers, their configuration and their grants.
//!
//! This file is the driver: observe, [`plan`], act. Every choice is the planner's.

mod execute;
mod monitor;
mod observe;
pub mod plan;
mod probe;
pub mod render;
pub mod world;

use futures::future::join_all;
use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use monitor::Monitor;
use plan::{Step, plan};
use quorate_core::{
    ConditionType,
    broker_cluster::{BrokerCluster, BrokerClusterStatus},
};
use quorate_runtime::{Assessment, Board, Failure, Kube, Pass, Progress, Reconciler, Row, Waker, Watches};
use world::{Survey, World};

pub struct BrokerClusterController {
    caches: observe::Caches,
    domain: String,
    board: Board,
}

impl BrokerClusterController {
    pub fn new(watches: &mut Watches) -> Self {
        let resolver = std::fs::read_to_string("/etc/resolv.conf").unwrap_or_default();
        let board = Board::register(watches.registry(), "BrokerCluster");
        Self { board, caches: observe::Caches::new(watches), domain: observe::domain(&resolver).into() }
    }
}

impl Reconciler for BrokerClusterController {
    type Object = BrokerCluster;
    type Status = BrokerClusterStatus;
    type Memory = (Monitor, Row);

    const CONDITIONS: &'static [ConditionType] = &[
        ConditionType::Available,
        ConditionType::Progressing,
        ConditionType::Degraded,
        ConditionType::Ready,
    ];
    const MEASURED: &'static [&'static str] = &["readyBrokers", "leader", "brokers"];

    fn memory(&self, cluster: &BrokerCluster, waker: &Waker) -> Self::Memory {
        (Monitor::new(waker.clone()), self.board.row(&cluster.metadata))
    }

    fn unreadable(&self, (_, row): &Self::Memory) {
        row.clear();
    }

    fn assess(&self, pass: Pass<'_, BrokerCluster, Self::Memory>) -> Assessment<BrokerClusterStatus> {
        let Pass {
            object: cluster,
            memory: (monitor, row),
            waker,
            failure,
            now,
            is_namespace_terminating,
            ..
        } = pass;
        let objects = &self.caches.read(&cluster.namespace().unwrap_or_default(), &cluster.name_any(), waker);
        monitor.follow(cluster, &objects.pods);
        let plan = plan(&World {
            cluster,
            objects,
            survey: &monitor.recent(),
            domain: &self.domain,
            failure,
            now,
            is_namespace_terminating,
        });
        let status = &plan.status;
        row.show(&status.conditions, status.step.as_ref(), status.ready_brokers, status.wanted_brokers);
        // The monitor reads Secrets, and only an action is given the means.
        let mut assessment = Assessment::new(plan.status, !plan.steps.is_empty() || !monitor.is_started());
        (assessment.notices, assessment.again_in) = (plan.notices, plan.again_in);
        assessment
    }

    async fn act(
        &self,
        kube: &Kube,
        cached: &BrokerCluster,
        (monitor, _): &Self::Memory,
    ) -> Result<Progress, Failure> {
        if !monitor.is_started() {
            monitor.start(kube);
            return Ok(Progress::Made);
        }
        let (namespace, name) = (cached.namespace().unwrap_or_default(), cached.name_any());
        let objects = &observe::live(kube, &namespace, &name).await?;
        // Read last, so that objects which were orphaned with it are never taken for ones to claim again.
        let cluster = kube.get::<BrokerCluster>(&namespace, &name).await?;
        let cluster = &cluster.filter(|cluster| cluster.uid() == cached.uid()).ok_or(Failure::Outdated)?;

        let decide = |survey: &Survey| {
            let (domain, now) = (&self.domain, Timestamp::now());
            let is_namespace_terminating = kube.is_namespace_terminating(&namespace);
            plan(&World { cluster, objects, survey, domain, failure: None, now, is_namespace_terminating })
                .steps
        };
        let mut steps = decide(&monitor.recent());
        if steps.contains(&Step::Confirm) {
            steps = decide(&monitor.fresh().await);
        }
        Progress::of(join_all(steps.iter().map(|step| execute::execute(kube, monitor, cluster, step))).await)
    }
}
