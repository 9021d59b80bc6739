//! Reading and setting the metadata of objects that belong to a cluster.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, OwnerReference};

use crate::{AdditionalMetadata, names};

type Map = BTreeMap<String, String>;

// These list the user's keys that were added to an object, so that keys dropped from the spec can be removed.
const ADDED_LABELS: &str = "quorate.io/added-labels";
const ADDED_ANNOTATIONS: &str = "quorate.io/added-annotations";

const INSTANCE_LABEL: &str = "app.kubernetes.io/instance";
/// Each annotation is a comma-separated list, in which the user may have options too.
const ARGO_CD_OPTIONS: [(&str, &str); 3] = [
    ("argocd.argoproj.io/sync-options", "Prune=false"),
    ("argocd.argoproj.io/sync-options", "Delete=false"),
    ("argocd.argoproj.io/compare-options", "IgnoreExtraneous"),
];

pub fn label<'a>(meta: &'a ObjectMeta, key: &str) -> Option<&'a str> {
    meta.labels.as_ref()?.get(key).map(String::as_str)
}

pub fn annotation<'a>(meta: &'a ObjectMeta, key: &str) -> Option<&'a str> {
    meta.annotations.as_ref()?.get(key).map(String::as_str)
}

/// Whether a cluster is paused. Anyone who sets the annotation most likely wants a pause, so every value pauses
/// except a clear no.
pub fn is_paused(meta: &ObjectMeta) -> bool {
    let is_no =
        |value: &str| ["false", "no", "off", "0"].iter().any(|no| value.trim().eq_ignore_ascii_case(no));
    annotation(meta, names::PAUSED).is_some_and(|value| !is_no(value))
}

pub fn is_terminating(meta: &ObjectMeta) -> bool {
    meta.deletion_timestamp.is_some()
}

/// The `EtcdCluster` that owns an object.
pub fn cluster_owner(meta: &ObjectMeta) -> Option<&OwnerReference> {
    meta.owner_references.iter().flatten().find(|owner| is_cluster(owner))
}

fn is_cluster(owner: &OwnerReference) -> bool {
    owner.kind == "EtcdCluster" && owner.api_version.starts_with("quorate.io/")
}

/// For an object that outlives its cluster: stops Argo CD, Flux and Helm from pruning it as an object that was
/// removed from Git. Call it after setting the other labels and annotations.
pub fn prevent_pruning(meta: &mut ObjectMeta) {
    // Argo CD can track objects by this label, and then prunes any that has the label and no owner.
    meta.labels.iter_mut().for_each(|labels| drop(labels.remove(INSTANCE_LABEL)));
    let annotations = meta.annotations.get_or_insert_default();
    for (key, option) in ARGO_CD_OPTIONS {
        let name = option.split('=').next();
        let list = annotations.entry(key.into()).or_default();
        if !list.split(',').any(|given| given.trim() == option) {
            let others = list.split(',').filter(|it| !it.is_empty() && it.trim().split('=').next() != name);
            *list = others.chain([option]).collect::<Vec<_>>().join(",");
        }
    }
    annotations.insert("kustomize.toolkit.fluxcd.io/prune".into(), "disabled".into());
    annotations.insert("helm.sh/resource-policy".into(), "keep".into());
}

/// The metadata that an object of a cluster should have.
#[derive(Clone, Copy)]
pub struct Stamp<'a> {
    pub cluster: &'a str,
    pub member: Option<&'a str>,
    pub owner: Option<&'a OwnerReference>,
    pub additional: &'a AdditionalMetadata,
}

impl Stamp<'_> {
    /// Metadata for a new object.
    pub fn on_new(self, namespace: &str, name: &str) -> ObjectMeta {
        let mut meta = ObjectMeta {
            namespace: Some(namespace.into()),
            name: Some(name.into()),
            ..ObjectMeta::default()
        };
        self.apply(&mut meta);
        meta
    }

    /// Sets our labels, annotations and owner, and leaves everyone else's.
    pub fn apply(self, meta: &mut ObjectMeta) {
        set_added_annotations(meta, self.additional.annotations.clone());
        let mut labels = meta.labels.take().unwrap_or_default();
        let mut annotations = meta.annotations.take().unwrap_or_default();

        remove_listed(&mut labels, annotations.remove(ADDED_LABELS));

        labels.insert(INSTANCE_LABEL.into(), self.cluster.into());
        labels.insert("app.kubernetes.io/managed-by".into(), "quorate".into());
        labels.extend(self.additional.labels.clone());
        labels.extend(names::selector(self.cluster));
        labels.extend(self.member.map(|member| (names::MEMBER_LABEL.into(), member.into())));
        list_keys(&mut annotations, ADDED_LABELS, &self.additional.labels);
        meta.labels = Some(labels);
        meta.annotations = (!annotations.is_empty()).then_some(annotations);

        if cluster_owner(meta).map(|owner| &owner.uid) != self.owner.map(|owner| &owner.uid) {
            let mut owners = meta.owner_references.take().unwrap_or_default();
            owners.retain(|owner| !is_cluster(owner));
            owners.extend(self.owner.cloned());
            meta.owner_references = (!owners.is_empty()).then_some(owners);
        }
    }

    /// [`apply`](Self::apply) for an object that outlives the cluster. With no owner, the garbage collector
    /// never deletes it.
    pub fn apply_retained(self, meta: &mut ObjectMeta) {
        Self { owner: None, ..self }.apply(meta);
        prevent_pruning(meta);
    }

    /// Whether an object carries the labels that mark it as this cluster's, or this member's.
    pub fn marks(self, meta: &ObjectMeta) -> bool {
        names::selector(self.cluster).iter().all(|(key, value)| label(meta, key) == Some(value))
            && label(meta, names::MEMBER_LABEL) == self.member
    }
}

