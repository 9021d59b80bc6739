//! The labels and annotations that the tool reads and writes.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use quorate_core::metadata::{annotation, label, prevent_pruning};
use serde_json::Value;

/// Set to `"true"` on a StatefulSet to ask `quorate-migrate watch` to migrate it.
pub const MIGRATE: &str = "quorate.io/migrate";

pub const NAME_LABEL: &str = "app.kubernetes.io/name";
/// Argo CD can use this label to track an object.
pub const INSTANCE_LABEL: &str = "app.kubernetes.io/instance";

/// Values of the `owner` label on a Helm release's Secrets.
pub const HELM_ACTIVE: &str = "helm";
pub const HELM_RETIRED: &str = "quorate-retired";

pub fn metadata_of(object: &Value) -> ObjectMeta {
    serde_json::from_value(object["metadata"].clone()).unwrap_or_default()
}

pub fn helm_release(meta: &ObjectMeta) -> Option<String> {
    annotation(meta, "meta.helm.sh/release-name").map(Into::into)
}

/// Whether Argo CD or Flux manages an object.
pub fn is_gitops_managed(meta: &ObjectMeta) -> bool {
    annotation(meta, "argocd.argoproj.io/tracking-id").is_some()
        || ["argocd.argoproj.io/instance", "kustomize.toolkit.fluxcd.io/name", "helm.toolkit.fluxcd.io/name"]
            .iter()
            .any(|key| label(meta, key).is_some())
}

/// Metadata for an object that the tool creates. It must outlive the cluster, so it is protected from pruning.
pub fn new_metadata(name: &str) -> ObjectMeta {
    let labels = [("app.kubernetes.io/managed-by".into(), "quorate-migrate".into())];
    let mut meta =
        ObjectMeta { name: Some(name.into()), labels: Some(labels.into()), ..ObjectMeta::default() };
    prevent_pruning(&mut meta);
    meta
}

/// The annotations that an object still needs in order not to be pruned.
pub fn missing_keep_annotations(meta: &ObjectMeta) -> BTreeMap<String, String> {
    let mut marked = meta.clone();
    prevent_pruning(&mut marked);
    let mut annotations = marked.annotations.unwrap_or_default();
    annotations.retain(|key, value| meta.annotations.as_ref().and_then(|old| old.get(key)) != Some(value));
    annotations
}

pub fn keep_annotation_keys() -> Vec<String> {
    missing_keep_annotations(&ObjectMeta::default()).into_keys().collect()
}
