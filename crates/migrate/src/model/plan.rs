//! What the planners return: steps, or the reasons for refusing to change anything.

use anyhow::{Context, Result};
use derive_more::Display;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Value, json};

use super::object::{Ref, keep_annotation_keys};
use super::step::Step;

/// The plan for a rollback has only refusals and steps.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Plan {
    /// What kind of installation this is, such as "the Bitnami chart".
    pub origin: String,
    /// If there are any refusals, no step runs.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub refusals: Vec<Refusal>,
    pub steps: Vec<Step>,
    /// The manifests to keep in Git afterwards. They have no pause annotation, owner or status.
    pub manifests: Vec<Value>,
    pub dropped: Vec<Dropped>,
    /// What else the user should know or do.
    pub notes: Vec<String>,
    /// The Helm release that installed the source.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub release: Option<String>,
    /// The objects that the steps change or delete, as they were before.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub originals: Vec<Value>,
    /// The Pods, by UID. A migration and a rollback both end by checking that none was replaced.
    pub pods: Vec<Ref>,
    /// Quorate restarts the Pods right after adopting them, so their UIDs are expected to change.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub restarts_pods: bool,
    /// The data store's `Baseline`: what verification and rollback need, such as IDs. It never holds a credential.
    pub baseline: Value,
}

impl Plan {
    pub fn refuse(&mut self, reason: Reason, problem: impl Into<String>, remedy: impl Into<String>) {
        self.refusals.push(Refusal::new(reason, problem, remedy));
    }

    /// Records a setting that does not carry over. Leave out its value, which may be a secret.
    pub fn drop_setting(&mut self, setting: impl Into<String>, why: impl Into<String>) {
        self.dropped.push(Dropped { setting: setting.into(), why: why.into() });
    }

    pub fn note(&mut self, note: impl Into<String>) {
        self.notes.push(note.into());
    }

    /// Saves an object in the journal. For a Secret, only the metadata is saved.
    pub fn save(&mut self, object: &impl Serialize) {
        let mut object = json!(object);
        let is_secret = object["kind"] == "Secret";
        if let Some(meta) = object.get_mut("metadata").and_then(Value::as_object_mut) {
            meta.remove("managedFields");
            if let Some(annotations) = meta.get_mut("annotations").and_then(Value::as_object_mut) {
                // Tools keep copies of the whole object in annotations.
                let marks = keep_annotation_keys();
                annotations
                    .retain(|key, _| !is_secret || marks.contains(key) || key.starts_with("meta.helm.sh/"));
            }
        }
        if let Some(fields) = object.as_object_mut() {
            fields.retain(|key, _| !is_secret || ["apiVersion", "kind", "metadata"].contains(&key.as_str()));
        }
        self.originals.push(object);
    }

    /// Decodes the baseline as the type for this plan's data store.
    pub fn baseline<T: DeserializeOwned>(&self) -> Result<T> {
        decode(&self.baseline)
    }

    /// Whether the plan saved an object with this kind and name.
    pub fn has_saved(&self, object: &Ref) -> bool {
        self.originals.iter().any(|saved| Ref::of(saved).by_name() == object.clone().by_name())
    }

    /// The saved objects of one built-in kind.
    pub fn saved<K: k8s_openapi::Resource + DeserializeOwned>(&self) -> Vec<K> {
        self.originals_of(K::KIND).filter_map(|object| K::deserialize(object).ok()).collect()
    }

    pub fn originals_of(&self, kind: &str) -> impl Iterator<Item = &Value> {
        self.originals.iter().filter(move |object| object["kind"] == kind)
    }
}

/// Decodes a part of a journal whose type depends on the data store.
pub fn decode<T: DeserializeOwned>(value: &Value) -> Result<T> {
    T::deserialize(value).context("the journal is damaged")
}

/// A setting that does not carry over.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Dropped {
    pub setting: String,
    pub why: String,
}

/// Scripts and the docs rely on these names.
#[derive(Clone, Copy, Debug, Display, PartialEq, Eq, Serialize, Deserialize)]
pub enum Reason {
    Certificates,
    CertificateTooNarrow,
    ClaimsWouldBeDeleted,
    CredentialsNeeded,
    Learner,
    LiteralPassword,
    MembershipChanged,
    MembersMismatch,
    MidRollout,
    NameConflict,
    NetworkPolicy,
    NoAccess,
    NoPersistentVolume,
    NotInstalled,
    OperatorNotFound,
    OperatorRunning,
    OtherContainers,
    PodsReplaced,
    PreStopRemovesMember,
    SettingsUnknown,
    SharedService,
    SourceGone,
    SourceReturned,
    Unfinished,
    Unhealthy,
    Unsupported,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Refusal {
    pub reason: Reason,
    pub problem: String,
    /// What the user should do about it.
    pub remedy: String,
}

impl Refusal {
    pub fn new(reason: Reason, problem: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self { reason, problem: problem.into(), remedy: remedy.into() }
    }
}
