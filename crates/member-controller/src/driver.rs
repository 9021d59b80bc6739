//! Observes, calls the planner, and carries out its steps. It makes no choices.

use k8s_openapi::api::core::v1::{PersistentVolumeClaim, Pod, Service};
use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use quorate_core::{
    DryRun, EtcdCluster, EtcdMember, EtcdMemberStatus, NamespacePolicy, Reason, Truth, Verdict, Write,
};
use quorate_runtime::{Api, Assessment, Cause, Failure, read_policy};

use crate::plan::{self, Observed, Step};

/// Plans on cached objects, for status.
pub fn assess(
    observed: &Observed,
    failure: Option<(Reason, &str)>,
    now: Timestamp,
) -> Assessment<EtcdMemberStatus> {
    let plan = plan::plan(observed);
    let needs_action = !plan.steps.is_empty();
    // A refused dry run has its own field, and says nothing about the running Pod.
    let failure = failure
        .filter(|(reason, _)| needs_action && *reason != Reason::PodRefused)
        .map(|(reason, message)| Verdict::new(Truth::False, reason, message));
    let mut assessment =
        Assessment::new(plan::status(observed.member, failure.unwrap_or(plan.verdict), now), needs_action);
    // The planner reads no clock.
    assessment.is_settled = !needs_action;
    assessment
}

/// Plans on uncached objects, and returns the steps to carry out.
pub async fn decide(api: &impl Api, cached: &EtcdMember, agent_image: &str) -> Result<Vec<Step>, Failure> {
    let (namespace, name, layout) =
        (&cached.namespace().unwrap_or_default(), &cached.name_any(), &cached.spec.layout);
    let service = async {
        let Some(name) = &layout.peer_service else { return Ok(None) };
        api.get::<Service>(namespace, name).await
    };
    let (pod, claim, service) = futures::try_join!(
        api.get::<Pod>(namespace, &layout.pod_name),
        api.get::<PersistentVolumeClaim>(namespace, &layout.claim_name),
        service,
    )?;
    // These are read last, so that a Pod that was deleted for a new template, or with its cluster, does not come
    // back as it was.
    let (member, cluster) = futures::try_join!(
        api.get::<EtcdMember>(namespace, name),
        api.get_metadata::<EtcdCluster>(namespace, &cached.spec.cluster_ref.name),
    )?;
    let member = &member.filter(|member| member.uid() == cached.uid()).ok_or(Failure::Outdated)?;
    let (cluster, pod, claim, service) = (cluster.as_ref(), pod.as_ref(), claim.as_ref(), service.as_ref());
    let plan_with =
        |policy: &_| plan::plan(&Observed { member, cluster, pod, claim, service, policy, agent_image });
    let mut plan = plan_with(&NamespacePolicy::default());
    if plan.steps.iter().any(Step::renders_pod) {
        plan = plan_with(&read_policy(api, namespace).await);
    }
    // The caches cannot see an object that lacks our labels, so this is how the conflict reaches status.
    if plan.verdict.reason == Reason::NameConflict {
        return Err(Failure::Blocked { reason: plan.verdict.reason, message: plan.verdict.message });
    }
    Ok(plan.steps)
}

pub async fn execute(api: &impl Api, step: &Step) -> Result<(), Failure> {
    match step {
        Step::Pod(write) => api.write(write).await.map_err(|failure| match failure {
            Failure::Refused { cause: Cause::QuotaExceeded, message }
                if matches!(write, Write::Create(_)) =>
            {
                Failure::Blocked { reason: Reason::PodQuotaExceeded, message }
            }
            other => other,
        }),
        Step::RemovePod(pod) => api.delete(pod.as_ref(), Some(0)).await,
        Step::Claim(write) => api.write(write).await,
        Step::Service(write) => api.write(write).await,
        Step::DryRun { member, revision, pod } => {
            let refusal = match pod {
                Ok(pod) => match api.dry_run_create(pod.as_ref()).await {
                    Err(Failure::Outdated) => return Err(Failure::Outdated),
                    result => result.err().map(|failure| failure.to_string()),
                },
                Err(why) => Some(why.clone()),
            };
            let mut status = member.status.clone().unwrap_or_default();
            status.dry_run = Some(DryRun { revision: revision.clone(), refusal: refusal.clone() });
            api.set_status(member.as_ref(), &status).await?;
            // As a failure, it is tried again with backoff.
            refusal.map_or(Ok(()), |message| Err(Failure::Blocked { reason: Reason::PodRefused, message }))
        }
    }
}
