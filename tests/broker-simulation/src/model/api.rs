//! The API server, with one `BrokerCluster` at most, and the garbage collector.

use std::sync::Arc;

use k8s_openapi::{
    api::{
        core::v1::{ConfigMap, PersistentVolumeClaim, Pod, Service},
        policy::v1::PodDisruptionBudget,
    },
    apimachinery::pkg::apis::meta::v1::Condition,
};
use quorate_core::{ConditionType, broker::Broker, broker_cluster::BrokerCluster, find_condition};
use quorate_runtime::Kind;
use quorate_simulation_kit::{Rules, Server, uid};

pub const GRACE_SECONDS: i64 = 90;

pub fn new() -> Server {
    let mut api = Server::default();
    api.register::<BrokerCluster>(Rules { has_same_spec: |a, b| a.spec == b.spec, ..Rules::default() });
    api.register::<Broker>(Rules { has_same_spec: |a, b| a.spec == b.spec, ..Rules::default() });
    // The kubelet model removes these.
    api.register::<Pod>(Rules { grace_seconds: Some(GRACE_SECONDS), ..Rules::default() });
    api.register::<PersistentVolumeClaim>(Rules { grace_seconds: Some(0), ..Rules::default() });
    api
}

pub fn cluster(api: &Server) -> Option<&Arc<BrokerCluster>> {
    api.all().first()
}

/// One of the cluster's conditions, if it is for the current spec.
pub fn condition(api: &Server, type_: ConditionType) -> Option<&Condition> {
    let cluster = cluster(api)?;
    let found = find_condition(&cluster.status.as_ref()?.conditions, type_);
    found.filter(|found| found.observed_generation == cluster.metadata.generation)
}

/// Deletes the objects that have no owner left.
pub fn collect_garbage(api: &mut Server, now: i64) {
    sweep::<Broker>(api, now);
    sweep::<Pod>(api, now);
    sweep::<PersistentVolumeClaim>(api, now);
    sweep::<Service>(api, now);
    sweep::<PodDisruptionBudget>(api, now);
    sweep::<ConfigMap>(api, now);
}

fn sweep<K: Kind>(api: &mut Server, now: i64) {
    fn has<K: Kind>(api: &Server, wanted: &str) -> bool {
        api.all::<K>().iter().any(|object| uid(&**object) == wanted)
    }
    for object in api.all::<K>().to_vec() {
        let owners = object.meta().owner_references.as_deref().unwrap_or_default();
        let exists = |uid| {
            has::<BrokerCluster>(api, uid)
                || has::<Broker>(api, uid)
                || has::<PersistentVolumeClaim>(api, uid)
        };
        if !owners.is_empty() && !owners.iter().any(|owner| exists(&owner.uid)) {
            api.delete(&*object, now);
        }
    }
}
