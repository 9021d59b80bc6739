//! The API server, for the objects of one namespace. Cloning it is cheap, because its tables are shared.

use std::{any::Any, sync::Arc};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::{Resource, ResourceExt};
use quorate_core::{Write, metadata::is_terminating, named};
use quorate_runtime::{Failure, Kind};

use crate::time::timestamp;

#[derive(Clone, Default)]
pub struct Server {
    /// A [`Table`] for each kind, in the order of their first use.
    pub(crate) tables: Vec<Arc<dyn Any + Send + Sync>>,
    /// Counts writes, and gives out resourceVersions and UIDs.
    pub version: u64,
    /// For switching off the safeguard of conditional writes.
    pub ignores_versions: bool,
}

/// How the API server treats one kind.
#[derive(Clone)]
pub struct Rules<K> {
    /// If set, deletion only marks the object, with this grace period. Something else must [`Server::remove`] it.
    pub grace_seconds: Option<i64>,
    /// A change for which this is false raises the generation.
    pub has_same_spec: fn(&K, &K) -> bool,
}

impl<K> Default for Rules<K> {
    fn default() -> Self {
        Self { grace_seconds: None, has_same_spec: |_, _| true }
    }
}

#[derive(Clone)]
struct Table<K> {
    /// By name.
    objects: Vec<Arc<K>>,
    rules: Rules<K>,
}

pub fn name<K: Resource>(object: &K) -> &str {
    object.meta().name.as_deref().unwrap_or_default()
}

pub fn uid<K: Resource>(object: &K) -> &str {
    object.meta().uid.as_deref().unwrap_or_default()
}

impl Server {
    /// A kind that is not registered has the default rules.
    pub fn register<K: Kind>(&mut self, rules: Rules<K>) {
        self.change::<K>(|table| table.rules = rules);
    }

    pub fn all<K: Kind>(&self) -> &[Arc<K>] {
        self.table().map_or(&[], |table| &table.objects)
    }

    pub fn get<K: Kind>(&self, name: &str) -> Option<&Arc<K>> {
        self.all::<K>().iter().find(|object| object.meta().name.as_deref() == Some(name))
    }

    /// The objects that match a selector of `key=value`, `key` and `!key` terms.
    pub fn select<K: Kind>(&self, selector: &str) -> Vec<Arc<K>> {
        let matches = |object: &K, term: &str| match (term.split_once('='), term.strip_prefix('!')) {
            (Some((key, value)), _) => object.labels().get(key).is_some_and(|found| found == value),
            (None, Some(key)) => !object.labels().contains_key(key),
            (None, None) => term.is_empty() || object.labels().contains_key(term),
        };
        self.all::<K>()
            .iter()
            .filter(|object| selector.split(',').all(|term| matches(object, term)))
            .cloned()
            .collect()
    }

    pub fn write<K: Kind>(&mut self, write: &Write<K>, now: i64) -> Result<(), Failure> {
        match write {
            Write::Create(object) if named(self.all::<K>(), name(&**object)).is_some() => {
                return Err(Failure::Outdated);
            }
            Write::Create(object) => self.create(K::clone(object), now),
            Write::Update { before, after } => {
                let live = self.unchanged(&**before)?;
                self.edit(&*live, |object| {
                    let meta = live.meta();
                    object.clone_from(after);
                    (object.meta_mut().uid, object.meta_mut().deletion_timestamp) =
                        (meta.uid.clone(), meta.deletion_timestamp.clone());
                });
            }
            Write::Delete(object) => self.delete(&*self.unchanged(&**object)?, now),
        }
        Ok(())
    }

    /// The live object, if it has not changed since `seen` was read.
    pub fn unchanged<K: Kind>(&self, seen: &K) -> Result<Arc<K>, Failure> {
        let is_same = |live: &&Arc<K>| {
            self.ignores_versions || live.meta().resource_version == seen.meta().resource_version
        };
        self.get(name(seen)).filter(is_same).cloned().ok_or(Failure::Outdated)
    }

    /// Replaces any object of the same name.
    pub fn create<K: Kind>(&mut self, mut object: K, now: i64) {
        let meta = object.meta_mut();
        (meta.uid, meta.generation) = (Some((self.version + 1).to_string()), Some(1));
        meta.creation_timestamp = Some(Time(timestamp(now)));
        self.put(object);
    }

    /// Changes an object without conditions.
    pub fn edit<K: Kind>(&mut self, live: &K, edit: impl FnOnce(&mut K)) {
        let (mut object, rules) = (live.clone(), self.rules::<K>());
        edit(&mut object);
        let has_new_spec = !(rules.has_same_spec)(&object, live);
        object.meta_mut().generation =
            live.meta().generation.map(|generation| generation + i64::from(has_new_spec));
        if is_terminating(object.meta()) && object.finalizers().is_empty() && rules.grace_seconds.is_none() {
            return self.remove(live);
        }
        self.put(object);
    }

    /// Changes an object and keeps its resourceVersion, for showing a driver something that is not so.
    pub fn forge<K: Kind>(&mut self, live: &K, edit: impl FnOnce(&mut K)) {
        let mut object = live.clone();
        edit(&mut object);
        self.change::<K>(|table| {
            if let Some(stored) = table.objects.iter_mut().find(|it| name(&***it) == name(live)) {
                *stored = Arc::new(object);
            }
        });
    }

    /// Deletes an object without conditions. Its finalizers and its grace period still apply.
    pub fn delete<K: Kind>(&mut self, live: &K, now: i64) {
        let due = Time(timestamp(now + self.rules::<K>().grace_seconds.unwrap_or(0)));
        if !is_terminating(live.meta()) {
            self.edit(live, |object| object.meta_mut().deletion_timestamp = Some(due));
        }
    }

    /// Changes every object of a kind and keeps its resourceVersion. Use it on a copy, to misinform a controller.
    pub fn falsify<K: Kind>(&mut self, edit: impl Fn(&mut K)) {
        self.change::<K>(|table| table.objects.iter_mut().for_each(|object| edit(Arc::make_mut(object))));
    }

    pub fn remove<K: Kind>(&mut self, live: &K) {
        self.change::<K>(|table| table.objects.retain(|object| name(&**object) != name(live)));
    }

    fn put<K: Kind>(&mut self, mut object: K) {
        object.meta_mut().resource_version = Some((self.version + 1).to_string());
        self.change::<K>(|table| {
            match table.objects.binary_search_by(|other| name(&**other).cmp(name(&object))) {
                Ok(index) => table.objects[index] = Arc::new(object),
                Err(index) => table.objects.insert(index, Arc::new(object)),
            }
        });
    }

    fn table<K: Kind>(&self) -> Option<&Table<K>> {
        self.tables.iter().find_map(|table| table.downcast_ref())
    }

    fn rules<K: Kind>(&self) -> Rules<K> {
        self.table::<K>().map(|table| table.rules.clone()).unwrap_or_default()
    }

    fn change<K: Kind>(&mut self, change: impl FnOnce(&mut Table<K>)) {
        let mut table =
            self.table().cloned().unwrap_or(Table { objects: Vec::new(), rules: Rules::default() });
        change(&mut table);
        match self.tables.iter_mut().find(|table| table.is::<Table<K>>()) {
            Some(old) => *old = Arc::new(table),
            None => self.tables.push(Arc::new(table)),
        }
        self.version += 1;
    }
}
