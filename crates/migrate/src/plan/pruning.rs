//! Stops Argo CD, Flux and Helm from pruning objects that the cluster still needs after its old manifests leave Git.

use std::collections::BTreeMap;

use quorate_core::metadata::label;
use serde::Serialize;
use serde_json::{Value, json};

use crate::model;
use crate::model::{Action, INSTANCE_LABEL, Plan, Ref, Step};

/// Annotates an object against pruning, if one of those tools may track it. Its labels stay, because it may still
/// be in Git.
pub fn keep(object: &impl Serialize) -> Option<Step> {
    let object = json!(object);
    let (meta, object) = (&model::metadata_of(&object), Ref::of(&object));
    let is_tracked = model::helm_release(meta).is_some()
        || model::is_gitops_managed(meta)
        || label(meta, INSTANCE_LABEL).is_some();
    let annotations =
        Some(model::missing_keep_annotations(meta)).filter(|missing| is_tracked && !missing.is_empty())?;
    Some(Step::annotate(format!("Protect {object} from pruning"), &object, json!(annotations)))
}

/// Restores an object's original pruning annotations.
pub fn undo(plan: &Plan, original: &Value) -> Option<Step> {
    let it = Ref::of(original).by_name();
    let was_set = |key: &String| {
        plan.steps.iter().any(|step| {
            let Action::Patch { object, patch, .. } = &step.action else { return false };
            object.clone().by_name() == it && patch["metadata"]["annotations"].get(key).is_some()
        })
    };
    // The controllers also annotate claims, so those are always restored.
    let changed = model::keep_annotation_keys()
        .into_iter()
        .filter(|key| it.kind == "PersistentVolumeClaim" || was_set(key));
    let old: BTreeMap<_, _> =
        changed.map(|key| (key.clone(), &original["metadata"]["annotations"][key])).collect();
    let title = format!("Restore the pruning annotations of {it}");
    (!old.is_empty()).then(|| Step::annotate(title, &it, json!(old)).if_present())
}
