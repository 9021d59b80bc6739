//! References to Kubernetes objects, and the labels and annotations that the tool reads and writes.

use std::collections::BTreeMap;

use derive_more::Display;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, OwnerReference};
use kube::{Resource, ResourceExt};
use quorate_core::metadata::{annotation, label, prevent_pruning};
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// An object in the migration's namespace.
#[derive(Clone, Debug, Display, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[display("{kind} {name}")]
#[serde(rename_all = "camelCase")]
pub struct Ref {
    pub api_version: String,
    pub kind: String,
    pub name: String,
    /// If set, a different object with the same name does not match.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub uid: Option<String>,
}

impl Ref {
    /// Refers to this exact object, by UID.
    pub fn to<K: Resource<DynamicType = ()>>(object: &K) -> Self {
        Self { uid: object.uid(), ..Self::named::<K>(&object.name_any()) }
    }

    /// Refers to any object with this name.
    pub fn named<K: Resource<DynamicType = ()>>(name: &str) -> Self {
        Self::new(&K::api_version(&()), &K::kind(&()), name)
    }

    pub fn new(api_version: &str, kind: &str, name: &str) -> Self {
        Self { api_version: api_version.into(), kind: kind.into(), name: name.into(), uid: None }
    }

    pub fn of(object: &Value) -> Self {
        let text = |pointer| object.pointer(pointer).and_then(Value::as_str);
        let [version, kind, name] =
            ["/apiVersion", "/kind", "/metadata/name"].map(|at| text(at).unwrap_or(""));
        Self { uid: text("/metadata/uid").map(Into::into), ..Self::new(version, kind, name) }
    }

    pub fn of_owner(owner: &OwnerReference) -> Self {
        Self { uid: Some(owner.uid.clone()), ..Self::new(&owner.api_version, &owner.kind, &owner.name) }
    }

    /// Drops the UID, so that any object with this name matches.
    pub fn by_name(self) -> Self {
        Self { uid: None, ..self }
    }

    /// A controller reference to this object. If the UID is unknown, it is looked up when the step runs.
    pub fn as_controller(&self) -> OwnerReference {
        OwnerReference {
            api_version: self.api_version.clone(),
            kind: self.kind.clone(),
            name: self.name.clone(),
            uid: self.uid.clone().unwrap_or_default(),
            controller: Some(true),
            block_owner_deletion: None,
        }
    }

    /// Whether the object is one of Quorate's own kinds.
    pub fn is_quorate_kind(&self) -> bool {
        self.api_version.starts_with("quorate.io/")
    }

    pub fn is(&self, owner: &OwnerReference) -> bool {
        let group = |version: &str| version.split_once('/').map(|(group, _)| group.to_owned());
        (&self.kind, &self.name, group(&self.api_version))
            == (&owner.kind, &owner.name, group(&owner.api_version))
    }
}

/// Set to `"true"` on a StatefulSet to ask `quorate-migrate watch` to migrate it.
pub const MIGRATE: &str = "quorate.io/migrate";

pub const NAME_LABEL: &str = "app.kubernetes.io/name";
pub const MANAGED_BY_LABEL: &str = "app.kubernetes.io/managed-by";
/// Argo CD can use this label to track an object.
pub const INSTANCE_LABEL: &str = "app.kubernetes.io/instance";

/// Values of the `owner` label on a Helm release's Secrets.
pub const HELM_ACTIVE: &str = "helm";
pub const HELM_RETIRED: &str = "quorate-retired";

pub fn metadata_of(object: &Value) -> ObjectMeta {
    serde_json::from_value(object["metadata"].clone()).unwrap_or_default()
}

pub fn is_deleted(object: &Value) -> bool {
    !object["metadata"]["deletionTimestamp"].is_null()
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
    let labels = Some([(MANAGED_BY_LABEL.into(), "quorate-migrate".into())].into());
    let mut meta = ObjectMeta { name: Some(name.into()), labels, ..ObjectMeta::default() };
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
