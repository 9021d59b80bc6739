//! Takes the Pod's name, and adopts a Pod and claims that exist.

use std::time::Duration;

use k8s_openapi::api::core::v1::Pod;
use kube::{Resource, ResourceExt};
use quorate_core::broker::{Phase, Revision, names};
use quorate_core::{ConditionExt, ConditionType, Reason, Write, find_condition, metadata::annotation};

use super::facts::{Facts, Obstacle, set_pod_owners};
use super::step::{Step, Work};
use super::unfinished::Unfinished;
use crate::render;

/// How long the controller that owned a Pod gets to recreate it.
const OWNER_TIMEOUT: Duration = Duration::from_secs(30);

/// The finalizer comes before any other change, and the label before the name is taken.
pub fn add_finalizer(facts: &Facts) -> Option<Work> {
    let write = Write::update(facts.broker, |broker| {
        broker.labels_mut().insert(names::POD_LABEL.into(), facts.pod_name.clone());
        if !facts.has_finalizer() {
            broker.finalizers_mut().push(names::FINALIZER.into());
        }
    })?;
    let work = Work::new(Reason::Updating, "Adding the finalizer").phase(facts.stored.phase);
    Some(work.chain([Step::Broker(write)]))
}

/// Returns `None` once the Broker has the Pod's name, and nobody else owns its objects.
pub fn take_name(facts: &Facts) -> Option<Work> {
    if let Some(Obstacle::Conflict(message)) = &facts.obstacle {
        let keeps_pod = facts.objects.pod.as_ref().is_some_and(|pod| facts.holds(&pod.metadata));
        let release = facts.stored.pod_name.is_some() && !keeps_pod;
        let step = release.then(|| facts.save_status(|status| status.pod_name = None));
        return Some(Work::stuck(Reason::NameConflict, message).chain(step));
    }
    if facts.stored.pod_name.is_none() || facts.inherited_id().is_some() {
        let step = facts.save_status(|status| {
            status.pod_name = Some(facts.pod_name.clone());
            status.node_id = status.node_id.or(facts.inherited_id());
            if let Some(unfinished) = facts.claims().find_map(Unfinished::read) {
                unfinished.resume(status);
            }
        });
        let message = format!("Taking the name {}", facts.pod_name);
        return Some(Work::new(Reason::Updating, message).phase(Phase::Pending).chain([step]));
    }
    let message = match &facts.obstacle {
        Some(Obstacle::Shadow(message)) => message,
        _ if facts.pod.is_none() && owner_may_recreate(facts) => {
            "The Pod is gone, and its owner may recreate it"
        }
        _ => return None,
    };
    Some(Work::new(Reason::ShadowMode, message).phase(Phase::Pending))
}

fn owner_may_recreate(facts: &Facts) -> bool {
    let condition = |type_| find_condition(&facts.stored.conditions, type_);
    condition(ConditionType::Quiesced).is_some_and(|was| was.has_reason(Reason::ShadowMode))
        && condition(ConditionType::PodScheduled)
            .is_some_and(|was| was.is_true() || !facts.has_passed(&was.last_transition_time, OWNER_TIMEOUT))
}

pub fn adopt(facts: &Facts) -> Option<Work> {
    let claims = facts.live_claims().filter_map(|claim| {
        Write::update(claim, |claim| {
            render::mark(facts.broker, claim.meta_mut());
            Unfinished::default().write(claim);
        })
    });
    let pod = facts.live_pod().and_then(|pod| {
        Write::update(pod, |pod| {
            if Revision::read(pod.meta()).is_none() {
                adopted_revision(facts, pod).write(pod.meta_mut());
            }
            set_pod_owners(facts, pod.meta_mut());
        })
    });
    let steps: Vec<_> = claims.map(Step::Claim).chain(pod.map(Step::Pod)).collect();
    // Without a template there is nothing to compare the Pod with.
    (!steps.is_empty() && facts.desired.is_ok())
        .then(|| Work::new(Reason::Adopting, "Adopting the Pod and the claims").chain(steps))
}

/// A Pod that somebody else created counts as current, unless it shows that it is not.
fn adopted_revision(facts: &Facts, pod: &Pod) -> Revision {
    let images = |pod: &Pod| {
        let containers = pod.spec.iter().flat_map(|spec| &spec.containers);
        containers.map(|container| (container.name.clone(), container.image.clone())).collect::<Vec<_>>()
    };
    let is_stale = facts.desired.as_ref().is_ok_and(|desired| {
        let differs =
            |(key, value): (&String, &String)| pod.annotations().get(key).is_some_and(|v| v != value);
        desired.pod.annotations().iter().any(differs)
            || images(&desired.pod).iter().any(|wanted| !images(pod).contains(wanted))
    });
    let mut revision = facts.broker.spec.revision();
    if is_stale {
        revision.template = "adopted".into();
    }
    if let Some(live) = annotation(pod.meta(), names::CONFIG_CHECKSUM) {
        revision.config_checksum = Some(live.into());
    }
    if let Some(live) = annotation(pod.meta(), names::CONFIG_VERSION) {
        revision.config_version = live.parse().ok();
    }
    revision
}
