//! The steps of a migration. Journals store them, so never rename a variant or field, or change its meaning.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::object::{MIGRATE, Ref};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Step {
    /// What the user sees: an imperative sentence.
    pub title: String,
    #[serde(flatten)]
    pub action: Action,
}

/// Every action is idempotent, because a run may be killed after a step and before recording it. An owner reference
/// with an empty UID gets the UID of the live owner.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "action", rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Action {
    /// Creates an object unless it exists. The planner has already checked that the name is free.
    Create {
        manifest: Value,
    },
    /// A JSON merge patch. With `optional`, an object that is missing or was replaced is skipped.
    Patch {
        object: Ref,
        patch: Value,
        optional: bool,
    },
    PatchStatus {
        object: Ref,
        patch: Value,
    },
    /// Removes the owners in `remove` and adds those in `add`, in one write.
    Own {
        object: Ref,
        remove: Vec<Ref>,
        add: Vec<OwnerReference>,
        optional: bool,
    },
    /// Deletes an object but not its dependents, and waits until it is gone.
    Orphan {
        object: Ref,
    },
    /// Fails if an object with this name exists, or appears within a second.
    StaysGone {
        object: Ref,
    },
    /// Waits until a condition is true for the object's current generation.
    AwaitCondition {
        object: Ref,
        condition: String,
    },
    /// Waits until the field at a JSON pointer has a value. `null` means that the field is absent.
    AwaitField {
        object: Ref,
        pointer: String,
        value: Value,
    },
    /// Waits until the cluster is healthy and has the IDs in the baseline, then checks the Pods' UIDs.
    Verify,
    /// A task specific to the data store: an `etcd::Task` or a `redpanda::Task`.
    Task {
        task: Value,
    },
}

impl Step {
    pub fn new(title: impl Into<String>, action: Action) -> Self {
        Self { title: title.into(), action }
    }

    pub fn create(title: impl Into<String>, object: &impl Serialize) -> Self {
        Self::new(title, Action::Create { manifest: json!(object) })
    }

    pub fn patch(title: impl Into<String>, object: Ref, patch: Value) -> Self {
        Self::new(title, Action::Patch { object, patch, optional: false })
    }

    pub fn own(title: impl Into<String>, object: Ref, remove: Vec<Ref>, add: Vec<OwnerReference>) -> Self {
        Self::new(title, Action::Own { object, remove, add, optional: false })
    }

    /// Removes owners from an object. `None` if there are none to remove.
    pub fn remove_owners(object: Ref, owners: Vec<Ref>) -> Option<Self> {
        let title = format!("Remove the old owner from {object}");
        (!owners.is_empty()).then(|| Self::own(title, object, owners, Vec::new()))
    }

    pub fn annotate(title: impl Into<String>, object: &Ref, annotations: Value) -> Self {
        Self::patch(title, object.clone(), json!({"metadata": {"annotations": annotations}}))
    }

    pub fn orphan(object: Ref) -> Self {
        Self::new(format!("Delete {object}, but not its dependents"), Action::Orphan { object })
    }

    /// Like [`orphan`](Self::orphan), with a shorter title for an object that has no dependents.
    pub fn delete(object: Ref) -> Self {
        Self::new(format!("Delete {object}"), Action::Orphan { object })
    }

    pub fn stays_gone(object: Ref) -> Self {
        Self::new(format!("Check that {object} is not recreated"), Action::StaysGone { object })
    }

    pub fn await_field(title: impl Into<String>, object: &Ref, pointer: &str, value: Value) -> Self {
        Self::new(title, Action::AwaitField { object: object.clone(), pointer: pointer.into(), value })
    }

    pub fn await_ready(title: &str, object: Ref) -> Self {
        Self::new(title, Action::AwaitCondition { object, condition: "Ready".into() })
    }

    pub fn task(title: impl Into<String>, task: &impl Serialize) -> Self {
        Self::new(title, Action::Task { task: json!(task) })
    }

    pub fn verify() -> Self {
        Self::new("Verify the Pods, the IDs and the cluster's health", Action::Verify)
    }

    /// Makes a patch or a change of owners skip an object that is missing.
    pub fn if_present(mut self) -> Self {
        if let Action::Patch { optional, .. } | Action::Own { optional, .. } = &mut self.action {
            *optional = true;
        }
        self
    }

    /// Recreates a saved object. Its owners are looked up by name.
    pub fn restore(original: &Value) -> Self {
        let mut object = original.clone();
        if let Some(fields) = object.as_object_mut() {
            fields.remove("status");
        }
        if let Some(meta) = object.get_mut("metadata").and_then(Value::as_object_mut) {
            let kept = ["name", "labels", "annotations", "ownerReferences", "finalizers"];
            meta.retain(|key, _| kept.contains(&key.as_str()));
            let owners = meta.get_mut("ownerReferences").and_then(Value::as_array_mut);
            for owner in owners.into_iter().flatten().filter_map(Value::as_object_mut) {
                owner.insert("uid".into(), "".into());
            }
            if let Some(annotations) = meta.get_mut("annotations").and_then(Value::as_object_mut) {
                // Otherwise `watch` would migrate it again at once.
                annotations.remove(MIGRATE);
            }
        }
        Self::new(format!("Recreate {}", Ref::of(&object)), Action::Create { manifest: object })
    }
}
