//! The ephemeral containers that are added to members' Pods.
//!
//! They need no restart, no scheduling and no quota, share the Pod's volumes and SELinux label, and have no part
//! in its readiness.

use k8s_openapi::api::core::v1::{
    ContainerStatus, EphemeralContainer, Pod, SecurityContext, Volume, VolumeMount,
};
use quorate_core::{Layout, PodTemplate, names::VOLUME_PORT, pods};
use quorate_pods::security::{container_context, default_seccomp};

const VOLUME_MONITOR: &str = "volume-monitor-";
/// The kubelet never restarts one, and none can be removed from a Pod's spec.
const MAX_MONITORS: usize = 32;
const MOUNT: &str = "/volume";

fn names(pod: &Pod) -> impl Iterator<Item = &str> {
    pod.spec.iter().flat_map(|spec| spec.ephemeral_containers.iter().flatten()).map(|it| it.name.as_str())
}

pub fn has(pod: &Pod, name: &str) -> bool {
    names(pod).any(|added| added == name)
}

pub fn status<'a>(pod: &'a Pod, name: &str) -> Option<&'a ContainerStatus> {
    pod.status.as_ref()?.ephemeral_container_statuses.as_ref()?.iter().find(|status| status.name == name)
}

fn monitors(pod: &Pod) -> usize {
    names(pod).filter(|name| name.starts_with(VOLUME_MONITOR)).count()
}

/// The status of the Pod's newest volume monitor.
pub fn volume_monitor_status(pod: &Pod) -> Option<&ContainerStatus> {
    status(pod, &format!("{VOLUME_MONITOR}{}", monitors(pod)))
}

/// The kubelet reports a start a second or more after it.
pub fn may_run_volume_monitor(pod: &Pod) -> bool {
    monitors(pod) > 0
        && volume_monitor_status(pod)
            .and_then(|it| it.state.as_ref())
            .is_none_or(|it| it.terminated.is_none())
}

pub fn has_too_many_monitors(pod: &Pod) -> bool {
    monitors(pod) >= MAX_MONITORS
}

/// A volume monitor for a Pod that has none, or whose last one has ended, as it does when the node restarts.
pub fn volume_monitor(pod: &Pod, layout: &Layout, image: &str) -> Option<EphemeralContainer> {
    let (count, last) = (monitors(pod), volume_monitor_status(pod).and_then(|it| it.state.as_ref()));
    if has_too_many_monitors(pod) || (count > 0 && last.is_none_or(|state| state.terminated.is_none())) {
        return None;
    }
    // An adopted Pod has its own name for the data volume.
    let is_data = |volume: &&Volume| {
        volume.persistent_volume_claim.as_ref().is_some_and(|claim| claim.claim_name == layout.claim_name)
    };
    let volume = pod.spec.iter().flat_map(|spec| spec.volumes.iter().flatten()).find(is_data);
    let mount = VolumeMount {
        name: volume.map_or("data", |volume| &volume.name).into(),
        mount_path: MOUNT.into(),
        read_only: Some(true),
        ..Default::default()
    };
    let args = [
        "monitor-volume".into(),
        format!("--volume={MOUNT}"),
        format!("--data-dir={MOUNT}/{}", layout.data_path),
        format!("--port={VOLUME_PORT}"),
    ];
    let name = format!("{VOLUME_MONITOR}{}", count + 1);
    Some(EphemeralContainer {
        volume_mounts: Some(vec![mount]),
        ..container(name, pod, layout, image, &args)
    })
}

pub fn flag_check_name(template: &PodTemplate) -> String {
    format!("check-flags-{}", template.revision())
}

/// Has the template's own etcd parse its flags, print its version and exit.
pub fn flag_check(pod: &Pod, template: &PodTemplate, layout: &Layout) -> EphemeralContainer {
    let args: Vec<_> = template.args.iter().cloned().chain(["--version".into()]).collect();
    let check = container(flag_check_name(template), pod, layout, &template.image, &args);
    EphemeralContainer { command: Some(vec!["etcd".into()]), ..check }
}

/// It runs as etcd's user, which the namespace or `podTemplate` may have chosen.
fn container(name: String, pod: &Pod, layout: &Layout, image: &str, args: &[String]) -> EphemeralContainer {
    let own = pods::container_spec(pod).and_then(|etcd| etcd.security_context.clone()).unwrap_or_default();
    let shared = pod.spec.as_ref().and_then(|spec| spec.security_context.clone()).unwrap_or_default();
    let user = own.run_as_user.or(shared.run_as_user).unwrap_or(layout.run_as_user);
    EphemeralContainer {
        name,
        image: Some(image.into()),
        args: Some(pods::literal(args)),
        termination_message_policy: Some("FallbackToLogsOnError".into()),
        security_context: Some(SecurityContext {
            run_as_user: Some(user),
            run_as_non_root: Some(user != 0),
            run_as_group: own.run_as_group,
            se_linux_options: own.se_linux_options,
            seccomp_profile: own
                .seccomp_profile
                .or(shared.seccomp_profile)
                .or_else(|| Some(default_seccomp())),
            ..container_context()
        }),
        ..Default::default()
    }
}
