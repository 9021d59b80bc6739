//! The state of the Broker's Pod, and the Pod that would replace it.

use std::time::Duration;

use k8s_openapi::api::core::v1::{PersistentVolumeClaim, Pod};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, OwnerReference};
use kube::{Resource, ResourceExt};
use quorate_core::broker::{Grant, Revision, names};
use quorate_core::{Reason, pods};
use quorate_redpanda::Broker as Member;
use serde_json::json;

use super::{broker::Facts, kubelet};
use crate::observations::{OwnAnswer, ProbeError};
use crate::render;

const STATEFULSET_REVISION: &str = "controller-revision-hash";
/// Far longer than mounting volumes takes.
const MOUNT_TIMEOUT: Duration = Duration::from_secs(120);

pub enum Liveness<'a> {
    Up(&'a OwnAnswer),
    Down,
    /// It may be running, but does not answer. It must still be drained before it is stopped.
    Unknown(ProbeError),
}

pub fn liveness<'a>(facts: &Facts<'a>) -> Liveness<'a> {
    let Some(pod) = facts.live_pod() else { return Liveness::Down };
    let error = match facts.own() {
        Ok(own) if own.is_ready => return Liveness::Up(own),
        Ok(_) => return Liveness::Down,
        Err(error) => error,
    };
    let is_alive = match facts.stored.node_id.and_then(|id| facts.member(id)) {
        _ if !kubelet::runs_every_container(pod) && !pods::is_ready(pod) => false,
        _ if error.reason != Reason::Unreachable || facts.members_at_address().any(Member::is_live) => true,
        Some(member) if facts.observed.probes.pod_uid == pod.uid() => member.is_alive != Some(false),
        // Nobody has answered. A port-forward needs the kubelet, so the broker may still be serving.
        _ => pods::is_ready(pod) || (facts.observed.is_forwarded && pods::was_reported_ready(pod)),
    };
    if is_alive { Liveness::Unknown(error) } else { Liveness::Down }
}

/// What has changed since the Pod was created, if it is outdated.
pub fn outdated(facts: &Facts) -> Option<&'static str> {
    let difference = Revision::read(facts.pod?.meta())?.difference(&facts.broker.spec.revision());
    difference.or_else(|| lacks_its_config(facts).then_some("ConfigMap or Secret of the adopted Pod"))
}

/// An adopted Pod that a StatefulSet created. It counts as current, though it differs from the template.
pub fn statefulset_pod<'a>(facts: &Facts<'a>) -> Option<&'a Pod> {
    let is_copied = facts.broker.spec.pod_template.metadata.labels.contains_key(STATEFULSET_REVISION);
    facts.held_pod().filter(|pod| pod.labels().contains_key(STATEFULSET_REVISION) && !is_copied)
}

pub fn has_pre_stop_hook(pod: &Pod) -> bool {
    let mut containers = pod.spec.iter().flat_map(|spec| &spec.containers);
    containers.any(|container| container.lifecycle.as_ref().is_some_and(|hooks| hooks.pre_stop.is_some()))
}

/// Whether an adopted Pod cannot restart, for example because the Helm release's ConfigMaps and Secrets were
/// deleted.
fn lacks_its_config(facts: &Facts) -> bool {
    let Some(pod) = statefulset_pod(facts) else { return false };
    let mut waits =
        pods::containers(pod).filter_map(|it| it.state.as_ref()?.waiting.as_ref()?.reason.as_deref());
    let unmounted = pods::condition(pod, "PodReadyToStartContainers").filter(|ready| ready.status == "False");
    let since = unmounted.and_then(|it| it.last_transition_time.as_ref());
    waits.any(|reason| reason == "CreateContainerConfigError")
        || since.is_some_and(|since| facts.has_passed(since, MOUNT_TIMEOUT))
}

/// The error is the message for status.
pub fn check_grant(facts: &Facts) -> Result<(), String> {
    let checksum = &facts.checksum;
    let problem = match Grant::read(&facts.broker.metadata) {
        Some(Ok(grant)) if grant.permits(checksum, facts.observed.now) => return Ok(()),
        Some(Ok(grant)) if grant.checksum == *checksum => "The roll grant has expired",
        Some(Ok(_)) => "The roll grant is for another checksum",
        Some(Err(_)) => "The roll grant is malformed",
        None => "There is no roll grant",
    };
    let annotation = names::ROLL_GRANT;
    Err(format!("{problem}. To grant one, set the annotation {annotation}={checksum}/<unix-deadline>"))
}

pub fn new_pod(facts: &Facts) -> Option<Pod> {
    let mut pod = facts.desired.as_ref().ok()?.pod.clone();
    set_pod_owners(facts, pod.meta_mut());
    facts.broker.spec.revision().write(pod.meta_mut());
    annotate_admin(facts, &mut pod);
    Some(pod)
}

/// The first claim is a second owner. The garbage collector keeps a Pod that has one owner left, so not even
/// `--cascade=foreground` on the Broker stops the broker.
pub fn set_pod_owners(facts: &Facts, meta: &mut ObjectMeta) {
    render::mark(facts.broker, meta);
    let claim = facts.broker.spec.claim_names().first().and_then(|name| facts.claim(name));
    let wanted = [facts.broker.controller_owner_ref(&()), claim.and_then(|claim| claim.owner_ref(&()))];
    let owners = meta.owner_references.get_or_insert_default();
    for wanted in wanted.into_iter().flatten() {
        if !owners.iter().any(|owner| owner.uid == wanted.uid) {
            owners.retain(|owner| (&owner.kind, &owner.name) != (&wanted.kind, &wanted.name));
            owners.push(OwnerReference { block_owner_deletion: None, ..wanted });
        }
    }
}

pub fn annotate_admin(facts: &Facts, pod: &mut Pod) {
    pod.annotations_mut().insert(names::ADMIN.into(), json!(facts.broker.spec.admin).to_string());
}

/// The claim keeps the node ID too, because a Broker that is recreated or restored from a backup has no status.
pub fn annotate_id(facts: &Facts, claim: &mut PersistentVolumeClaim) {
    if let Some(id) = facts.expected_id() {
        claim.annotations_mut().insert(names::NODE_ID.into(), id.to_string());
        if let Some(uuid) = &facts.stored.cluster_uuid {
            claim.annotations_mut().insert(names::CLUSTER_UUID.into(), uuid.clone());
        }
    }
}
