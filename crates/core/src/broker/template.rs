//! Templates of Kubernetes' own objects.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::marker::PhantomData;

use k8s_openapi::api::core::v1::{PersistentVolumeClaimSpec, PodSpec, PodTemplateSpec};
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

/// A Kubernetes type, kept as it was written. Its schema would make the CRD a hundred times larger, and a
/// mistake in it must not make the whole object unreadable.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(transparent, bound = "")]
pub struct Verbatim<T>(Value, #[serde(skip)] PhantomData<T>);

impl<T: Serialize + DeserializeOwned> Verbatim<T> {
    pub fn new(value: &T) -> Self {
        Self(json!(value), PhantomData)
    }

    /// Refuses a field that `T` does not have, which would otherwise be dropped silently.
    pub fn parse(&self) -> Result<T, String> {
        let parsed = T::deserialize(&self.0).map_err(|error| error.to_string())?;
        match dropped(&self.0, &json!(parsed)) {
            Some(path) => Err(format!("unknown field {path}")),
            None => Ok(parsed),
        }
    }
}

/// The path of the first field that is in `written` and not in `kept`.
fn dropped(written: &Value, kept: &Value) -> Option<String> {
    match written {
        Value::Object(fields) => {
            fields.iter().filter(|(_, value)| !value.is_null()).find_map(|(key, value)| {
                let rest = kept.get(key).map_or(Some(String::new()), |kept| dropped(value, kept))?;
                Some(format!(".{key}{rest}"))
            })
        }
        Value::Array(items) => items
            .iter()
            .enumerate()
            .find_map(|(index, item)| Some(format!("[{index}]{}", dropped(item, &kept[index])?))),
        _ => None,
    }
}

impl<T> Default for Verbatim<T> {
    fn default() -> Self {
        Self(json!({}), PhantomData)
    }
}

impl<T> JsonSchema for Verbatim<T> {
    fn schema_name() -> Cow<'static, str> {
        "Verbatim".into()
    }
    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": "object", "x-kubernetes-preserve-unknown-fields": true})
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct PodTemplate {
    /// The Pod's labels and annotations.
    #[serde(default)]
    pub metadata: PodMetadata,
    /// A Pod's spec. Its hostname is the Pod's name, and its subdomain is the cluster's unless set.
    pub spec: Verbatim<PodSpec>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct PodMetadata {
    /// Labels for the Pod.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub labels: BTreeMap<String, String>,
    /// Annotations for the Pod.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub annotations: BTreeMap<String, String>,
}

impl From<PodTemplateSpec> for PodTemplate {
    fn from(template: PodTemplateSpec) -> Self {
        let meta = template.metadata.unwrap_or_default();
        Self {
            metadata: PodMetadata {
                labels: meta.labels.unwrap_or_default(),
                annotations: meta.annotations.unwrap_or_default(),
            },
            spec: Verbatim::new(&template.spec.unwrap_or_default()),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ClaimTemplate {
    /// The claim's name, labels and annotations.
    pub metadata: ClaimMetadata,
    /// A PersistentVolumeClaim's spec. Raising its size expands the claim; other edits are for new claims.
    pub spec: Verbatim<PersistentVolumeClaimSpec>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ClaimMetadata {
    /// The name of the Pod's volume. The claim is `<name>-<pod>`.
    #[schemars(length(max = 63), regex(pattern = "^[a-z0-9]([-a-z0-9]*[a-z0-9])?$"))]
    pub name: String,
    /// Labels for the claim.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub labels: BTreeMap<String, String>,
    /// Annotations for the claim.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub annotations: BTreeMap<String, String>,
}

impl ClaimTemplate {
    pub fn new(name: &str, spec: &PersistentVolumeClaimSpec) -> Self {
        Self {
            metadata: ClaimMetadata { name: name.into(), ..Default::default() },
            spec: Verbatim::new(spec),
        }
    }
}
