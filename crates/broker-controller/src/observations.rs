//! Everything that the planner knows.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use k8s_openapi::api::core::v1::{PersistentVolume, PersistentVolumeClaim, Pod};
use k8s_openapi::{apimachinery::pkg::apis::meta::v1::ObjectMeta, jiff::Timestamp};
use quorate_core::broker::{Broker, NodeId, names};
use quorate_core::{Reason, metadata::annotation};
use quorate_redpanda::{self as redpanda, Decommission, Health, Partition};

#[derive(Clone, Copy)]
pub struct Observations<'a> {
    pub broker: &'a Broker,
    pub objects: &'a Objects,
    pub probes: &'a ProbeResults,
    /// Why the last attempt to act failed, if it did.
    pub failure: Option<(Reason, &'a str)>,
    pub unbind_after: Duration,
    /// Brokers are reached through the API server and their kubelets.
    pub is_forwarded: bool,
    pub now: Timestamp,
}

/// The Kubernetes objects that concern one Broker.
#[derive(Clone, Debug, Default)]
pub struct Objects {
    /// The `BrokerCluster` that `clusterRef` names, if there is one.
    pub cluster: Option<ObjectMeta>,
    pub namespace_is_terminating: bool,
    /// The Brokers that are labelled with the same Pod name. This one may be among them.
    pub same_pod_name: Vec<Arc<Broker>>,
    /// The cluster's Brokers with `decommissionStarted`, which may include this one. Read only
    /// when this one is to be decommissioned.
    pub decommissioning: Vec<Arc<Broker>>,
    /// The Pod and the claims that have the Broker's names, whoever owns them.
    pub pod: Option<Arc<Pod>>,
    pub claims: Vec<Arc<PersistentVolumeClaim>>,
    /// The cluster's other Pods.
    pub peers: Vec<Arc<Pod>>,
    /// The claims' volumes that are pinned to a node that does not exist.
    pub stranded: Vec<PersistentVolume>,
    /// The labels of the Pod's node. Read only while the Pod waits for its rack.
    pub node_labels: Option<BTreeMap<String, String>>,
}

/// Redpanda's answers. One counts only if it came from a broker that advertises the Pod's address.
#[derive(Clone, Debug)]
pub struct ProbeResults {
    /// The Pod that `own` is about.
    pub pod_uid: Option<String>,
    pub own: Result<OwnAnswer, ProbeError>,
    pub cluster: Result<ClusterAnswer, ProbeError>,
}

impl Default for ProbeResults {
    fn default() -> Self {
        let error = ProbeError::unreachable("Redpanda has not been probed recently");
        Self { pod_uid: None, own: Err(error.clone()), cluster: Err(error) }
    }
}

impl ProbeResults {
    /// Records that a node has just left maintenance mode. Otherwise it would look as if a person had turned
    /// it on.
    pub fn end_maintenance(&mut self, node: NodeId) {
        let members = self.cluster.iter_mut().flat_map(|cluster| &mut cluster.members);
        members.filter(|it| it.node_id == node).for_each(|it| it.maintenance_status.draining = false);
    }
}

/// What the broker in this Broker's Pod says about itself.
#[derive(Clone, Debug)]
pub struct OwnAnswer {
    pub id: NodeId,
    pub cluster_uuid: Option<String>,
    pub is_ready: bool,
    pub knows_leader: bool,
    /// It has handed over its leaderships. The other brokers report this with a delay.
    pub is_drained: bool,
}

/// The cluster, as another of its brokers sees it, or else as the Broker's own does.
#[derive(Clone, Debug, Default)]
pub struct ClusterAnswer {
    pub uuid: Option<String>,
    pub members: Vec<redpanda::Broker>,
    pub health: Option<Health>,
    pub decommission: Option<(NodeId, Decommission)>,
    /// The partitions on a node that is to be decommissioned. Empty if Redpanda cannot list them.
    pub partitions: Option<Vec<Partition>>,
}

/// A Pod's node, and the label there that names its rack, unless the Pod has its rack already.
pub fn awaited_rack(pod: &Pod) -> Option<(&str, &str)> {
    let label = annotation(&pod.metadata, names::RACK_LABEL)?;
    let node = pod.spec.as_ref()?.node_name.as_deref()?;
    annotation(&pod.metadata, names::RACK_SETTING).is_none().then_some((node, label))
}

/// The cluster that the Broker's data is recorded to belong to.
pub fn recorded_uuid<'a>(broker: &'a Broker, objects: &'a Objects) -> Option<&'a str> {
    let on_a_claim =
        || objects.claims.iter().find_map(|claim| annotation(&claim.metadata, names::CLUSTER_UUID));
    broker.status.as_ref().and_then(|status| status.cluster_uuid.as_deref()).or_else(on_a_claim)
}

impl ClusterAnswer {
    /// Two clusters can have the same name, labels and node IDs. Only the UUID tells them apart.
    pub fn check_uuid(&self, expected: Option<&str>) -> Result<(), ProbeError> {
        let Some(expected) = expected else { return Ok(()) };
        match self.uuid.as_deref() {
            Some(uuid) if uuid == expected => Ok(()),
            Some(uuid) => Err(ProbeError {
                reason: Reason::ClusterUUIDChanged,
                message: format!(
                    "the broker that answered is in the cluster {uuid}, but this broker's data belongs to {expected}"
                ),
            }),
            None => Err(ProbeError::unreachable("the broker that answered gave no cluster UUID")),
        }
    }
}

/// Why a probe has no usable answer.
#[derive(Clone, Debug, PartialEq)]
pub struct ProbeError {
    /// `Unreachable`, unless a Secret is at fault or the answer was another cluster's.
    pub reason: Reason,
    pub message: String,
}

impl ProbeError {
    pub fn unreachable(message: impl Into<String>) -> Self {
        Self { reason: Reason::Unreachable, message: message.into() }
    }
}

impl From<redpanda::Error> for ProbeError {
    fn from(error: redpanda::Error) -> Self {
        let reason = if matches!(error, redpanda::Error::Tls(_)) {
            Reason::CertificateInvalid
        } else if error.is_about_access() {
            Reason::CredentialsRejected
        } else {
            Reason::Unreachable
        };
        Self { reason, message: error.to_string() }
    }
}

/// The optional parts of a probe.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ProbeRequest {
    pub is_drained: bool,
    pub health: bool,
    pub decommission: Option<NodeId>,
}

impl ProbeRequest {
    pub fn about(broker: &Broker, objects: &Objects) -> Self {
        let status = broker.status.as_ref();
        let is_leaving = broker.spec.decommission || status.is_some_and(|status| status.decommission_started);
        Self {
            is_drained: status.is_some_and(|status| status.needs_grant.is_some()),
            health: !objects.stranded.is_empty()
                || objects.claims.len() < broker.spec.claim_names().len()
                || status.is_some_and(|s| !s.replaced_node_ids.is_empty()),
            decommission: status.and_then(|status| status.node_id).filter(|_| is_leaving),
        }
    }
}
