//! What the kubelet reports about a Pod. None of it is evidence of health.

use k8s_openapi::api::core::v1::{
    Container, ContainerStateTerminated, ContainerStateWaiting, ContainerStatus, Pod, PodCondition,
};
use k8s_openapi::jiff::Timestamp;

use crate::metadata::{annotation, is_terminating, label};
use crate::{Record, names};

/// The Pod is not being deleted, is not retired, and is not a seed.
pub fn is_current(pod: &Pod) -> bool {
    let meta = &pod.metadata;
    !is_terminating(meta) && !Record::is_retired(meta) && annotation(meta, names::SEED).is_none()
}

pub fn condition<'a>(pod: &'a Pod, type_: &str) -> Option<&'a PodCondition> {
    pod.status.as_ref()?.conditions.as_ref()?.iter().find(|condition| condition.type_ == type_)
}

pub fn is_ready(pod: &Pod) -> bool {
    condition(pod, "Ready").is_some_and(|ready| ready.status == "True")
}

/// Its kubelet last reported every container as ready. This stays true when Kubernetes loses contact with the node,
/// and marks the Pod as not ready.
pub fn was_reported_ready(pod: &Pod) -> bool {
    condition(pod, "ContainersReady").is_some_and(|ready| ready.status == "True")
}

/// The kubelet will never start this Pod's container again.
pub fn has_ended(pod: &Pod) -> bool {
    matches!(pod.status.as_ref().and_then(|status| status.phase.as_deref()), Some("Failed" | "Succeeded"))
}

/// The `PodScheduled` condition, while it is `False`.
pub fn unscheduled(pod: &Pod) -> Option<&PodCondition> {
    condition(pod, "PodScheduled").filter(|scheduled| scheduled.status == "False")
}

/// The scheduler refuses the Pod because of other Pods. Kubernetes gives the cause only as text.
pub fn is_crowded_out(pod: &Pod) -> bool {
    const CAUSES: [&str; 4] = ["anti-affinity", "topology spread", "Insufficient", "Too many pods"];
    let message = unscheduled(pod).and_then(|refusal| refusal.message.as_deref()).unwrap_or_default();
    CAUSES.iter().any(|cause| message.contains(cause))
}

/// When the Pod last became ready or unready.
pub fn readiness_changed_at(pod: &Pod) -> Option<Timestamp> {
    Some(condition(pod, "Ready")?.last_transition_time.as_ref()?.0)
}

/// When the etcd container started, while it runs.
pub fn started_at(pod: &Pod) -> Option<Timestamp> {
    Some(container(pod)?.state.as_ref()?.running.as_ref()?.started_at.as_ref()?.0)
}

/// Every container, in the order in which they start.
pub fn containers(pod: &Pod) -> impl Iterator<Item = &ContainerStatus> {
    let lists = pod.status.iter().flat_map(|it| [&it.init_container_statuses, &it.container_statuses]);
    lists.flatten().flatten()
}

/// The kubelet alternates between several reasons for a failed pull, so a status that quoted them would keep changing.
pub fn cannot_pull(container: &ContainerStatus) -> bool {
    let reason = container.state.as_ref().and_then(|state| state.waiting.as_ref()?.reason.as_deref());
    matches!(reason, Some("ErrImagePull" | "ImagePullBackOff" | "InvalidImageName"))
}

/// The kubelet is still setting the Pod up, and this container has not failed.
pub fn is_being_set_up(waiting: &ContainerStateWaiting) -> bool {
    matches!(waiting.reason.as_deref(), Some("ContainerCreating" | "PodInitializing"))
}

/// The Pod, or its etcd container, has ended. A sidecar can keep the Pod running for ever.
pub fn has_finished(pod: &Pod) -> bool {
    has_ended(pod) || container(pod).and_then(|it| it.state.as_ref()?.terminated.as_ref()).is_some()
}

/// The etcd container, which [`is_running`] and [`last_exit`] refer to.
pub fn container(pod: &Pod) -> Option<&ContainerStatus> {
    pod.status.as_ref()?.container_statuses.as_ref()?.iter().find(|status| status.name == container_name(pod))
}

pub fn container_spec(pod: &Pod) -> Option<&Container> {
    pod.spec.as_ref()?.containers.iter().find(|container| container.name == container_name(pod))
}

fn container_name(pod: &Pod) -> &str {
    annotation(&pod.metadata, names::ADOPTED).unwrap_or(names::ETCD_CONTAINER)
}

/// Its member is sealed and votes, whether or not it is in the client Service just now.
pub fn is_voter(pod: &Pod) -> bool {
    matches!(label(&pod.metadata, names::VOTER_LABEL), Some("true" | names::DRAINING))
}

/// Another tool created the Pod, so it has that tool's command, and needs its ConfigMaps and Secrets.
pub fn is_adopted(pod: &Pod) -> bool {
    annotation(&pod.metadata, names::ADOPTED).is_some()
}

pub fn is_running(pod: &Pod) -> bool {
    container(pod).and_then(|status| status.state.as_ref()).is_some_and(|state| state.running.is_some())
}

/// How the container last ended, unless it is running again.
pub fn last_exit(pod: &Pod) -> Option<&ContainerStateTerminated> {
    let status = container(pod).filter(|_| !is_running(pod))?;
    [&status.state, &status.last_state].into_iter().flatten().find_map(|state| state.terminated.as_ref())
}

/// The container's last exit was an OOM kill, however long ago.
pub fn was_oom_killed(pod: &Pod) -> bool {
    let states = container(pod).into_iter().flat_map(|status| [&status.state, &status.last_state]);
    let exit = states.flatten().find_map(|state| state.terminated.as_ref());
    exit.is_some_and(|exit| exit.reason.as_deref() == Some("OOMKilled"))
}

/// The kubelet expands `$(NAME)` in arguments, and halves `$$`.
pub fn literal(args: &[String]) -> Vec<String> {
    args.iter().map(|arg| arg.replace('$', "$$")).collect()
}
