//! Everything that a decision about one cluster may rest on.

use std::{collections::BTreeMap, sync::Arc};

use k8s_openapi::{
    api::{
        core::v1::{ConfigMap, PersistentVolumeClaim, Pod, Service},
        policy::v1::PodDisruptionBudget,
    },
    jiff::Timestamp,
};
use quorate_core::{Reason, broker::Broker, broker_cluster::BrokerCluster};
use quorate_redpanda::{Broker as Member, ConfigStatus, Error, Health, NodeId, Risks};

pub struct World<'a> {
    pub cluster: &'a BrokerCluster,
    pub objects: &'a Objects,
    pub survey: &'a Survey,
    /// The DNS domain of the controller's own Pod.
    pub domain: &'a str,
    /// Why the last attempt to act failed.
    pub failure: Option<(Reason, &'a str)>,
    pub now: Timestamp,
    pub is_namespace_terminating: bool,
}

impl World<'_> {
    /// A namespace loses its Pods before the cluster itself is deleted.
    pub fn is_being_deleted(&self) -> bool {
        self.is_namespace_terminating || self.cluster.metadata.deletion_timestamp.is_some()
    }
}

/// The objects that carry the cluster's labels.
#[derive(Clone, Debug, Default)]
pub struct Objects {
    pub brokers: Vec<Arc<Broker>>,
    /// The names of Brokers that exist but cannot be decoded.
    pub unreadable: Vec<String>,
    pub pods: Vec<Arc<Pod>>,
    pub claims: Vec<Arc<PersistentVolumeClaim>>,
    pub services: Vec<Arc<Service>>,
    pub budgets: Vec<Arc<PodDisruptionBudget>>,
    pub config_maps: Vec<Arc<ConfigMap>>,
}

/// What Redpanda said.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Survey {
    /// By the UID of the Pod that was asked.
    pub answers: BTreeMap<String, Result<Answer, Error>>,
    /// The user in the Secret of `spec.auth`.
    pub superuser: Option<Superuser>,
    /// Why the Secrets cannot be used. Nobody was asked.
    pub fault: Option<(Reason, String)>,
    pub freshness: Freshness,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Freshness {
    /// Nobody has been asked yet with the spec's certificates and credentials.
    Warming,
    /// From the last few seconds: enough to report on.
    #[default]
    Recent,
    /// Asked after the objects were read: enough to disrupt a broker on.
    Fresh,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Superuser {
    pub name: String,
    /// Redpanda splits the first user's credentials at colons.
    pub password_has_colon: bool,
}

/// One broker's view. A part is `None` if the broker could not give it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Answer {
    pub is_ready: bool,
    pub node_id: Option<NodeId>,
    pub cluster_uuid: Option<String>,
    pub leader: Option<NodeId>,
    pub members: Option<Vec<Member>>,
    pub health: Option<Health>,
    pub config: Option<Vec<ConfigStatus>>,
    /// Asked in a fresh survey, and in the others while status shows a step under way.
    pub restart: Option<RestartProbes>,
}

/// Each is `None` on a release that does not have it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct RestartProbes {
    pub risks: Option<Risks>,
    pub percent_in_sync: Option<u8>,
}
