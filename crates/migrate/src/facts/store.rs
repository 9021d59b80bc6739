//! Which data store a StatefulSet runs.

use k8s_openapi::api::apps::v1::StatefulSet;
use quorate_core::{EtcdCluster, broker_cluster::BrokerCluster};

use super::{etcd, redpanda};
use crate::model::{Ref, Store};

pub fn store_of(set: &StatefulSet) -> Option<Store> {
    let pod = set.spec.as_ref()?.template.spec.as_ref()?;
    let redpanda = redpanda::redpanda_container(set).map(|_| Store::Redpanda);
    redpanda.or_else(|| etcd::find_etcd(&pod.containers).map(|_| Store::Etcd))
}

/// A reference to the cluster that a migration creates.
pub fn migrated_cluster(store: Store, name: &str) -> Ref {
    match store {
        Store::Etcd => Ref::named::<EtcdCluster>(name),
        Store::Redpanda => Ref::named::<BrokerCluster>(name),
    }
}
