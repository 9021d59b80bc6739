//! Connects the driver to the runtime, to real etcd members and to the metrics.

use std::sync::Arc;

use futures::future::join_all;
use k8s_openapi::api::core::v1::Secret;
use kube::ResourceExt;
use quorate_core::{ConditionType, EtcdCluster, EtcdClusterStatus, Lookup};
use quorate_lifecycle::{ClusterMetrics, Collector};
use quorate_runtime::{
    Api, Assessment, Cache, DeserializeGuard, Failure, Kube, Named, Pass, Progress, Reconciler,
    ServedCluster, SystemClock, Waker, Watches,
};

use crate::connections::{Connections, Dialer};
use crate::driver::Driver;
use crate::execute::Executor;
use crate::observations::{Environment, RollPermit};
use crate::observe::Caches;
use crate::roll_queue::{RollHandle, RollQueue};

pub struct ClusterController {
    caches: Caches,
    user_secrets: Named<Secret>,
    metrics: Collector,
    environment: Environment,
    dialer: Arc<Dialer>,
    rolls: RollQueue,
}

/// What is kept for each cluster while this replica makes passes.
pub struct State {
    waker: Waker,
    connections: Connections,
    metrics: ClusterMetrics,
    roll: RollHandle,
}

impl ClusterController {
    pub fn new(watches: &mut Watches, agent_image: String, max_concurrent_rolls: usize) -> Self {
        let ServedCluster { domain, install_namespace: namespace, network, .. } = watches.cluster().clone();
        Self {
            caches: Caches::new(watches),
            user_secrets: watches.named(),
            metrics: Collector::register(watches.registry(), "EtcdCluster"),
            environment: Environment { domain, namespace, agent_image, is_forwarded: network.is_forwarded() },
            dialer: Dialer::new(network),
            rolls: RollQueue::new(max_concurrent_rolls),
        }
    }

    fn driver<'a>(
        &'a self,
        state: &'a State,
        user_secret: &'a (dyn Fn(&str) -> Lookup<Secret> + Sync),
        is_namespace_terminating: bool,
        roll_permit: RollPermit,
    ) -> Driver<'a, Connections, SystemClock> {
        Driver {
            environment: &self.environment,
            memory: state.connections.memory(),
            etcd: &state.connections,
            clock: SystemClock,
            user_secret,
            plan_certificates: quorate_pki::plan,
            is_namespace_terminating,
            roll_permit,
        }
    }
}

impl Reconciler for ClusterController {
    type Object = EtcdCluster;
    type Status = EtcdClusterStatus;
    type Memory = State;

    const CONDITIONS: &'static [ConditionType] = &[
        ConditionType::Available,
        ConditionType::Progressing,
        ConditionType::Degraded,
        ConditionType::Ready,
        ConditionType::Secured,
        ConditionType::SpaceAvailable,
        ConditionType::FaultTolerant,
    ];
    const MEASURED: &'static [&'static str] =
        &["readyMembers", "leader", "members", "database", "volume", "suggestedRecovery"];
    const REPORTS_OUTAGES_ON_STANDBY: bool = true;

    fn start(&self, clusters: &Cache<DeserializeGuard<EtcdCluster>>) {
        clusters.for_each(|cluster| cluster.0.iter().for_each(|cluster| self.rolls.recall(cluster)));
    }

    fn memory(&self, cluster: &EtcdCluster, waker: &Waker) -> State {
        let metrics = self.metrics.add(&cluster.metadata);
        let roll = self.rolls.handle(cluster, waker);
        State {
            waker: waker.clone(),
            connections: Connections::new(cluster, self.dialer.clone(), waker),
            metrics,
            roll,
        }
    }

    fn unreadable(&self, state: &State) {
        state.metrics.clear();
    }

    fn assess(&self, pass: Pass<'_, EtcdCluster, State>) -> Assessment<EtcdClusterStatus> {
        let Pass { object: cluster, memory: state, waker, .. } = pass;
        let user_secret =
            |name: &str| self.user_secrets.read(&cluster.namespace().unwrap_or_default(), name, waker);
        // The old leader may still be giving out places.
        let roll_permit = if pass.is_leading { state.roll.offer() } else { state.roll.held() };
        let driver = self.driver(state, &user_secret, pass.is_namespace_terminating, roll_permit);
        let (plan, security) = driver.assess(cluster, &self.caches.read(cluster, waker), pass.failure);

        let status = &plan.status;
        state.roll.update(if pass.is_leading {
            status.roll
        } else {
            cluster.status.as_ref().and_then(|it| it.roll)
        });
        let (ready, wanted) = (status.ready_members.into(), cluster.spec.replicas.into());
        state.metrics.set_status(&status.conditions, status.step.as_ref(), ready, wanted);
        state.metrics.set_database(status.database);
        state.metrics.set_expiries(&security.expiries);
        let mut assessment = Assessment::new(plan.status, !plan.steps.is_empty());
        (assessment.is_urgent, assessment.is_settled) = (plan.is_urgent, plan.is_settled);
        (assessment.notices, assessment.again_in) = (plan.notices, plan.again_in);
        assessment
    }

    async fn act(&self, api: &Kube, cached: &EtcdCluster, state: &State) -> Result<Progress, Failure> {
        let namespace = &cached.namespace().unwrap_or_default();
        let user_secret = |name: &str| self.user_secrets.read(namespace, name, &state.waker);
        let driver =
            &self.driver(state, &user_secret, api.is_namespace_terminating(namespace), state.roll.held());
        let (cluster, steps) =
            driver.decide(api, cached, &self.caches.read_unlisted(cached, &state.waker)).await?;
        let executor = Executor { driver, api, cluster: &cluster };
        Progress::of(join_all(steps.iter().map(|step| executor.execute(step))).await)
    }
}
