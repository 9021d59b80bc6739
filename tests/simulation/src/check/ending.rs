//! What must hold once faults have stopped and the controllers have gone quiet.

use quorate_core::{ConditionType, Record, metadata::label, names::VOTER_LABEL, quorum};

use super::{Promise, state::is_sealed, steps::has_lost_all_members};
use crate::{
    describe,
    drivers::{cluster::ClusterDriver, member::MemberDriver},
    model::{etcd::Group, kubelet::Container},
    schedule::Sim,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    Ready,
    Dormant,
    /// These two need a person, and status says so.
    AllMembersLost,
    QuorumLostForGood,
}

impl Sim {
    pub fn check_ending(&mut self) -> Ending {
        let token = self.api.cluster.status.as_ref().and_then(|status| status.cluster_token.as_ref());
        let group = self.etcd.groups.iter().find(|group| Some(&group.token) == token);
        let (available, reason, _) = self.api.condition(ConditionType::Available);
        let (ending, flaw) = if has_lost_all_members(&self.api) {
            (Ending::AllMembersLost, (reason != "AllMembersLost").then_some("every member object is gone"))
        } else if self.api.cluster.spec.replicas == 0 {
            let is_dormant = self.api.objects.members.is_empty() || self.api.objects.pods.is_empty();
            (
                Ending::Dormant,
                (!is_dormant || (self.api.objects.pods.is_empty() && reason != "Dormant"))
                    .then_some("not dormant"),
            )
        } else if self.is_beyond_repair(group) {
            let is_reported = available == "False" && self.api.condition(ConditionType::Degraded).0 == "True";
            (Ending::QuorumLostForGood, (!is_reported).then_some("the quorum is lost for good"))
        } else {
            (Ending::Ready, group.map_or(Some("no cluster was founded"), |group| self.flaw(group)))
        };
        if let Some(flaw) = flaw {
            let promise = if matches!(ending, Ending::Ready | Ending::Dormant) {
                Promise::Converges
            } else {
                Promise::TellsTheTruth
            };
            self.violate(promise, format!("{flaw}; status is {}", describe::status(&self.api.cluster)));
        }
        ending
    }

    /// Faults have destroyed so many voters' volumes that the rest can never make a quorum.
    fn is_beyond_repair(&self, group: Option<&Group>) -> bool {
        let Some(group) = group else {
            // No founder has ever started, so only their names tell them apart.
            let founders = self.api.cluster.status.iter().flat_map(|status| &status.founders);
            return founders.clone().next().is_some()
                && founders.clone().all(|f| self.checker.damaged.contains(f));
        };
        let is_intact = |id| !self.checker.damaged.contains(&describe::member(&self.etcd, id));
        group.leader.is_none()
            && group.voters().filter(|peer| is_intact(peer.id)).count() < quorum(group.voters().count())
    }

    /// How the cluster differs from its spec.
    fn flaw(&self, group: &Group) -> Option<&'static str> {
        let (spec, objects) = (&self.api.cluster.spec, &self.api.objects);
        let replicas = usize::from(spec.replicas);
        let is_current = |container: &Container| {
            Some(container.memory) == spec.options.snapshot_count
                && Some(container.launch.version) == spec.version
        };
        let unretired = objects.claims.iter().filter(|claim| !Record::is_retired(&claim.metadata));
        let checks = [
            (group.voters().count() == replicas, "etcd has the wrong number of voters"),
            (group.peers.len() == replicas, "a learner is left"),
            (group.peers.iter().all(|peer| self.etcd.reads(peer.id)), "a voter does not serve"),
            (objects.members.len() == replicas, "a member object is missing or left over"),
            (objects.members.iter().all(|member| !member.spec.decommission), "a member is not replaced"),
            (objects.pods.len() == replicas, "a Pod is left over"),
            (unretired.count() == replicas, "a claim is left over"),
            (self.kubelet.containers.iter().all(is_current), "a Pod is out of date"),
            (objects.pods.iter().all(|pod| is_sealed(pod)), "a Pod is unsealed"),
            (
                objects.pods.iter().all(|pod| label(&pod.metadata, VOTER_LABEL) == Some("true")),
                "a Pod is drained",
            ),
            (self.api.slot().is_none(), "the slot is not freed"),
            (self.api.condition(ConditionType::Ready).0 == "True", "it is not Ready"),
        ];
        checks.into_iter().find(|(holds, _)| !holds).map(|(_, flaw)| flaw)
    }

    /// New controllers look at everything afresh, and must find nothing to write either.
    pub fn check_silence(&mut self) {
        let version = self.api.version;
        self.cluster = ClusterDriver::new(&self.api, self.now);
        self.members = MemberDriver::new(&self.api, self.now);
        self.calm();
        if self.api.version != version {
            self.violate(Promise::Settles, "restarted controllers wrote to a settled cluster".into());
        }
        // Passes are rare by now, so a wait that still ran on the clock would end late.
        if self.api.condition(ConditionType::Ready).0 == "True" {
            self.advance(3600);
            self.calm();
            if self.api.version != version {
                self.violate(Promise::Settles, "time alone changed a ready cluster".into());
            }
        }
    }
}
