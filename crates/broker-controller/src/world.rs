//! Everything that the planner knows.

use std::{sync::Arc, time::Duration};

use k8s_openapi::{
    api::core::v1::{PersistentVolume, PersistentVolumeClaim, Pod},
    apimachinery::pkg::apis::meta::v1::ObjectMeta,
    jiff::Timestamp,
};
use quorate_core::{
    Reason,
    broker::{Broker, NodeId, names},
    metadata::annotation,
};
use quorate_redpanda::{self as redpanda, Decommission, Health};

#[derive(Clone, Copy)]
pub struct World<'a> {
    pub broker: &'a Broker,
    pub objects: &'a Objects,
    pub view: &'a View,
    /// Why the last attempt to act failed, if it did.
    pub failure: Option<(Reason, &'a str)>,
    pub unbind_after: Duration,
    pub now: Timestamp,
}

/// What Kubernetes says.
#[derive(Clone, Debug, Default)]
pub struct Objects {
    /// The `BrokerCluster` that `clusterRef` names, if there is one.
    pub cluster: Option<ObjectMeta>,
    pub namespace_is_terminating: bool,
    /// The Brokers that are labelled with the same Pod name. This one may be among them.
    pub rivals: Vec<Broker>,
    /// The cluster's Brokers with `decommissionStarted`, read only for one that is to leave. It may be among them.
    pub leavers: Vec<Broker>,
    /// The Pod and the claims that have the Broker's names, whoever's they are.
    pub pod: Option<Arc<Pod>>,
    pub claims: Vec<Arc<PersistentVolumeClaim>>,
    /// The cluster's other Pods.
    pub peers: Vec<Arc<Pod>>,
    /// The claims' volumes that are pinned to a node that does not exist.
    pub stranded: Vec<PersistentVolume>,
}

/// What Redpanda says. An answer counts only if it came from a broker that advertises the Pod's address.
#[derive(Clone, Debug)]
pub struct View {
    /// The Pod that `own` is about.
    pub pod_uid: Option<String>,
    pub own: Result<Own, Silence>,
    pub cluster: Result<Cluster, Silence>,
}

impl Default for View {
    fn default() -> Self {
        let silence = Silence::unreachable("Redpanda has not been asked lately");
        Self { pod_uid: None, own: Err(silence.clone()), cluster: Err(silence) }
    }
}

impl View {
    /// Takes note that a node has just left maintenance mode, which would otherwise read as a person's.
    pub fn end_maintenance(&mut self, node: NodeId) {
        let members = self.cluster.iter_mut().flat_map(|cluster| &mut cluster.members);
        members
            .filter(|member| member.node_id.0 == node.0)
            .for_each(|member| member.maintenance_status.draining = false);
    }
}

/// The broker in the Broker's own Pod, about itself.
#[derive(Clone, Debug)]
pub struct Own {
    pub id: NodeId,
    pub cluster_uuid: Option<String>,
    pub is_ready: bool,
    pub knows_leader: bool,
    /// It has handed over its leaderships. Asked here, because the others learn of it late.
    pub is_drained: bool,
}

/// The cluster, as another of its brokers sees it, or else as the Broker's own does.
#[derive(Clone, Debug, Default)]
pub struct Cluster {
    pub uuid: Option<String>,
    pub members: Vec<redpanda::Broker>,
    pub health: Option<Health>,
    pub decommission: Option<(NodeId, Decommission)>,
}

/// The cluster that the Broker's data is recorded to belong to.
pub fn recorded_uuid<'a>(broker: &'a Broker, objects: &'a Objects) -> Option<&'a str> {
    let on_a_claim =
        || objects.claims.iter().find_map(|claim| annotation(&claim.metadata, names::CLUSTER_UUID));
    broker.status.as_ref().and_then(|status| status.cluster_uuid.as_deref()).or_else(on_a_claim)
}

impl Cluster {
    /// Node IDs mean nothing across clusters, and two can share a name and its labels.
    pub fn check_uuid(&self, expected: Option<&str>) -> Result<(), Silence> {
        let Some(expected) = expected else { return Ok(()) };
        match self.uuid.as_deref() {
            Some(uuid) if uuid == expected => Ok(()),
            Some(uuid) => Err(Silence {
                reason: Reason::ClusterUUIDChanged,
                message: format!(
                    "the broker that answered is of the cluster {uuid}, and this one's data of {expected}"
                ),
            }),
            None => Err(Silence::unreachable("the broker that answered gave no cluster UUID")),
        }
    }
}

/// Why there is no answer.
#[derive(Clone, Debug, PartialEq)]
pub struct Silence {
    /// `Unreachable`, unless a Secret is at fault or the answer was another cluster's.
    pub reason: Reason,
    pub message: String,
}

impl Silence {
    pub fn unreachable(message: impl Into<String>) -> Self {
        Self { reason: Reason::Unreachable, message: message.into() }
    }
}

impl From<redpanda::Error> for Silence {
    fn from(error: redpanda::Error) -> Self {
        let reason = match error {
            redpanda::Error::Tls(_) => Reason::CertificateInvalid,
            redpanda::Error::Unauthorized | redpanda::Error::Forbidden => Reason::CredentialsRejected,
            _ => Reason::Unreachable,
        };
        Self { reason, message: error.to_string() }
    }
}

/// What to ask Redpanda for beyond the usual, which is every field that is not named here.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Questions {
    pub is_drained: bool,
    pub health: bool,
    pub decommission: Option<NodeId>,
}

impl Questions {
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
