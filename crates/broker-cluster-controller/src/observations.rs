//! Everything that the planner knows about one cluster.

use std::{collections::BTreeMap, fmt, sync::Arc};

use k8s_openapi::api::core::v1::{ConfigMap, PersistentVolumeClaim, Pod, Secret, Service};
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use k8s_openapi::jiff::Timestamp;
use quorate_core::broker::{Broker, names};
use quorate_core::metadata::{annotation, is_terminating};
use quorate_core::{Reason, broker_cluster::BrokerCluster};
pub use quorate_lifecycle::Freshness;
use quorate_redpanda::{self as redpanda, ConfigStatus, Error, Health, NodeId, Risks, SecretError, Settings};

pub struct Observations<'a> {
    pub cluster: &'a BrokerCluster,
    pub objects: &'a Objects,
    pub probes: &'a ProbeResults,
    /// The Kubernetes cluster's DNS domain.
    pub domain: &'a str,
    /// Brokers are reached through the API server and their kubelets.
    pub is_forwarded: bool,
    /// Why the last action failed.
    pub failure: Option<(Reason, &'a str)>,
    pub now: Timestamp,
    pub is_namespace_terminating: bool,
}

impl Observations<'_> {
    /// When a namespace is deleted, its Pods go before the cluster object does.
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
    pub secrets: Vec<Arc<Secret>>,
}

/// By the UID of the Pod that was probed.
pub type Answers = BTreeMap<String, Result<Answer, Error>>;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct ProbeResults {
    pub answers: Answers,
    /// The user in the Secret of `spec.auth`.
    pub superuser: Option<Superuser>,
    /// Why the Secrets cannot be used. If this is set, no broker was probed.
    pub secret_error: Option<SecretError>,
    pub secrets: NamedSecrets,
    pub freshness: Freshness,
}

/// The Secrets that the spec names, as they were last read. `None` is one that does not exist.
#[derive(Clone, Default, PartialEq)]
pub struct NamedSecrets(pub BTreeMap<String, Option<Arc<Secret>>>);

impl NamedSecrets {
    /// Changes with the Secret, and says nothing about its data.
    pub fn version(&self, name: &str) -> Option<String> {
        let meta = &self.0.get(name)?.as_ref()?.metadata;
        Some(format!("{}/{}", meta.uid.as_ref()?, meta.resource_version.as_ref()?))
    }
}

impl fmt::Debug for NamedSecrets {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.0.keys()).finish()
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Superuser {
    pub name: String,
    /// Redpanda splits the first user's credentials at colons.
    pub password_has_colon: bool,
}

/// One broker's answer to a probe. A field is `None` if its call failed.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Answer {
    pub is_ready: bool,
    pub node_id: Option<NodeId>,
    pub cluster_uuid: Option<String>,
    pub leader: Option<NodeId>,
    pub members: Option<Vec<redpanda::Broker>>,
    pub health: Option<Health>,
    pub config: Option<Vec<ConfigStatus>>,
    /// Read after `config`, so it is at least as new as this broker's config version there.
    pub settings: Option<Settings>,
    /// Requested in a fresh probe, and in every probe while a step is under way.
    pub restart: Option<RestartProbes>,
}

/// Each is `None` on a Redpanda release that does not have the call.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct RestartProbes {
    pub risks: Option<Risks>,
    pub percent_in_sync: Option<u8>,
}

/// Whether a broker has joined the cluster on this claim.
pub fn has_data(claim: &PersistentVolumeClaim) -> bool {
    annotation(&claim.metadata, names::NODE_ID).is_some() && !is_terminating(&claim.metadata)
}
