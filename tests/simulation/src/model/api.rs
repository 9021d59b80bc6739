//! The API server, for one cluster's objects, and caches of it.

use std::sync::Arc;

use k8s_openapi::{
    api::{
        core::v1::{PersistentVolumeClaim, Pod, Service},
        policy::v1::PodDisruptionBudget,
    },
    apimachinery::pkg::apis::meta::v1::{ObjectMeta, Time},
};
use kube::Resource;
use quorate_cluster_controller::world::Objects;
use quorate_core::{
    ConditionType, Disruption, EtcdCluster, EtcdMember, Write, find_condition,
    metadata::{cluster_owner, is_terminating, label},
    names,
};

use super::timestamp;

#[derive(Clone)]
pub struct Store {
    pub cluster: Arc<EtcdCluster>,
    pub objects: Objects,
    pub peer_services: Vec<Arc<Service>>,
    /// Counts writes, and gives out resourceVersions and UIDs.
    pub version: u64,
}

/// The object has changed, gone or appeared since it was read.
#[derive(Debug)]
pub struct Conflict;

pub trait Kind: Resource<DynamicType = ()> + Clone {
    /// Deletion only marks it, and something else lets it go.
    const LINGERS: bool = false;

    fn table<'s>(store: &'s mut Store, meta: &ObjectMeta) -> &'s mut Vec<Arc<Self>>;

    fn is_new_generation(&self, _old: &Self) -> bool {
        false
    }
}

impl Kind for EtcdMember {
    fn table<'s>(store: &'s mut Store, _: &ObjectMeta) -> &'s mut Vec<Arc<Self>> {
        &mut store.objects.members
    }

    fn is_new_generation(&self, old: &Self) -> bool {
        self.spec != old.spec
    }
}

impl Kind for Pod {
    const LINGERS: bool = true;

    fn table<'s>(store: &'s mut Store, _: &ObjectMeta) -> &'s mut Vec<Arc<Self>> {
        &mut store.objects.pods
    }
}

impl Kind for PersistentVolumeClaim {
    const LINGERS: bool = true;

    fn table<'s>(store: &'s mut Store, _: &ObjectMeta) -> &'s mut Vec<Arc<Self>> {
        &mut store.objects.claims
    }
}

impl Kind for Service {
    fn table<'s>(store: &'s mut Store, meta: &ObjectMeta) -> &'s mut Vec<Arc<Self>> {
        match label(meta, names::MEMBER_LABEL) {
            Some(_) => &mut store.peer_services,
            None => &mut store.objects.services,
        }
    }
}

impl Kind for PodDisruptionBudget {
    fn table<'s>(store: &'s mut Store, _: &ObjectMeta) -> &'s mut Vec<Arc<Self>> {
        &mut store.objects.budgets
    }
}

pub fn name<K: Resource>(object: &K) -> &str {
    object.meta().name.as_deref().unwrap_or_default()
}

pub fn uid<K: Resource>(object: &K) -> &str {
    object.meta().uid.as_deref().unwrap_or_default()
}

pub fn named<'a, K: Resource>(table: &'a [Arc<K>], wanted: &str) -> Option<&'a Arc<K>> {
    table.iter().find(|object| name(object.as_ref()) == wanted)
}

impl Store {
    pub fn new(cluster: EtcdCluster) -> Self {
        let mut store = Self {
            cluster: Arc::new(cluster),
            objects: Objects::default(),
            peer_services: Vec::new(),
            version: 0,
        };
        store.recreate_cluster();
        store
    }

    fn stamp(&mut self) -> Option<String> {
        self.version += 1;
        Some(self.version.to_string())
    }

    pub fn slot(&self) -> Option<&Disruption> {
        self.cluster.status.as_ref()?.disruption.as_ref()
    }

    pub fn is_formed(&self) -> bool {
        self.cluster.status.as_ref().is_some_and(|status| status.cluster_id.is_some())
    }

    /// The status, reason and message of one of the cluster's conditions.
    pub fn condition(&self, type_: ConditionType) -> (&str, &str, &str) {
        let found = self.cluster.status.as_ref().and_then(|status| find_condition(&status.conditions, type_));
        found.map_or(("", "", ""), |c| (&c.status, &c.reason, &c.message))
    }

    pub fn edit_cluster(&mut self, edit: impl FnOnce(&mut EtcdCluster)) {
        let version = self.stamp();
        let cluster = Arc::make_mut(&mut self.cluster);
        let spec = cluster.spec.clone();
        edit(cluster);
        cluster.metadata.resource_version = version;
        cluster.metadata.generation =
            cluster.metadata.generation.map(|n| n + i64::from(cluster.spec != spec));
    }

    /// The same spec in a new object, with no status.
    pub fn recreate_cluster(&mut self) {
        let uid = self.stamp();
        self.edit_cluster(|cluster| {
            (cluster.metadata.uid, cluster.metadata.generation, cluster.status) = (uid, Some(1), None);
        });
    }

