//! Which node the Pod runs, and whether it serves.

use kube::{Resource, ResourceExt};
use quorate_core::{
    Reason, Truth, Verdict,
    broker::{NodeId, names},
    metadata::is_terminating,
    pods,
};
use quorate_redpanda::{Broker as Member, Membership};

use super::{Obstacle, Planner, Work, kubelet, no, yes};
use crate::{
    address::Address,
    world::{Cluster, Own, Silence, recorded_uuid},
};

pub(super) enum Identity {
    Member(NodeId),
    Changed {
        old: NodeId,
        new: NodeId,
    },
    /// The recorded node is not in the cluster.
    Removed(NodeId),
    Ambiguous(Vec<NodeId>),
    /// It has not registered, for this reason.
    Absent(String),
    Unknown(Silence),
}

pub(super) enum Service<'a> {
    Up(&'a Own),
    Down,
    /// It looks alive and does not answer. Blindness is no excuse to skip a drain.
    Unknown(Silence),
}

pub(super) fn id(member: &Member) -> NodeId {
    NodeId(member.node_id.0)
}

pub(super) fn list(ids: &[NodeId]) -> String {
    ids.iter().map(NodeId::to_string).collect::<Vec<_>>().join(", ")
}

impl<'a> Planner<'a> {
    /// What this very Pod said.
    pub(super) fn own(&self) -> Result<&'a Own, Silence> {
        let view = self.world.view;
        match self.pod {
            Some(pod) if pod.uid() == view.pod_uid => view.own.as_ref().map_err(Clone::clone),
            _ => Err(Silence::unreachable("the Pod has not answered yet")),
        }
    }

    /// The UUID to record. The Pod's own word is the first. It changes only if the whole cluster was founded
    /// anew on these volumes, not if this broker alone has founded one beside its peers.
    pub(super) fn cluster_uuid(&self) -> Option<String> {
        let recorded = recorded_uuid(self.broker, self.world.objects);
        let is_whole = |uuid: &&str| {
            self.world.view.cluster.as_ref().is_ok_and(|cluster| {
                cluster.uuid.as_deref() == Some(*uuid)
                    && (cluster.members.len() > 1 || self.world.objects.peers.is_empty())
            })
        };
        let expected = self.expected_id().or(self.inherited_id());
        let own = self.own().ok().filter(|own| expected.is_none_or(|id| id == own.id));
        let own = own.and_then(|own| own.cluster_uuid.as_deref());
        own.filter(|uuid| recorded.is_none() || is_whole(uuid)).or(recorded).map(Into::into)
    }

    /// The view of the cluster, if it is of the one that the Broker's data belongs to.
    pub(super) fn believed(&self) -> Result<&'a Cluster, Silence> {
        let cluster = self.world.view.cluster.as_ref().map_err(Clone::clone)?;
        let recorded = self.stored.cluster_uuid.as_deref().or(recorded_uuid(self.broker, self.world.objects));
        cluster.check_uuid(recorded).map(|()| cluster)
    }

    pub(super) fn cluster(&self) -> Option<&'a Cluster> {
        self.believed().ok()
    }

    pub(super) fn has_leader(&self) -> bool {
        self.cluster().and_then(|cluster| cluster.health.as_ref()?.controller_id).is_some()
    }

    pub(super) fn members(&self) -> &'a [Member] {
        self.cluster().map_or(&[], |cluster| &cluster.members)
    }

    /// A member, unless it runs in another of the cluster's Pods: a cluster that was founded anew gives
    /// out the old one's IDs again.
    pub(super) fn member(&self, wanted: NodeId) -> Option<&'a Member> {
        let member = self.members().iter().find(|member| id(member) == wanted)?;
        let address = &member.internal_rpc_address;
        let is_a_peer = || self.world.objects.peers.iter().any(|peer| Address::of(peer).has(address));
        // A dead member's IP may have gone to a peer since.
        let is_stale_ip = !member.is_live() && address.parse::<std::net::IpAddr>().is_ok();
        (self.address.has(address) || is_stale_ip || !is_a_peer()).then_some(member)
    }

    /// The members that have the Pod's address, ghosts included.
    pub(super) fn entries(&self) -> impl Iterator<Item = &'a Member> {
        self.members().iter().filter(|member| self.address.has(&member.internal_rpc_address))
    }

    /// The recorded node, unless its data has been given up.
    pub(super) fn expected_id(&self) -> Option<NodeId> {
        self.stored.node_id.filter(|id| !self.stored.replaced_node_ids.contains(id))
    }

    /// A node that came to the Pod's address after this one. IDs only grow.
    pub(super) fn successor(&self, of: NodeId) -> Option<NodeId> {
        self.entries().map(id).filter(|id| *id > of && !self.stored.replaced_node_ids.contains(id)).max()
    }

    pub(super) fn identify(&self) -> Identity {
        if matches!(self.obstacle, Some(Obstacle::Conflict(_))) {
            return Identity::Absent("The Pod's name is not this Broker's".into());
        }
        let (live, expected) = (self.own().ok().map(|own| own.id), self.expected_id());
        if let Some(old) = expected
            && let Some(new) = live.or_else(|| self.successor(old)).filter(|new| *new != old)
        {
            return Identity::Changed { old, new };
        }
        if let Err(silence) = self.believed() {
            return match expected.is_some() || self.pod.is_some_and(pods::is_ready) {
                true => Identity::Unknown(silence),
                false => Identity::Absent(format!("No broker can list the members yet: {}", silence.message)),
            };
        }
        if let Some(expected) = expected {
            return self.member(expected).map_or(Identity::Removed(expected), |_| Identity::Member(expected));
        }
        let is_live = |member: &&Member| member.membership_status == Membership::Active && member.is_live();
        let candidates: Vec<_> = self.entries().filter(is_live).map(id).collect();
        match candidates[..] {
            // A node that has just died still looks alive, so the Pod must say the same.
            [only] if live == Some(only) => Identity::Member(only),
            [only] => Identity::Absent(format!(
                "Node {only} has the Pod's address, but the Pod has not confirmed it"
            )),
            [] => Identity::Absent(format!(
                "No active, live node advertises {} or the Pod's IP",
                self.address.host
            )),
            _ => Identity::Ambiguous(candidates),
        }
    }

    pub(super) fn service(&self) -> Service<'a> {
        let Some(pod) = self.pod.filter(|pod| !is_terminating(pod.meta())) else { return Service::Down };
        let silence = match self.own() {
            Ok(own) if own.is_ready => return Service::Up(own),
            Ok(_) => return Service::Down,
            Err(silence) => silence,
        };
        let is_alive = match self.stored.node_id.and_then(|id| self.member(id)) {
            _ if !kubelet::runs_every_container(pod) && !pods::is_ready(pod) => false,
            _ if silence.reason != Reason::Unreachable || self.entries().any(Member::is_live) => true,
            Some(member) if self.world.view.pod_uid == pod.uid() => member.is_alive != Some(false),
            _ => pods::is_ready(pod),
        };
        if is_alive { Service::Unknown(silence) } else { Service::Down }
    }

    pub(super) fn registered(&self) -> Verdict {
        match &self.identity {
            Identity::Member(id) => yes(Reason::Registered, format!("Node {id} is a member of the cluster")),
            Identity::Changed { old, new } => no(
                Reason::IdentityChanged,
                format!(
                    "The Pod runs node {new}, not node {old}, so it did not start on its data. Put the volume \
                     back, or accept node {new} and have node {old} decommissioned: {}",
                    self.replace_command(*old)
                ),
            ),
            Identity::Removed(id) => no(
                Reason::NotRegistered,
                format!(
                    "Node {id} is not a member of the cluster. Set spec.decommission to delete its Pod and claims"
                ),
            ),
            Identity::Ambiguous(ids) => no(
                Reason::IdentityAmbiguous,
                format!("The live nodes {} all have the Pod's address, so none is adopted", list(ids)),
            ),
            Identity::Absent(why) => no(Reason::NotRegistered, why),
            Identity::Unknown(Silence { reason, message }) => {
                Verdict::new(Truth::Unknown, *reason, format!("No broker can list the members: {message}"))
            }
        }
    }

    pub(super) fn replace_command(&self, old: NodeId) -> String {
        format!("{} --overwrite {}={old}", self.kubectl("annotate"), names::REPLACE_NODE_ID)
    }

    /// What only a person can put right.
    pub(super) fn identity_fault(&self) -> Option<Work> {
        matches!(self.identity, Identity::Changed { .. } | Identity::Removed(_)).then(|| {
            let Verdict { reason, message, .. } = self.registered();
            Work::stuck(reason, message)
        })
    }
}
