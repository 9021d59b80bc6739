//! References to Kubernetes objects.

use derive_more::Display;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::{Resource, ResourceExt};
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// An object in the migration's namespace.
#[derive(Clone, Debug, Display, PartialEq, Eq, Serialize, Deserialize)]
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
