//! What the ConfigMap of externally managed members records. It outlives the cluster object and its status.

use k8s_openapi::api::core::v1::ConfigMap;
use kube::ResourceExt;
use quorate_core::names::{CLIENT_TLS, CLUSTER_ID};
use quorate_core::{ClusterId, PodTemplate, external, metadata::annotation, named};

use crate::observations::Observations;

/// The template that was published last. It stays in force while the spec's is refused.
pub const TEMPLATE: &str = "quorate.io/template";

pub fn config_map<'a>(seen: &Observations<'a>) -> Option<&'a ConfigMap> {
    named(&seen.objects.config_maps, &external::config_map(&seen.cluster.name_any()))
}

pub fn read<'a>(seen: &Observations<'a>, key: &str) -> Option<&'a str> {
    annotation(&config_map(seen)?.metadata, key)
}

pub fn cluster_id(seen: &Observations) -> Option<ClusterId> {
    read(seen, CLUSTER_ID)?.trim().parse().ok()
}

pub fn template(seen: &Observations) -> Option<PodTemplate> {
    serde_json::from_str(read(seen, TEMPLATE)?).ok()
}

/// Whether clients were last served with TLS. A new cluster's are.
pub fn has_client_tls(seen: &Observations) -> bool {
    config_map(seen).is_none() || read(seen, CLIENT_TLS) == Some("true")
}
