//! `EtcdSnapshot`: one agent Pod for each attempt, and one to remove the file.

pub mod names;
pub mod plan;
pub mod pod;
mod progress;

use std::sync::Arc;

use k8s_openapi::{api::core::v1::Pod, jiff::Timestamp};
use kube::ResourceExt;
use plan::Step;
use pod::Flags;
use quorate_core::{
    ConditionType, EtcdCluster, Write,
    snapshot::{EtcdSnapshot, EtcdSnapshotStatus},
};
use quorate_runtime::{Assessment, Cache, Failure, Group, Kube, Pass, Progress, Reconciler, Waker, Watches};

pub struct SnapshotController {
    flags: Flags,
    agents: Cache<Pod>,
}

impl SnapshotController {
    pub fn new(flags: Flags, watches: &mut Watches) -> Self {
        let agents = watches.watch(names::LABEL, Group::Label(names::LABEL), |pod: &mut Pod| pod.spec = None);
        Self { flags, agents }
    }
}

impl Reconciler for SnapshotController {
    type Object = EtcdSnapshot;
    type Status = EtcdSnapshotStatus;
    type Memory = ();

    const CONDITIONS: &'static [ConditionType] = &[ConditionType::Ready];

    fn memory(&self, _: &EtcdSnapshot, _: &Waker) {}

    fn assess(&self, pass: Pass<'_, EtcdSnapshot, ()>) -> Assessment<EtcdSnapshotStatus> {
        let (namespace, uid) =
            (pass.object.namespace().unwrap_or_default(), pass.object.uid().unwrap_or_default());
        let agents = self.agents.read(&namespace, &uid, pass.waker);
        let plan = plan::plan(pass.object, &agents, pass.failure, pass.now);
        let mut assessment = Assessment::new(plan.status, plan.step.is_some());
        (assessment.notices, assessment.again_in) = (plan.notice.into_iter().collect(), plan.again_in);
        assessment
    }

    async fn act(&self, kube: &Kube, snapshot: &EtcdSnapshot, (): &()) -> Result<Progress, Failure> {
        let (namespace, uid) = (&snapshot.namespace().unwrap_or_default(), snapshot.uid());
        // In this order: a Pod goes only after its outcome is stored, so none is missed and made again.
        let agents =
            kube.list(namespace, &format!("{}={}", names::LABEL, uid.clone().unwrap_or_default())).await?;
        let agents: Vec<_> = agents.into_iter().map(Arc::new).collect();
        let live = kube.get::<EtcdSnapshot>(namespace, &snapshot.name_any()).await?;
        let snapshot = &live.filter(|live| live.uid() == uid).ok_or(Failure::Outdated)?;
        let name = &snapshot.spec.cluster_ref.name;
        match plan::plan(snapshot, &agents, None, Timestamp::now()).step {
            None => return Ok(Progress::None),
            Some(Step::Save(attempt)) => {
                let cluster = kube.get::<EtcdCluster>(namespace, name).await?;
                let members = match cluster {
                    Some(_) => kube.list(namespace, &quorate_core::names::selector_string(name)).await?,
                    None => Vec::new(),
                };
                let pod = pod::save(&self.flags, snapshot, attempt, cluster.as_ref(), &members)?;
                kube.write(&Write::create(pod)).await?;
            }
            Some(Step::Remove(file)) => {
                let cluster = kube.get::<EtcdCluster>(namespace, name).await?;
                kube.write(&Write::create(pod::remove(&self.flags, snapshot, &file, cluster.as_ref())?))
                    .await?;
            }
            Some(Step::DeletePod(pod)) => kube.delete(&*pod, None).await?,
            Some(Step::DeleteSnapshot) => kube.delete(snapshot, None).await?,
        }
        Ok(Progress::Made)
    }
}
