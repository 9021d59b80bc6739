//! The API server, for one cluster's objects, and watches of it.

use std::sync::Arc;

use k8s_openapi::{
    api::{
        core::v1::{ConfigMap, PersistentVolumeClaim, Pod, Service},
        policy::v1::PodDisruptionBudget,
    },
    apimachinery::pkg::apis::meta::v1::{OwnerReference, Time},
};
use kube::{Resource, ResourceExt};
use quorate_core::{
    ConditionType, Write, broker::Broker, broker_cluster::BrokerCluster, find_condition,
    metadata::is_terminating,
};

use super::timestamp;

pub type Table<K> = Vec<Arc<K>>;

#[derive(Clone, Default)]
pub struct Store {
    /// At most one.
    pub clusters: Table<BrokerCluster>,
    pub brokers: Table<Broker>,
    pub pods: Table<Pod>,
    pub claims: Table<PersistentVolumeClaim>,
    pub services: Table<Service>,
    pub budgets: Table<PodDisruptionBudget>,
    pub config_maps: Table<ConfigMap>,
    /// Counts writes, and gives out resourceVersions and UIDs.
    pub version: u64,
    pub now: i64,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Failure {
    /// The object has changed, gone or appeared since it was read.
    Outdated,
    Reported(String),
}

pub trait Kind: Resource<DynamicType = ()> + Clone {
    /// Deletion only marks it, and the kubelet lets it go.
    const LINGERS: bool;

    fn table(store: &mut Store) -> &mut Table<Self>;

