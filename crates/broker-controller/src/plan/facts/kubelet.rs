//! What the scheduler and the kubelet report about a Pod. None of it shows that a broker is healthy.

use k8s_openapi::api::core::v1::{ContainerStatus, Pod};
use quorate_core::pods;

pub fn node(pod: &Pod) -> Option<&str> {
    pod.spec.as_ref()?.node_name.as_deref()
}

pub fn runs_every_container(pod: &Pod) -> bool {
    let containers = pod.status.as_ref().and_then(|status| status.container_statuses.as_deref());
    containers.is_some_and(|containers| !containers.is_empty() && containers.iter().all(is_running))
}

pub fn unschedulable(pod: &Pod) -> Option<&str> {
    pods::unscheduled(pod)?.message.as_deref()
}

/// Why a container does not run, if that is more than a slow start.
pub fn failure(pod: &Pod) -> Option<String> {
    let status = pod.status.as_ref()?;
    pods::containers(pod).filter(|container| !is_running(container)).find_map(|container| {
        if pods::cannot_pull(container) {
            return Some(format!("Cannot pull the image {} (ImagePullBackOff)", container.image));
        }
        let (name, state) = (&container.name, container.state.as_ref()?);
        let is_init = status.init_container_statuses.iter().flatten().any(|init| init.name == *name);
        let waiting = state.waiting.as_ref();
        let waiting_for = waiting.and_then(|waiting| waiting.reason.as_deref()).unwrap_or_default();
        match state.terminated.as_ref().or_else(|| container.last_state.as_ref()?.terminated.as_ref()) {
            Some(exit) if is_init && exit.exit_code == 0 => None,
            Some(exit) => {
                let (code, reason) = (exit.exit_code, exit.reason.as_deref().unwrap_or("Error"));
                Some(format!("The container {name} exited with code {code} ({reason}); see `kubectl logs`"))
            }
            None => Some(format!("{waiting_for}: {}", waiting?.message.as_ref()?)),
        }
    })
}

fn is_running(container: &ContainerStatus) -> bool {
    container.state.as_ref().is_some_and(|state| state.running.is_some())
}
