//! Everything that is known about one Broker.

use std::time::Duration;

use k8s_openapi::api::core::v1::{PersistentVolume, PersistentVolumeClaim, Pod};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, OwnerReference, Time};
use kube::{Resource, ResourceExt};
use quorate_core::broker::{Broker, BrokerStatus, NodeId, names};
use quorate_core::metadata::{annotation, is_terminating};
use quorate_redpanda::Broker as Member;

use super::ownership::{Obstacle, holder};
use crate::observations::{ClusterAnswer, Objects, Observations, OwnAnswer, ProbeError, recorded_uuid};
use crate::{address::Address, plan::step::Step, render::Desired};

pub struct Facts<'a> {
    pub observed: &'a Observations<'a>,
    pub objects: &'a Objects,
    pub broker: &'a Broker,
    /// The status that is stored, with the node ID that has just been found.
    pub stored: BrokerStatus,
    pub name: String,
    pub pod_name: String,
    pub checksum: String,
    pub desired: Result<Desired, String>,
    pub obstacle: Option<Obstacle>,
    /// Also `None` if the Pod with this name belongs to somebody else.
    pub pod: Option<&'a Pod>,
    pub address: Address,
    pub identity: Identity,
}

/// Which Redpanda node the Pod runs.
pub enum Identity {
    Member(NodeId),
    Changed {
        old: NodeId,
        new: NodeId,
    },
    /// The recorded node is not in the cluster.
    Removed(NodeId),
    Ambiguous(Vec<NodeId>),
    /// It has not registered. The text says why.
    Absent(String),
    Unknown(ProbeError),
}

impl<'a> Facts<'a> {
    pub fn has_finalizer(&self) -> bool {
        self.broker.finalizers().iter().any(|finalizer| finalizer == names::FINALIZER)
    }

    pub fn is_leaving(&self) -> bool {
        self.broker.spec.decommission || self.stored.decommission_started
    }

    pub fn save_status(&self, edit: impl FnOnce(&mut BrokerStatus)) -> Step {
        let mut status = Box::new(self.stored.clone());
        edit(&mut status);
        Step::SaveStatus(status)
    }

