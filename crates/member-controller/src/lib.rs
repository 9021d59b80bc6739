//! Keeps one Pod, one claim and one peer Service for each `EtcdMember`. It never dials etcd.
//!
//! This file is the driver, which does the I/O. [`plan`] makes every choice.

mod diagnose;
mod objects;
pub mod plan;
mod pod;
mod seed;
mod tls;

use futures::future::join_all;
use k8s_openapi::{
    api::core::v1::{PersistentVolumeClaim, Pod, Service},
    apimachinery::pkg::apis::meta::v1::ObjectMeta,
};
use kube::{ResourceExt, core::PartialObjectMeta};
use plan::{Observed, Step};
use quorate_core::{ConditionType, EtcdCluster, EtcdMember, EtcdMemberStatus, Truth, Verdict, names};
use quorate_runtime::{Assessment, Cache, Failure, Group, Kube, Pass, Progress, Reconciler, Waker, Watches};

pub struct MemberController {
    clusters: Cache<PartialObjectMeta<EtcdCluster>>,
    pods: Cache<Pod>,
    claims: Cache<PersistentVolumeClaim>,
    services: Cache<Service>,
    agent_image: String,
}

impl MemberController {
    pub fn new(watches: &mut Watches, agent_image: String) -> Self {
        let ours = format!("{},{}", names::ETCD_SELECTOR, names::MEMBER_LABEL);
        Self {
            clusters: watches.watch("", Group::Name, |cluster: &mut PartialObjectMeta<_>| {
                cluster.annotations_mut().retain(|key, _| key == names::PAUSED);
            }),
            pods: watches.watch(&ours, Group::Name, |pod: &mut Pod| pod.spec = None),
            claims: watches.watch(&ours, Group::Name, |_| {}),
            services: watches.watch(&ours, Group::Name, |_| {}),
            agent_image,
        }
    }
}

impl Reconciler for MemberController {
    type Object = EtcdMember;
    type Status = EtcdMemberStatus;
    type Memory = ();

    const CONDITIONS: &'static [ConditionType] = &[ConditionType::Provisioned];

    fn memory(&self, _: &EtcdMember, _: &Waker) {}

    fn assess(&self, pass: Pass<'_, EtcdMember, ()>) -> Assessment<EtcdMemberStatus> {
        let Pass { object: member, waker, .. } = pass;
        let (namespace, layout) = (member.namespace().unwrap_or_default(), &member.spec.layout);
        let cluster = self.clusters.read(&namespace, &member.spec.cluster_ref.name, waker).pop();
        let pod = self.pods.read(&namespace, &layout.pod_name, waker).pop();
        let claim = self.claims.read(&namespace, &layout.claim_name, waker).pop();
        let service =
            layout.peer_service.as_ref().and_then(|name| self.services.read(&namespace, name, waker).pop());
        let mut plan = plan::plan(&Observed {
            member,
            cluster: cluster.as_ref().map(|cluster| &cluster.metadata),
            pod: pod.as_deref(),
            claim: claim.as_deref(),
            service: service.as_deref(),
            agent_image: &self.agent_image,
        });
        if let Some((reason, message)) = pass.failure.filter(|_| !plan.steps.is_empty()) {
            plan.verdict = Verdict::new(Truth::False, reason, message);
        }
        let mut assessment =
            Assessment::new(plan::status(member, plan.verdict, pass.now), !plan.steps.is_empty());
        // The planner reads no clock.
        assessment.is_settled = plan.steps.is_empty();
        assessment
    }

    async fn act(&self, kube: &Kube, cached: &EtcdMember, (): &()) -> Result<Progress, Failure> {
        let (namespace, name) = (&cached.namespace().unwrap_or_default(), cached.name_any());
        let layout = &cached.spec.layout;
        let service = async {
            let Some(name) = &layout.peer_service else { return Ok(None) };
            kube.get::<Service>(namespace, name).await
        };
        let (pod, claim, service) = tokio::try_join!(
            kube.get::<Pod>(namespace, &layout.pod_name),
            kube.get::<PersistentVolumeClaim>(namespace, &layout.claim_name),
            service,
        )?;
        // Read last: a Pod that was deleted for a new template, or with its cluster, must not come back as it was.
        let (member, cluster) = tokio::try_join!(
            kube.get::<EtcdMember>(namespace, &name),
            kube.get::<PartialObjectMeta<EtcdCluster>>(namespace, &cached.spec.cluster_ref.name),
        )?;
        let member = member.filter(|member| member.uid() == cached.uid()).ok_or(Failure::Outdated)?;
        let cluster: Option<&ObjectMeta> = cluster.as_ref().map(|cluster| &cluster.metadata);
        let observed = Observed {
            member: &member,
            cluster,
            pod: pod.as_ref(),
            claim: claim.as_ref(),
            service: service.as_ref(),
            agent_image: &self.agent_image,
        };
        let plan = plan::plan(&observed);
        if plan.verdict.reason == quorate_core::Reason::NameConflict {
            // The watches cannot see an object that lacks our labels.
            return Err(Failure::Blocked { reason: plan.verdict.reason, message: plan.verdict.message });
        }
        Progress::of(join_all(plan.steps.iter().map(|step| execute(kube, step))).await)
    }
}

async fn execute(kube: &Kube, step: &Step) -> Result<(), Failure> {
    match step {
        Step::Pod(write) => kube.write(write).await,
        Step::Claim(write) => kube.write(write).await,
        Step::Service(write) => kube.write(write).await,
    }
}
