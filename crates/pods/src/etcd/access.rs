//! What the agent needs in a Pod in order to read or write backups. It runs in the Pod's first container.

use k8s_openapi::api::core::v1::{PodSpec, SecretVolumeSource, Volume, VolumeMount};
use quorate_core::snapshot::Location;

/// Where the agent keeps the files that it works on.
pub const SCRATCH: &str = "/snapshot";
/// Where the Secret with the age private key is mounted.
pub const IDENTITIES: &str = "/identities";
pub(super) const SCRATCH_VOLUME: &str = "quorate-scratch";

/// The claim, or the bucket's credentials.
pub(super) fn add_location(spec: &mut PodSpec, location: &Location, is_read_only: bool) {
    if let Some(agent) = spec.containers.first_mut() {
        agent.env.get_or_insert_default().extend(location.env());
    }
    if let Some(claim) = location.volume(is_read_only) {
        add_volume(spec, claim, Location::MOUNT);
    }
}

pub(super) fn add_scratch(spec: &mut PodSpec) {
    let empty_dir = Some(Default::default());
    add_volume(spec, Volume { name: SCRATCH_VOLUME.into(), empty_dir, ..Volume::default() }, SCRATCH);
}

pub(super) fn add_secret(spec: &mut PodSpec, secret: &str, path: &str) {
    let source = SecretVolumeSource {
        secret_name: Some(secret.into()),
        default_mode: Some(0o440),
        ..Default::default()
    };
    let name = format!("quorate{}", path.replace('/', "-"));
    add_volume(spec, Volume { name, secret: Some(source), ..Volume::default() }, path);
}

pub(super) fn add_volume(spec: &mut PodSpec, volume: Volume, path: &str) {
    if let Some(agent) = spec.containers.first_mut() {
        let mount = VolumeMount { name: volume.name.clone(), mount_path: path.into(), ..Default::default() };
        agent.volume_mounts.get_or_insert_default().push(mount);
    }
    spec.volumes.get_or_insert_default().push(volume);
}