    pub fn write<K: Kind>(&mut self, write: Write<K>, now: i64, conditional: bool) -> Result<(), Conflict> {
        let (Write::Create(seen) | Write::Update { before: seen, .. } | Write::Delete(seen)) = &write;
        let live = named(K::table(self, seen.meta()), name(seen.as_ref())).cloned();
        let is_as_seen =
            |live: &K| !conditional || live.meta().resource_version == seen.meta().resource_version;
        match (live.map(|live| (is_as_seen(&live), live)), write) {
            (None, Write::Create(mut object)) => {
                let meta = object.meta_mut();
                (meta.uid, meta.generation) = (self.stamp(), Some(1));
                meta.creation_timestamp = Some(Time(timestamp(now)));
                self.put(*object);
            }
            (Some((true, live)), Write::Update { mut after, .. }) => {
                let bump = i64::from(after.is_new_generation(&live));
                let (meta, live) = (after.meta_mut(), live.meta());
                meta.generation = live.generation.map(|generation| generation + bump);
                (meta.uid, meta.deletion_timestamp) = (live.uid.clone(), live.deletion_timestamp.clone());
                self.put(*after);
            }
            (Some((true, live)), Write::Delete(_)) => self.delete(live.as_ref(), now),
            _ => return Err(Conflict),
        }
        Ok(())
    }

    /// Stores an object without conditions.
    pub fn put<K: Kind>(&mut self, mut object: K) {
        object.meta_mut().resource_version = self.stamp();
        let table = K::table(self, object.meta());
        match table.binary_search_by(|other| name(other.as_ref()).cmp(name(&object))) {
            Ok(index) => table[index] = Arc::new(object),
            Err(index) => table.insert(index, Arc::new(object)),
        }
    }

    pub fn edit<K: Kind>(&mut self, live: &K, edit: impl FnOnce(&mut K)) {
        let mut object = live.clone();
        edit(&mut object);
        let bump = i64::from(object.is_new_generation(live));
        object.meta_mut().generation = live.meta().generation.map(|generation| generation + bump);
        self.put(object);
    }

    pub fn delete<K: Kind>(&mut self, live: &K, now: i64) {
        if !K::LINGERS {
            self.remove(live);
        } else if !is_terminating(live.meta()) {
            self.edit(live, |object| object.meta_mut().deletion_timestamp = Some(Time(timestamp(now + 2))));
        }
    }

    pub fn remove<K: Kind>(&mut self, live: &K) {
        self.version += 1;
        K::table(self, live.meta()).retain(|object| name(object.as_ref()) != name(live));
    }

    /// The garbage collector deletes, or orphans, one dependent of an earlier cluster. Returns whether it did.
    pub fn collect(&mut self, now: i64, orphan: bool) -> bool {
        fn first<K: Kind>(store: &mut Store, table: fn(&Store) -> &[Arc<K>], now: i64, orphan: bool) -> bool {
            let is_garbage = |object: &&Arc<K>| {
                !is_terminating(object.meta())
                    && cluster_owner(object.meta()).is_some_and(|owner| owner.uid != uid(&*store.cluster))
            };
            let Some(object) = table(store).iter().find(is_garbage).cloned() else { return false };
            match orphan {
                true => store.edit(&*object, |object| object.meta_mut().owner_references = None),
                false => store.delete(&*object, now),
            }
            true
        }
        first(self, |store| &store.objects.members, now, orphan)
            || first(self, |store| &store.objects.pods, now, orphan)
            || first(self, |store| &store.objects.claims, now, orphan)
            || first(self, |store| &store.peer_services, now, orphan)
            || first(self, |store| &store.objects.services, now, orphan)
            || first(self, |store| &store.objects.budgets, now, orphan)
    }
}

/// A controller's watches. Each kind can stall by itself, and then skips to the present.
#[derive(Clone)]
pub struct Cache {
    pub store: Store,
    /// For the cluster, members, Pods, claims and the rest.
    pub stalled_until: [i64; 5],
    /// Counts changes of what it shows.
    pub changes: u64,
}

impl Cache {
    pub fn new(store: &Store) -> Self {
        Self { store: store.clone(), stalled_until: [0; 5], changes: 0 }
    }

    pub fn follow(&mut self, live: &Store, now: i64) {
        fn copy<K>(cached: &mut Vec<Arc<K>>, live: &Vec<Arc<K>>) -> bool {
            let differs = !cached.iter().map(Arc::as_ptr).eq(live.iter().map(Arc::as_ptr));
            if differs {
                cached.clone_from(live);
            }
            differs
        }
        if self.store.version == live.version {
            return;
        }
        let flows = self.stalled_until.map(|until| until <= now);
        let [cluster, members, pods, claims, rest] = flows;
        let Store { objects, peer_services, .. } = &mut self.store;
        let mut changed = (members && copy(&mut objects.members, &live.objects.members))
            | (pods && copy(&mut objects.pods, &live.objects.pods))
            | (claims && copy(&mut objects.claims, &live.objects.claims))
            | (rest && copy(&mut objects.services, &live.objects.services))
            | (rest && copy(&mut objects.budgets, &live.objects.budgets))
            | (rest && copy(peer_services, &live.peer_services));
        if cluster && !Arc::ptr_eq(&self.store.cluster, &live.cluster) {
            (self.store.cluster, changed) = (live.cluster.clone(), true);
        }
        self.changes += u64::from(changed);
        if flows == [true; 5] {
            self.store.version = live.version;
        }
    }
}
