//! Runs `EtcdCluster`s: membership, health and rolls.
//!
//! This file is the driver: observe, [`plan`], act. Every choice is the planner's.

mod execute;
mod locate;
mod monitor;
mod observe;
mod pki;
pub mod plan;
mod probe;
pub mod world;

use std::{
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use futures::future::join_all;
use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use monitor::Monitor;
use plan::{Step, plan};
use quorate_core::{ConditionType, EtcdCluster, EtcdClusterStatus};
use quorate_runtime::{Assessment, Failure, Kube, Pass, Progress, Reconciler, Waker, Watches, lock};
use world::{Objects, Placement, Survey, World};

const PLACEMENT_LIFETIME: Duration = Duration::from_secs(10);

pub struct ClusterController {
    caches: observe::Caches,
}

impl ClusterController {
    pub fn new(watches: &mut Watches) -> Self {
        Self { caches: observe::Caches::new(watches) }
    }
}

pub struct Memory {
    monitor: Monitor,
    placement: Mutex<Option<(Instant, Arc<Placement>)>>,
}

impl Memory {
    fn placement(&self) -> Option<Arc<Placement>> {
        lock(&self.placement)
            .clone()
            .filter(|(at, _)| at.elapsed() < PLACEMENT_LIFETIME)
            .map(|(_, placement)| placement)
    }

    fn steps(&self, cluster: &EtcdCluster, objects: &Objects, survey: &Survey) -> Vec<Step> {
        let placement = self.placement();
        plan(&World {
            cluster,
            objects,
            survey,
            placement: placement.as_deref(),
            failure: None,
            now: Timestamp::now(),
        })
        .steps
    }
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
    ];
    const MEASURED: &'static [&'static str] = &["readyMembers", "leader", "members"];

    fn memory(&self, cluster: &EtcdCluster, waker: &Waker) -> Memory {
        let is_formed = cluster.status.as_ref().is_some_and(|status| status.cluster_id.is_some());
        Memory { monitor: Monitor::new(waker.clone(), is_formed), placement: Mutex::default() }
    }

    fn assess(&self, pass: Pass<'_, EtcdCluster, Memory>) -> Assessment<EtcdClusterStatus> {
        let Pass { object: cluster, memory, waker, failure, now, .. } = pass;
        let objects = &self.caches.read(&cluster.namespace().unwrap_or_default(), &cluster.name_any(), waker);
        memory.monitor.follow(objects.pods_to_probe());
        let (survey, placement) = (&memory.monitor.recent(), memory.placement());
        let plan = plan(&World { cluster, objects, survey, placement: placement.as_deref(), failure, now });
        let mut assessment = Assessment::new(plan.status, !plan.steps.is_empty());
        (assessment.notices, assessment.again_in) = (plan.notices, plan.again_in);
        assessment
    }

    async fn act(&self, kube: &Kube, cached: &EtcdCluster, memory: &Memory) -> Result<Progress, Failure> {
        let (namespace, name) = (cached.namespace().unwrap_or_default(), cached.name_any());
        let objects = &observe::live(kube, &namespace, &name).await?;
        // Read last, so that objects which were orphaned with it are never taken for ones to claim again.
        let cluster = kube.get::<EtcdCluster>(&namespace, &name).await?;
        let cluster = &cluster.filter(|cluster| cluster.uid() == cached.uid()).ok_or(Failure::Outdated)?;

        let survey = &memory.monitor.recent();
        let mut steps = memory.steps(cluster, objects, survey);
        if steps.contains(&Step::Locate) {
            let placement = Arc::new(locate::locate(kube, objects).await);
            *lock(&memory.placement) = Some((Instant::now(), placement));
            steps = memory.steps(cluster, objects, survey);
        }
        if steps.contains(&Step::Confirm) {
            steps = memory.steps(cluster, objects, &memory.monitor.fresh().await);
        }
        Progress::of(
            join_all(steps.iter().map(|step| execute::execute(kube, &memory.monitor, cluster, step))).await,
        )
    }
}
