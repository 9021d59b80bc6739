//! Runs `EtcdCluster`s: membership, health and rolls.
//!
//! This file is the driver: observe, plan, act. Every choice is made in [`plan`](mod@plan) or [`secure`].

mod endpoint;
mod ephemeral;
mod execute;
mod jobs;
mod locate;
mod monitor;
mod observe;
pub mod plan;
mod probe;
pub mod secure;
mod session;
mod site;
pub mod world;

use std::{
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering},
    },
    time::{Duration, Instant},
};

use futures::future::join_all;
use k8s_openapi::{api::core::v1::Secret, jiff::Timestamp};
use kube::ResourceExt;
use monitor::Monitor;
use plan::{Plan, Step, plan};
use quorate_core::{
    ConditionType, EtcdCluster, EtcdClusterStatus, Reason, find_condition, metadata::is_terminating,
};
use quorate_runtime::{
    Assessment, Board, Failure, Kube, Named, Pass, Progress, Reconciler, Row, Waker, Watches, lock,
};
use secure::{Inputs, Issuance, Looks};
use world::{Freshness, Objects, Placement, Site, Survey, World};

const PLACEMENT_LIFETIME: Duration = Duration::from_secs(10);

pub struct ClusterController {
    caches: observe::Caches,
    given: Named<Secret>,
    board: Board,
    site: Site,
}

pub struct Memory {
    born: Instant,
    waker: Waker,
    monitor: Arc<Monitor>,
    jobs: jobs::Jobs,
    is_namespace_terminating: AtomicBool,
    placement: Mutex<Option<(Instant, Arc<Placement>)>>,
    looks: Mutex<Looks>,
    issuance: Mutex<Option<Issuance>>,
    row: Row,
}

impl ClusterController {
    pub fn new(watches: &mut Watches, agent_image: String) -> Self {
        Self {
            caches: observe::Caches::new(watches),
            given: watches.named(),
            board: Board::register(watches.registry(), "EtcdCluster"),
            site: site::here(agent_image),
        }
    }

    fn plan(
        &self,
        cluster: &EtcdCluster,
        objects: &Objects,
        mut survey: Survey,
        memory: &Memory,
        failure: Option<(Reason, &str)>,
    ) -> Plan {
        let (namespace, site, now) = (&cluster.namespace().unwrap_or_default(), &self.site, Timestamp::now());
        let security = &secure::plan(&Inputs {
            cluster,
            objects,
            given: &|name| self.given.read(namespace, name, &memory.waker),
            issuance: lock(&memory.issuance).as_ref(),
            looks: &lock(&memory.looks),
            survey: &survey,
            site,
            now,
        });
        memory.monitor.session.offer(&security.passwords);
        memory.row.show_expiries(&security.expiries);
        if security.is_warming && memory.born.elapsed() < monitor::WINDOW {
            survey.freshness = Freshness::Warming;
        }
        let placement = lock(&memory.placement).clone().filter(|(at, _)| at.elapsed() < PLACEMENT_LIFETIME);
        let placement = placement.as_ref().map(|(_, placement)| &**placement);
        let (survey, is_namespace_terminating) =
            (&survey, memory.is_namespace_terminating.load(Ordering::Relaxed));
        plan(&World {
            cluster,
            objects,
            survey,
            security,
            site,
            placement,
            failure,
            is_namespace_terminating,
            now,
        })
    }
}

fn is_available(status: Option<&EtcdClusterStatus>) -> bool {
    let available = status.and_then(|status| find_condition(&status.conditions, ConditionType::Available));
    available.is_some_and(|available| available.status == "True")
}

impl Reconciler for ClusterController {
    type Object = EtcdCluster;
    type Status = EtcdClusterStatus;
    type Memory = Memory;

    const CONDITIONS: &'static [ConditionType] = &[
        ConditionType::Available,
        ConditionType::Progressing,
        ConditionType::Degraded,
        ConditionType::Ready,
        ConditionType::Secured,
        ConditionType::SpaceAvailable,
        ConditionType::FaultTolerant,
    ];
    const MEASURED: &'static [&'static str] = &["readyMembers", "leader", "members", "database", "volume"];

    fn memory(&self, cluster: &EtcdCluster, waker: &Waker) -> Memory {
        Memory {
            born: Instant::now(),
            waker: waker.clone(),
            monitor: Monitor::start(waker.clone(), cluster.status.as_ref()),
            jobs: jobs::Jobs::default(),
            is_namespace_terminating: AtomicBool::default(),
            placement: Mutex::default(),
            looks: Mutex::default(),
            issuance: Mutex::default(),
            row: self.board.row(&cluster.metadata),
        }
    }

    fn unreadable(&self, memory: &Memory) {
        memory.row.clear();
    }

    fn assess(&self, pass: Pass<'_, EtcdCluster, Memory>) -> Assessment<EtcdClusterStatus> {
        let Pass { object: cluster, memory, waker, failure, .. } = pass;
        let objects = &self.caches.read(cluster, waker);
        memory.is_namespace_terminating.store(pass.is_namespace_terminating, Ordering::Relaxed);
        memory.monitor.follow(endpoint::all(cluster, objects), secure::access(cluster, objects));
        lock(&memory.looks)
            .retain(|(uid, _), _| objects.pods.iter().any(|pod| pod.metadata.uid.as_ref() == Some(uid)));
        let plan = self.plan(cluster, objects, memory.monitor.recent(), memory, failure);
        let EtcdClusterStatus { conditions, step, ready_members: ready, database, .. } = &plan.status;
        memory.row.show(conditions, step.as_ref(), (*ready).into(), cluster.spec.replicas.into());
        memory.row.show_database(*database);
        memory.monitor.set_busy(monitor::is_busy(&plan));
        let is_urgent = is_available(cluster.status.as_ref()) && !is_available(Some(&plan.status));
        let mut assessment = Assessment::new(plan.status, !plan.steps.is_empty());
        (assessment.is_urgent, assessment.is_settled) = (is_urgent, plan.is_settled);
        (assessment.notices, assessment.again_in) = (plan.notices, plan.again_in);
        assessment
    }

    async fn act(&self, kube: &Kube, cached: &EtcdCluster, memory: &Memory) -> Result<Progress, Failure> {
        let (namespace, name) = (cached.namespace().unwrap_or_default(), cached.name_any());
        let objects = &self.caches.live(kube, cached).await?;
        // Read last, so that objects which were orphaned with it are never taken for ones to claim again.
        let cluster = kube.get::<EtcdCluster>(&namespace, &name).await?;
        let cluster = &cluster.filter(|cluster| cluster.uid() == cached.uid()).ok_or(Failure::Outdated)?;

        // An orphaning that ran between the two reads would show in neither.
        let deletion = |it: &EtcdCluster| (it.metadata.deletion_timestamp.clone(), it.finalizers().to_vec());
        if is_terminating(&cluster.metadata) && deletion(cluster) != deletion(cached) {
            return Err(Failure::Outdated);
        }

        let decide = |survey| self.plan(cluster, objects, survey, memory, None).steps;
        let mut steps = decide(memory.monitor.recent());
        if steps.contains(&Step::Locate) {
            let placement = Arc::new(locate::locate(kube, objects).await);
            *lock(&memory.placement) = Some((Instant::now(), placement));
            steps = decide(memory.monitor.recent());
        }
        if steps.contains(&Step::Confirm) {
            steps = decide(memory.monitor.fresh().await);
        }
        Progress::of(join_all(steps.iter().map(|step| execute::execute(kube, memory, cluster, step))).await)
    }
}
