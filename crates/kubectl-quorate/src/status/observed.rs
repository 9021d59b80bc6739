//! What `status` has read.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::Pod;
use kube::{ResourceExt, api::DynamicObject};

use super::kinds::{Facts, KINDS};
use super::report::Cluster;
use crate::{controllers::Controllers, snapshots::Snapshot};

/// A cluster's namespace, its name, and its kind's index in [`KINDS`].
pub type Key = (String, String, usize);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// An index in [`KINDS`].
    Cluster(usize),
    Snapshot,
}

#[derive(Default)]
pub struct Observed {
    pub clusters: BTreeMap<Key, serde_json::Result<(Cluster, Facts)>>,
    /// Only for some of the clusters that have a member down.
    pub pods: BTreeMap<Key, Vec<Pod>>,
    pub snapshots: BTreeMap<(String, String), Snapshot>,
    pub controllers: Controllers,
    /// A message for each kind that the user may not list.
    pub forbidden: Vec<String>,
    pub are_snapshots_forbidden: bool,
    /// Why none of this is being kept up to date.
    pub outage: Option<String>,
}

impl Observed {
    pub fn insert(&mut self, kind: Kind, object: &DynamicObject) {
        self.remove(kind, object);
        let (namespace, name) = (object.namespace().unwrap_or_default(), object.name_any());
        let object = serde_json::json!(object);
        match kind {
            Kind::Cluster(index) => {
                _ = self.clusters.insert((namespace, name, index), (KINDS[index].decode)(&object))
            }
            Kind::Snapshot => {
                let snapshot = serde_json::from_value(object).ok().as_ref().and_then(Snapshot::of);
                self.snapshots.extend(snapshot.map(|snapshot| ((namespace, name), snapshot)));
            }
        }
    }

    pub fn remove(&mut self, kind: Kind, object: &DynamicObject) {
        let (namespace, name) = (object.namespace().unwrap_or_default(), object.name_any());
        match kind {
            Kind::Cluster(index) => _ = self.clusters.remove(&(namespace, name, index)),
            Kind::Snapshot => _ = self.snapshots.remove(&(namespace, name)),
        }
    }

    /// Replaces all the objects of a kind.
    pub fn replace(&mut self, kind: Kind, objects: &[DynamicObject]) {
        match kind {
            Kind::Cluster(index) => self.clusters.retain(|key, _| key.2 != index),
            Kind::Snapshot => self.snapshots.clear(),
        }
        objects.iter().for_each(|object| self.insert(kind, object));
    }
}
