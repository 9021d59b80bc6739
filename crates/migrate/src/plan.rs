//! What a source's planner returns.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{Ref, Step};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Plan {
    /// What kind of installation this is, such as "the Bitnami chart".
    pub origin: String,
    /// With any of these, nothing is done.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub refusals: Vec<Refusal>,
    pub steps: Vec<Step>,
    /// What to keep in Git afterwards: no pause, owner or status.
    pub manifests: Vec<Value>,
    pub dropped: Vec<Dropped>,
    /// What else the user should know or do.
    pub notes: Vec<String>,
    /// The Helm release that installed the source.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub release: Option<String>,
    /// The objects that the steps change or delete, as they were.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub originals: Vec<Value>,
    /// The Pods, by UID. A migration and its rollback end by checking that they are still these.
    pub pods: Vec<Ref>,
    /// Quorate restarts the Pods straight after it has adopted them, so a migration ends with others.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub restarts_pods: bool,
    /// Whatever else the source needs to verify and to roll back, such as IDs. Never a credential.
    pub baseline: Value,
}

impl Plan {
    pub fn refuse(&mut self, reason: &str, problem: impl Into<String>, remedy: impl Into<String>) {
        self.refusals.push(Refusal::new(reason, problem, remedy));
    }

    /// Notes a setting that does not carry over. Name it without its value, which may be a secret.
    pub fn drop_setting(&mut self, setting: impl Into<String>, why: impl Into<String>) {
        self.dropped.push(Dropped { setting: setting.into(), why: why.into() });
    }

    /// Keeps an object for the journal. Of a Secret, only the metadata is kept.
    pub fn save(&mut self, object: &impl Serialize) {
        let mut object = json!(object);
        let is_secret = object["kind"] == "Secret";
        if let Some(meta) = object.get_mut("metadata").and_then(Value::as_object_mut) {
            meta.remove("managedFields");
            if let Some(annotations) = meta.get_mut("annotations").and_then(Value::as_object_mut) {
                // Tools keep copies of the whole object in annotations.
                let marks = crate::pruning::keys();
                annotations
                    .retain(|key, _| !is_secret || marks.contains(key) || key.starts_with("meta.helm.sh/"));
            }
        }
        if let Some(fields) = object.as_object_mut() {
            fields.retain(|key, _| !is_secret || ["apiVersion", "kind", "metadata"].contains(&key.as_str()));
        }
        self.originals.push(object);
    }

    /// The saved objects of one built-in kind.
    pub fn saved<K: k8s_openapi::Resource + serde::de::DeserializeOwned>(&self) -> Vec<K> {
        let of_kind = self.originals.iter().filter(|object| object["kind"] == K::KIND);
        of_kind.filter_map(|object| K::deserialize(object).ok()).collect()
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Refusal {
    /// One word for scripts, such as `Unhealthy`.
    pub reason: String,
    pub problem: String,
    /// What to do about it.
    pub remedy: String,
}

impl Refusal {
    pub fn new(reason: &str, problem: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self { reason: reason.into(), problem: problem.into(), remedy: remedy.into() }
    }
}

/// A setting that does not carry over.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Dropped {
    pub setting: String,
    pub why: String,
}

/// The way back, from wherever a migration has got to.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Reversal {
    pub refusals: Vec<Refusal>,
    pub steps: Vec<Step>,
}
