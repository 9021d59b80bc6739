//! A member's claim and peer Service.

use k8s_openapi::api::core::v1::{
    PersistentVolumeClaim, PersistentVolumeClaimSpec, Service, VolumeResourceRequirements,
};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use quorate_core::{EtcdMember, budget, names, services};

pub fn claim(member: &EtcdMember, metadata: ObjectMeta) -> PersistentVolumeClaim {
    let storage = &member.spec.storage;
    let requests = Some([("storage".into(), budget::volume_size(&storage.size).0)].into());
    let spec = PersistentVolumeClaimSpec {
        access_modes: Some(vec!["ReadWriteOnce".into()]),
        storage_class_name: storage.storage_class_name.clone(),
        resources: Some(VolumeResourceRequirements { requests, limits: None }),
        ..Default::default()
    };
    PersistentVolumeClaim { metadata, spec: Some(spec), status: None }
}

/// A ClusterIP exists before its Pod and never changes, so no DNS cache can hold a wrong answer for it.
pub fn shape_peer_service(service: &mut Service, cluster: &str, member: &str) {
    let mut selector = names::selector(cluster);
    selector.insert(names::MEMBER_LABEL.into(), member.into());
    // Peers must reach each other to become ready in the first place.
    services::shape(service, selector, &[services::PEER, services::CLIENT]).publish_not_ready_addresses =
        Some(true);
}
