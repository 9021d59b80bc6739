//! Everything that is observed about a Redpanda cluster, before a migration and before a rollback.

use std::collections::BTreeMap;

use k8s_openapi::api::{
    core::v1::{ConfigMap, Pod, Secret, Service, ServiceAccount},
    policy::v1::PodDisruptionBudget,
};
use quorate_core::{broker::Broker, broker_cluster::BrokerCluster, names::client_service};
use quorate_redpanda::{ConfigStatus, Health, NodeId, Properties};
use serde::Deserialize;

use super::login::Secrets;
use crate::{facts::workload::Workload, model::Ref};

#[derive(Clone, Debug, Default)]
pub struct Observed {
    pub workload: Workload,
    /// Whether the API server knows `BrokerCluster` and `Broker`.
    pub has_definitions: bool,
    /// The Secrets that the Pod template or the options name.
    pub secrets: Secrets,
    pub config_maps: BTreeMap<String, ConfigMap>,
    pub account: Option<ServiceAccount>,
    /// Existing objects with names that the new cluster would use.
    pub existing: Vec<Ref>,
    /// By the Pod's name.
    pub probes: BTreeMap<String, Result<Probe, String>>,
}

/// What one broker reported.
#[derive(Clone, Debug, Default)]
pub struct Probe {
    /// Its broker properties.
    pub node: Properties,
    pub cluster_uuid: String,
    pub members: Vec<quorate_redpanda::Broker>,
    pub health: Health,
    /// The cluster properties.
    pub properties: Properties,
    pub config: Vec<ConfigStatus>,
}

impl Probe {
    pub fn id(&self) -> Option<NodeId> {
        NodeId::deserialize(self.node.get("node_id")?).ok()
    }

    /// Its own entry among the members.
    pub fn member(&self) -> Option<&quorate_redpanda::Broker> {
        self.members.iter().find(|member| Some(member.node_id) == self.id())
    }
}

/// The current state of a migrated cluster, which a rollback is planned from.
#[derive(Clone, Debug)]
pub struct Current {
    pub has_statefulset: bool,
    pub cluster: Option<BrokerCluster>,
    pub brokers: Vec<Broker>,
    /// The live Pods with the names of the original Pods.
    pub pods: Vec<Pod>,
    /// The members that Redpanda lists, or why it could not be reached.
    pub members: Result<Vec<NodeId>, String>,
    /// Deleted objects that the StatefulSet needs, including its owner.
    pub missing: Vec<Ref>,
}

/// The objects that the controller creates for every cluster, other than the headless Service.
pub fn shared_objects(name: &str) -> [Ref; 3] {
    [
        Ref::named::<Service>(&client_service(name)),
        Ref::named::<PodDisruptionBudget>(name),
        Ref::named::<ConfigMap>(&format!("{name}-bootstrap")),
    ]
}

/// Whether Pods of the StatefulSet need this kind of object in order to start.
pub fn is_input(object: &Ref) -> bool {
    use k8s_openapi::Resource;
    [Secret::KIND, ConfigMap::KIND, ServiceAccount::KIND].contains(&object.kind.as_str())
}
