//! What the driver can be told to do.

use std::fmt;

use k8s_openapi::api::core::v1::{ConfigMap, Secret, Service};
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use quorate_core::broker_cluster::{AppliedConfig, BrokerCluster, BrokerClusterStatus};
use quorate_core::{Write, broker::Broker};
use quorate_pki::Generate;
use quorate_redpanda::ConfigPatch;

pub type Activity = quorate_lifecycle::Activity<Step>;
pub type Plan = quorate_lifecycle::Plan<Step, BrokerClusterStatus>;

#[derive(Clone, Debug, PartialEq)]
pub enum Step {
    /// Probe every broker, and plan again.
    ProbeAgain,
    /// Store a decision in status, if the cluster object has not changed.
    SaveStatus(Box<BrokerClusterStatus>),
    /// Add or remove the cluster's finalizer.
    Cluster(Write<BrokerCluster>),
    Broker(Write<Broker>),
    Service(Write<Service>),
    Budget(Write<PodDisruptionBudget>),
    ConfigMap(Write<ConfigMap>),
    Secret(Write<Secret>),
    Generate(Box<Generate>),
    /// Set cluster properties through the Pod with the UID `via`. Then store `applied` in status, with the
    /// version that Redpanda returned.
    Configure {
        via: String,
        patch: ConfigPatch,
        applied: AppliedConfig,
    },
    /// Load the licence through the Pod with the UID `via`. Then store `version` in status.
    LoadLicense {
        via: String,
        license: License,
        version: String,
    },
}

#[derive(Clone, PartialEq)]
pub struct License(pub String);

impl fmt::Debug for License {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("License")
    }
}

impl quorate_lifecycle::Step for Step {
    const PROBE_AGAIN: Self = Self::ProbeAgain;
}
