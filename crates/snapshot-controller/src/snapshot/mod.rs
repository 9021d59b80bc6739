//! `EtcdSnapshot`: one agent Pod for each attempt, and one to remove the file.

pub mod names;
pub mod plan;
pub mod pod;
pub mod queue;
pub mod record;

use std::sync::Arc;

use k8s_openapi::{api::core::v1::Pod, jiff::Timestamp};
use kube::ResourceExt;
use plan::Step;
use queue::{Permit, Queue, QueueHandle, Request};
use quorate_core::snapshot::{EtcdSnapshot, EtcdSnapshotStatus};
use quorate_core::{ConditionType, EtcdCluster, Reason, Write};
use quorate_runtime::{Assessment, Cache, DeserializeGuard, Failure, Group};
use quorate_runtime::{Kube, MountFailures, Pass, Progress, Reconciler, Waker, Watches};

use crate::agent_pod::{Flags, Surroundings};

pub struct SnapshotController {
    flags: Flags,
    agents: Cache<Pod>,
    mount_failures: MountFailures,
    queue: Queue,
}

impl SnapshotController {
    pub fn new(flags: Flags, watches: &mut Watches, mount_failures: MountFailures) -> Self {
        let agents = watches.watch(names::LABEL, Group::Label(names::LABEL), |pod: &mut Pod| pod.spec = None);
        Self { queue: Queue::new(flags.max_concurrent_snapshots.get()), flags, agents, mount_failures }
    }

    /// Just after this replica has begun to lead, the queue does not know of everything that is under way.
    async fn create_agent(&self, kube: &Kube, snapshot: &EtcdSnapshot, pod: Pod) -> Result<(), Failure> {
        let queued = |why: Option<String>| {
            why.map_or(Ok(()), |message| Err(Failure::Blocked { reason: Reason::Queued, message }))
        };
        let (limit, now) = (self.flags.max_concurrent_snapshots.get(), Timestamp::now());
        let running =
            self.agents.peek_all().iter().filter(|agent| queue::counts_towards_limit(agent, now)).count();
        queued(Permit::AtLimit(limit).wait_message(snapshot).filter(|_| running >= limit))?;

        let namespace = &snapshot.namespace().unwrap_or_default();
        let snapshots = kube.list::<DeserializeGuard<EtcdSnapshot>>(namespace, "").await?;
        let snapshots: Vec<_> = snapshots.into_iter().filter_map(|it| it.0.ok()).collect();
        let agents = kube.list(namespace, names::LABEL).await?;
        queued(queue::obstacle(snapshot, &snapshots, &agents, now))?;
        kube.write(&Write::create(pod)).await
    }
}

impl Reconciler for SnapshotController {
    type Object = EtcdSnapshot;
    type Status = EtcdSnapshotStatus;
    type Memory = QueueHandle;

    const CONDITIONS: &'static [ConditionType] = &[ConditionType::Ready];

    fn memory(&self, snapshot: &EtcdSnapshot, waker: &Waker) -> QueueHandle {
        self.queue.handle(snapshot, waker)
    }

    fn unreadable(&self, handle: &QueueHandle) {
        handle.update(None);
    }

    fn assess(&self, pass: Pass<'_, EtcdSnapshot, QueueHandle>) -> Assessment<EtcdSnapshotStatus> {
        let (namespace, uid) =
            (pass.object.namespace().unwrap_or_default(), pass.object.uid().unwrap_or_default());
        let agents = self.agents.read(&namespace, &uid, pass.waker).into_iter();
        let agents: Vec<_> = agents.map(|pod| self.mount_failures.explain(pod, pass.waker)).collect();
        let request = Request::of(pass.object, &agents, pass.failure.map(|(reason, _)| reason), pass.now);
        let plan = plan::plan(pass.object, &agents, pass.memory.update(request), pass.failure, pass.now);
        let mut assessment = Assessment::new(plan.status, plan.step.is_some());
        (assessment.notices, assessment.again_in) = (plan.notice.into_iter().collect(), plan.again_in);
        assessment
    }

    async fn act(
        &self,
        kube: &Kube,
        snapshot: &EtcdSnapshot,
        handle: &QueueHandle,
    ) -> Result<Progress, Failure> {
        let (namespace, uid) = (&snapshot.namespace().unwrap_or_default(), snapshot.uid());
        // Read the Pods first. A Pod is deleted only after its outcome is stored, so no attempt is repeated.
        let agents =
            kube.list(namespace, &format!("{}={}", names::LABEL, uid.clone().unwrap_or_default())).await?;
        let agents: Vec<_> = agents.into_iter().map(Arc::new).collect();
        let live = kube.get::<EtcdSnapshot>(namespace, &snapshot.name_any()).await?;
        let snapshot = &live.filter(|live| live.uid() == uid).ok_or(Failure::Outdated)?;
        let name = &snapshot.spec.cluster_ref.name;
        match plan::plan(snapshot, &agents, Permit::Granted, None, Timestamp::now()).step {
            None => return Ok(Progress::None),
            Some(Step::Save(attempt)) => {
                let cluster = kube.get::<EtcdCluster>(namespace, name).await?;
                let surroundings = Surroundings::read(kube, namespace, name).await?;
                let pod = pod::save(&self.flags, snapshot, attempt, cluster.as_ref(), &surroundings)?;
                if !handle.claim() {
                    return Ok(Progress::None);
                }
                let started = self.create_agent(kube, snapshot, pod).await;
                handle.finish_claim(started.is_ok());
                started?;
            }
            Some(Step::Annotate(write)) => kube.write(&write).await?,
            Some(Step::Remove(file)) => {
                let cluster = kube.get::<EtcdCluster>(namespace, name).await?;
                let surroundings = Surroundings::read(kube, namespace, name).await?;
                let pod = pod::remove(&self.flags, snapshot, &file, cluster.as_ref(), &surroundings)?;
                kube.write(&Write::create(pod)).await?;
            }
            Some(Step::DeletePod(pod)) => kube.delete(&*pod, None).await?,
            Some(Step::DeleteSnapshot) => kube.delete(snapshot, None).await?,
        }
        Ok(Progress::Made)
    }
}