    pub fn claim(&self, name: &str) -> Option<&'a PersistentVolumeClaim> {
        self.claims().find(|claim| claim.metadata.name.as_deref() == Some(name))
    }

    pub fn claims(&self) -> impl Iterator<Item = &'a PersistentVolumeClaim> + use<'a> {
        self.objects.claims.iter().map(AsRef::as_ref)
    }

    /// The claims that are not terminating.
    pub fn live_claims(&self) -> impl Iterator<Item = &'a PersistentVolumeClaim> + use<'a> {
        self.claims().filter(|claim| !is_terminating(claim.meta()))
    }

    /// The Pod, unless it is terminating.
    pub fn live_pod(&self) -> Option<&'a Pod> {
        self.pod.filter(|pod| !is_terminating(pod.meta()))
    }

    pub fn held_pod(&self) -> Option<&'a Pod> {
        self.pod.filter(|pod| self.holds(pod.meta()))
    }

    pub fn has_passed(&self, since: &Time, wait: Duration) -> bool {
        since.0.checked_add(wait).is_ok_and(|end| end <= self.observed.now)
    }

    /// The start of a command about this Broker.
    pub fn kubectl(&self, verb: &str) -> String {
        format!("kubectl -n {} {verb} broker {}", self.broker.namespace().unwrap_or_default(), self.name)
    }

    pub fn holds(&self, meta: &ObjectMeta) -> bool {
        holder(meta) == Some(&self.name)
    }

    /// The node ID that an earlier Broker left behind, while status has none.
    pub fn inherited_id(&self) -> Option<NodeId> {
        let mut metas = self.live_claims().map(Resource::meta).chain([&self.broker.metadata]);
        let id = metas.find_map(|meta| annotation(meta, names::NODE_ID)?.parse().ok());
        id.filter(|_| self.stored.node_id.is_none())
    }

    /// The claim's volume, if it is pinned to a node that does not exist.
    pub fn stranded(&self, claim: &PersistentVolumeClaim) -> Option<&'a PersistentVolume> {
        let name = claim.spec.as_ref()?.volume_name.as_ref()?;
        self.objects.stranded.iter().find(|volume| volume.metadata.name.as_ref() == Some(name))
    }

    /// Whether a claim is missing or terminating, and cannot be replaced by an empty one.
    pub fn has_lost_a_claim(&self) -> bool {
        let templated = self.broker.spec.storage.volume_claim_templates.len();
        self.broker.spec.claim_names().iter().enumerate().any(|(index, name)| {
            self.claim(name).is_none_or(|claim| is_terminating(claim.meta()))
                && (index >= templated || self.expected_id().is_some())
        })
    }

    pub fn owning_cluster(&self) -> Option<&OwnerReference> {
        let mut owners = self.broker.owner_references().iter();
        owners.find(|owner| names::is_cluster(owner) && owner.name == self.broker.spec.cluster_ref.name)
    }

    /// Whether the `BrokerCluster` that owns this Broker is gone or terminating.
    pub fn is_cluster_deleted(&self) -> bool {
        let cluster = self.objects.cluster.as_ref();
        self.owning_cluster().is_some_and(|owner| {
            cluster.is_none_or(|cluster| is_terminating(cluster) || cluster.uid.as_ref() != Some(&owner.uid))
        })
    }

    /// The current Pod's answer.
    pub fn own(&self) -> Result<&'a OwnAnswer, ProbeError> {
        let probes = self.observed.probes;
        match self.pod {
            Some(pod) if pod.uid() == probes.pod_uid => probes.own.as_ref().map_err(Clone::clone),
            _ => Err(ProbeError::unreachable("the Pod has not answered yet")),
        }
    }

    /// The answer about the cluster, if its UUID is the one that the Broker's data belongs to.
    pub fn checked_cluster(&self) -> Result<&'a ClusterAnswer, ProbeError> {
        let cluster = self.observed.probes.cluster.as_ref().map_err(Clone::clone)?;
        let recorded = self.stored.cluster_uuid.as_deref().or(recorded_uuid(self.broker, self.objects));
        cluster.check_uuid(recorded).map(|()| cluster)
    }

    pub fn cluster(&self) -> Option<&'a ClusterAnswer> {
        self.checked_cluster().ok()
    }

    pub fn has_leader(&self) -> bool {
        self.cluster().and_then(|cluster| cluster.health.as_ref()?.controller_id).is_some()
    }

    pub fn members(&self) -> &'a [Member] {
        self.cluster().map_or(&[], |cluster| &cluster.members)
    }

    /// A member, unless it runs in another of the cluster's Pods: a newly formed cluster reuses the old one's
    /// IDs.
    pub fn member(&self, wanted: NodeId) -> Option<&'a Member> {
        let member = self.members().iter().find(|member| member.node_id == wanted)?;
        let address = &member.internal_rpc_address;
        let is_a_peer = || self.objects.peers.iter().any(|peer| Address::of(peer).has(address));
        // A dead member's IP may have gone to a peer since.
        let is_stale_ip = !member.is_live() && address.parse::<std::net::IpAddr>().is_ok();
        (self.address.has(address) || is_stale_ip || !is_a_peer()).then_some(member)
    }

    /// The members that have the Pod's address, dead ones included.
    pub fn members_at_address(&self) -> impl Iterator<Item = &'a Member> {
        self.members().iter().filter(|member| self.address.has(&member.internal_rpc_address))
    }

    /// The recorded node, unless it is being replaced.
    pub fn expected_id(&self) -> Option<NodeId> {
        self.stored.node_id.filter(|id| !self.stored.replaced_node_ids.contains(id))
    }

    /// A node that came to the Pod's address after this one. IDs only grow.
    pub fn successor(&self, of: NodeId) -> Option<NodeId> {
        let ids = self.members_at_address().map(|member| member.node_id);
        ids.filter(|id| *id > of && !self.stored.replaced_node_ids.contains(id)).max()
    }
}
