//! Keeping Argo CD, Flux and Helm from pruning what a cluster needs once its old manifests leave Git.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use kube::Resource;
use quorate_core::metadata::{label, prevent_pruning};
use serde_json::{Value, json};

use crate::{Action, Plan, Ref, Step, helm};

/// Argo CD's tracking by label goes by this one.
pub const INSTANCE_LABEL: &str = "app.kubernetes.io/instance";

/// The metadata of an object that the tool makes, and that outlives the cluster.
pub fn on_new(name: &str) -> ObjectMeta {
    let labels = [("app.kubernetes.io/managed-by".into(), "quorate-migrate".into())];
    let mut meta =
        ObjectMeta { name: Some(name.into()), labels: Some(labels.into()), ..ObjectMeta::default() };
    prevent_pruning(&mut meta);
    meta
}

/// The annotations against pruning that an object lacks.
pub fn missing(meta: &ObjectMeta) -> BTreeMap<String, String> {
    let mut marked = meta.clone();
    prevent_pruning(&mut marked);
    let mut annotations = marked.annotations.unwrap_or_default();
    annotations.retain(|key, value| meta.annotations.as_ref().and_then(|old| old.get(key)) != Some(value));
    annotations
}

pub fn keys() -> Vec<String> {
    missing(&ObjectMeta::default()).into_keys().collect()
}

/// Marks an object of the old installation, if one of those tools may track it. Its labels stay, because it may
/// still be in Git.
pub fn keep<K: Resource<DynamicType = ()>>(object: &K) -> Option<Step> {
    keep_as(Ref::to(object), object.meta())
}

pub fn keep_as(object: Ref, meta: &ObjectMeta) -> Option<Step> {
    let is_tracked =
        helm::release(meta).is_some() || helm::is_synced(meta) || label(meta, INSTANCE_LABEL).is_some();
    let annotations = Some(missing(meta)).filter(|missing| is_tracked && !missing.is_empty())?;
    let patch = json!({"metadata": {"annotations": annotations}});
    Some(Step::patch(format!("Keep {object} from being pruned"), object, patch))
}

/// Gives an object the annotations that it had before it was marked.
pub fn undo(plan: &Plan, original: &Value) -> Option<Step> {
    let it = Ref::of(original).by_name();
    let was_set = |key: &String| {
        plan.steps.iter().any(|step| match &step.action {
            Action::Patch { object, patch, .. } => {
                object.clone().by_name() == it && patch["metadata"]["annotations"].get(key).is_some()
            }
            _ => false,
        })
    };
    // The controllers mark claims too.
    let changed = keys().into_iter().filter(|key| it.kind == "PersistentVolumeClaim" || was_set(key));
    let old: BTreeMap<_, _> =
        changed.map(|key| (key.clone(), &original["metadata"]["annotations"][key])).collect();
    let patch = json!({"metadata": {"annotations": old}});
    (!old.is_empty()).then(|| Step::patch(format!("Let {it} be pruned as before"), it, patch).if_present())
}