    fn is_new_generation(&self, old: &Self) -> bool;
}

macro_rules! kinds {
    ($($kind:ty: $table:ident, lingers $lingers:literal $(, $spec:ident)?;)*) => {$(
        impl Kind for $kind {
            const LINGERS: bool = $lingers;

            fn table(store: &mut Store) -> &mut Table<Self> {
                &mut store.$table
            }

            fn is_new_generation(&self, _old: &Self) -> bool {
                false $(|| self.$spec != _old.$spec)?
            }
        }
    )*};
}

kinds! {
    BrokerCluster: clusters, lingers false, spec;
    Broker: brokers, lingers false, spec;
    Pod: pods, lingers true;
    PersistentVolumeClaim: claims, lingers true;
    Service: services, lingers false;
    PodDisruptionBudget: budgets, lingers false;
    ConfigMap: config_maps, lingers false;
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
    pub fn cluster(&self) -> Option<&Arc<BrokerCluster>> {
        self.clusters.first()
    }

    /// The status, reason and message of one of the cluster's conditions, if it is of the current spec.
    pub fn condition(&self, type_: ConditionType) -> (&str, &str, &str) {
        let found = self.cluster().and_then(|cluster| {
            let found = find_condition(&cluster.status.as_ref()?.conditions, type_)?;
            (found.observed_generation == cluster.metadata.generation).then_some(found)
        });
        found.map_or(("", "", ""), |c| (&c.status, &c.reason, &c.message))
    }

    pub fn write<K: Kind>(&mut self, write: &Write<K>) -> Result<(), Failure> {
        match write {
            Write::Create(object) if named(K::table(self), name(&**object)).is_some() => {
                Err(Failure::Outdated)
            }
            Write::Create(object) => {
                let mut object = K::clone(object);
                let meta = object.meta_mut();
                (meta.uid, meta.generation) = (Some(format!("u{}", self.version)), Some(1));
                meta.creation_timestamp = Some(Time(timestamp(self.now)));
                self.put(object);
                Ok(())
            }
            Write::Update { before, after } => self.edit_if_current(&**before, |live| live.clone_from(after)),
            Write::Delete(seen) => self.check(&**seen).map(|()| self.delete(&**seen)),
        }
    }

    fn check<K: Kind>(&mut self, seen: &K) -> Result<(), Failure> {
        let live = named(K::table(self), name(seen));
        let is_current =
            live.is_some_and(|live| live.meta().resource_version == seen.meta().resource_version);
        is_current.then_some(()).ok_or(Failure::Outdated)
    }

    pub fn edit_if_current<K: Kind>(&mut self, seen: &K, edit: impl FnOnce(&mut K)) -> Result<(), Failure> {
        self.check(seen).map(|()| self.edit(name(seen), edit))
    }

    pub fn edit<K: Kind>(&mut self, name: &str, edit: impl FnOnce(&mut K)) {
        let Some(live) = named(K::table(self), name).cloned() else { return };
        let mut object = K::clone(&live);
        edit(&mut object);
        let bump = i64::from(object.is_new_generation(&live));
        object.meta_mut().generation = live.meta().generation.map(|generation| generation + bump);
        match is_terminating(object.meta()) && object.finalizers().is_empty() && !K::LINGERS {
            true => self.remove(&object),
            false => self.put(object),
        }
    }

    fn put<K: Kind>(&mut self, mut object: K) {
        self.version += 1;
        object.meta_mut().resource_version = Some(self.version.to_string());
        let table = K::table(self);
        match table.binary_search_by(|other| name(other.as_ref()).cmp(name(&object))) {
            Ok(index) => table[index] = Arc::new(object),
            Err(index) => table.insert(index, Arc::new(object)),
        }
    }

    pub fn delete<K: Kind>(&mut self, live: &K) {
        if !is_terminating(live.meta()) {
            let now = Some(Time(timestamp(self.now)));
            self.edit(name(live), |object: &mut K| object.meta_mut().deletion_timestamp = now);
        }
    }

    pub fn remove<K: Kind>(&mut self, live: &K) {
        self.version += 1;
        K::table(self).retain(|object| name(object.as_ref()) != name(live));
    }

    /// The garbage collector deletes what has no owner left.
    pub fn collect(&mut self) {
        fn sweep<K: Kind>(store: &mut Store) {
            for object in K::table(store).clone() {
                let owners = object.owner_references();
                if !owners.is_empty() && !owners.iter().any(|owner| store.has(owner)) {
                    store.delete(&*object);
                }
            }
        }
        sweep::<Broker>(self);
        sweep::<Pod>(self);
        sweep::<PersistentVolumeClaim>(self);
        sweep::<Service>(self);
        sweep::<PodDisruptionBudget>(self);
        sweep::<ConfigMap>(self);
    }

    fn has(&self, owner: &OwnerReference) -> bool {
        fn holds<K: Resource>(table: &Table<K>, wanted: &str) -> bool {
            table.iter().any(|object| uid(&**object) == wanted)
        }
        holds(&self.clusters, &owner.uid)
            || holds(&self.brokers, &owner.uid)
            || holds(&self.claims, &owner.uid)
    }
}

/// A controller's watches. Some kinds can stall, and later skip to the present.
#[derive(Clone, Default)]
pub struct Watches {
    pub stall: Option<Stall>,
}

#[derive(Clone)]
pub struct Stall {
    pub at: Store,
    pub until: i64,
    /// For the cluster, Brokers, Pods and claims.
    pub kinds: [bool; 4],
}

impl Watches {
    pub fn is_stalled(&self, now: i64) -> bool {
        self.stall.as_ref().is_some_and(|stall| now < stall.until)
    }

    pub fn read(&self, live: &Store) -> Store {
        let Some(Stall { at, kinds, .. }) = self.stall.as_ref().filter(|_| self.is_stalled(live.now)) else {
            return live.clone();
        };
        let [clusters, brokers, pods, claims] = kinds.map(|is_stalled| if is_stalled { at } else { live });
        Store {
            clusters: clusters.clusters.clone(),
            brokers: brokers.brokers.clone(),
            pods: pods.pods.clone(),
            claims: claims.claims.clone(),
            version: 0,
            ..live.clone()
        }
    }
}
