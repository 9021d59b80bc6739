//! Creates the claims and the Pod, and updates them in place. None of this needs a grant.

use k8s_openapi::api::core::v1::PersistentVolumeClaim;
use kube::{Resource, ResourceExt};
use quorate_core::{
    Amount, Reason, Verdict, Write, broker::Phase, broker::names, metadata::is_terminating, pods,
    volumes::is_bound,
};

use super::facts::{self, Facts, NO_MAJORITY, annotate_admin, annotate_id, kubelet, new_pod};
use super::step::{Step, Work, remove};
use crate::{observations::awaited_rack, render};

/// Returns `None` once the Pod and its claims exist, and none of them is terminating.
pub fn provision(facts: &Facts) -> Option<Work> {
    let desired = match &facts.desired {
        Ok(desired) => desired,
        Err(cause) => return Some(Work::stuck(Reason::InvalidObject, cause)),
    };
    let Verdict { reason, message, .. } = facts::storage_state(facts);
    if facts.has_lost_a_claim() {
        return Some(Work::stuck(reason, message));
    }
    if reason == Reason::ClaimTerminating {
        // The claim is deleted only once no Pod uses it. A running Pod is kept, because it may have joined
        // already.
        let idle =
            facts.pod.filter(|pod| facts.stored.node_id.is_none() && !kubelet::runs_every_container(pod));
        return Some(Work::new(reason, message).chain(idle.and_then(remove).map(Step::Pod)));
    }

    let missing: Vec<_> =
        desired.claims.iter().filter(|claim| facts.claim(&claim.name_any()).is_none()).collect();
    if !missing.is_empty() {
        if facts.stored.node_id.is_some() && !facts.has_leader() {
            let message = format!(
                "Waiting for the other brokers to elect a controller leader. On an empty volume, this \
                 broker could form a new cluster. {NO_MAJORITY}"
            );
            return Some(Work::stuck(Reason::Replacing, message));
        }
        let steps = missing.into_iter().map(|claim| Step::Claim(Write::create(claim.clone())));
        return Some(Work::new(Reason::ClaimPending, "Creating the claims").chain(steps));
    }
    ensure_pod(facts)
}

/// Creates the Pod if its claims exist.
pub fn ensure_pod(facts: &Facts) -> Option<Work> {
    let (message, write) = match facts.pod {
        Some(pod) if is_terminating(pod.meta()) => ("Waiting for the old Pod to terminate", None),
        Some(pod) if pods::has_ended(pod) => ("The Pod has ended, and is being recreated", remove(pod)),
        Some(_) => return None,
        None => {
            let pod = new_pod(facts)?;
            let exists = |name: &String| facts.claim(name).is_some_and(|claim| !is_terminating(claim.meta()));
            facts.broker.spec.claim_names().iter().all(exists).then_some(())?;
            ("Creating the Pod", Some(Write::create(pod)))
        }
    };
    let reason = if facts.pod.is_some() { Reason::PodTerminating } else { Reason::PodPending };
    Some(Work::new(reason, message).phase(Phase::Provisioning).chain(write.map(Step::Pod)))
}

/// Gives a Pod the rack of its node. Redpanda does not start before that.
pub fn set_rack(facts: &Facts) -> Option<Step> {
    let pod = facts.held_pod()?;
    let rack = facts.objects.node_labels.as_ref()?.get(awaited_rack(pod)?.1).map_or("", String::as_str);
    // rpk reads the value as YAML. A label's value has no character that needs escaping.
    let setting = format!("redpanda.rack=\"{rack}\"");
    Write::update(pod, |pod| drop(pod.annotations_mut().insert(names::RACK_SETTING.into(), setting)))
        .map(Step::Pod)
}

/// Changes that restart nothing. Each is a chain of its own, because an expansion may be refused.
pub fn update_in_place(facts: &Facts) -> Option<Work> {
    let claims = facts.live_claims().filter_map(|claim| {
        Write::update(claim, |claim| {
            annotate_id(facts, claim);
            annotate_defaults(facts, claim);
            render::protect(facts.broker, claim.meta_mut());
        })
        .or_else(|| Write::update(claim, |claim| expand(facts, claim)))
    });
    let pod = facts.live_pod().filter(|_| facts::outdated(facts).is_none());
    let pod = pod.and_then(|pod| Write::update(pod, |pod| annotate_admin(facts, pod)));
    let work = Work::new(Reason::Updating, "Updating the claims and the Pod in place");
    let work = claims.map(Step::Claim).chain(pod.map(Step::Pod)).fold(work, |work, step| work.chain([step]));
    (!work.chains.is_empty()).then_some(work)
}

/// A claim that existed before its Broker lacks the template's annotations, and this one must not be missing.
fn annotate_defaults(facts: &Facts, claim: &mut PersistentVolumeClaim) {
    let mut templates = facts.broker.spec.storage.volume_claim_templates.iter();
    if let Some(version) = templates.find_map(|it| it.metadata.annotations.get(names::DEFAULTS_VERSION)) {
        claim.annotations_mut().insert(names::DEFAULTS_VERSION.into(), version.clone());
    }
}

fn expand(facts: &Facts, claim: &mut PersistentVolumeClaim) {
    let desired = facts.desired.iter().flat_map(|desired| &desired.claims);
    let mut same = desired.filter(|desired| desired.metadata.name == claim.metadata.name && is_bound(claim));
    let wanted =
        same.find_map(|desired| desired.spec.as_ref()?.resources.as_ref()?.requests.as_ref()?.get("storage"));
    let size =
        claim.spec.as_mut().and_then(|spec| spec.resources.as_mut()?.requests.as_mut()?.get_mut("storage"));
    if let Some((size, wanted)) = size.zip(wanted)
        && Amount(size.clone()).value() < Amount(wanted.clone()).value()
    {
        *size = wanted.clone();
    }
}