/// Adds the user's annotations, and removes those that an earlier call added and that the user has since dropped.
pub fn set_added_annotations(meta: &mut ObjectMeta, wanted: Map) {
    let annotations = meta.annotations.get_or_insert_default();
    let added = annotations.remove(ADDED_ANNOTATIONS);
    remove_listed(annotations, added);
    list_keys(annotations, ADDED_ANNOTATIONS, &wanted);
    annotations.extend(wanted);
}

fn list_keys(annotations: &mut Map, key: &str, added: &Map) {
    if !added.is_empty() {
        annotations.insert(key.into(), added.keys().map(String::as_str).collect::<Vec<_>>().join(","));
    }
}

fn remove_listed(map: &mut Map, keys: Option<String>) {
    for key in keys.iter().flat_map(|keys| keys.split(',')) {
        map.remove(key);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn stamp(additional: &AdditionalMetadata) -> Stamp<'_> {
        Stamp { cluster: "db", member: Some("db-0"), owner: None, additional }
    }

    #[test]
    fn dropped_labels_go_and_foreign_ones_stay() {
        let team = AdditionalMetadata { labels: [("team".into(), "a".into())].into(), ..Default::default() };
        let mut meta = stamp(&team).on_new("ns", "db-0");
        assert_eq!(label(&meta, "team"), Some("a"));
        meta.labels.as_mut().unwrap().insert("theirs".into(), "x".into());

        stamp(&AdditionalMetadata::default()).apply(&mut meta);
        assert_eq!((label(&meta, "team"), label(&meta, "theirs")), (None, Some("x")));
        assert_eq!(meta.annotations, None);
    }

    #[test]
    fn another_kinds_cluster_of_the_same_name_is_not_ours() {
        let none = AdditionalMetadata::default();
        let mut meta = stamp(&none).on_new("ns", "db-0");
        assert!(stamp(&none).marks(&meta));
        meta.labels.as_mut().unwrap().insert("app.kubernetes.io/name".into(), "redpanda".into());
        assert!(!stamp(&none).marks(&meta));
    }

    #[test]
    fn a_retained_object_is_safe_from_gitops_tools_whatever_the_user_adds() {
        let additional = AdditionalMetadata {
            labels: [(INSTANCE_LABEL.into(), "app".into())].into(),
            annotations: [("argocd.argoproj.io/sync-options".into(), "Replace=true, Prune=confirm".into())]
                .into(),
        };
        let mut meta = ObjectMeta::default();
        stamp(&additional).apply_retained(&mut meta);
        assert_eq!(label(&meta, INSTANCE_LABEL), None);
        for (key, value) in [
            ("argocd.argoproj.io/sync-options", "Replace=true,Prune=false,Delete=false"),
            ("argocd.argoproj.io/compare-options", "IgnoreExtraneous"),
            ("kustomize.toolkit.fluxcd.io/prune", "disabled"),
            ("helm.sh/resource-policy", "keep"),
        ] {
            assert_eq!(annotation(&meta, key), Some(value));
        }
        let once = meta.clone();
        stamp(&additional).apply_retained(&mut meta);
        prevent_pruning(&mut meta);
        assert_eq!(meta, once);
    }

    #[test]
    fn only_a_clear_no_unpauses() {
        let paused = |value: &str| {
            let annotations = Some([(names::PAUSED.into(), value.into())].into());
            is_paused(&ObjectMeta { annotations, ..ObjectMeta::default() })
        };
        assert!(["true", "True", "yes", "1", ""].into_iter().all(paused));
        assert!(!["false", "False", "no", "0"].into_iter().any(paused));
    }
}
