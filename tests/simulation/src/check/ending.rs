//! What must hold once faults have stopped and the controllers have gone quiet.

use quorate_core::{
    ConditionType, Reason, Record, budget::MIB, metadata::label, names::VOTER_LABEL, quorum,
    recovery::EtcdRecovery,
};

use quorate_simulation_kit::note;
use serde_json::json;

use super::{Promise, state::is_sealed, steps::has_lost_all_members};
use crate::{
    controllers::{cluster::ClusterController, member::MemberController},
    describe,
    model::{
        api::{Objects, Stored},
        etcd::Group,
        kubelet::Container,
    },
    schedule::Sim,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    Ready,
    Dormant,
    /// The rest need a person, and status says so.
    NeverFormed,
    AllMembersLost,
    QuorumLostForGood,
    CorruptionUndecided,
    /// A fault has destroyed the volume that a recovery was to start from.
    RecoveryStuck,
    /// `replicas` was set to 0 during a recovery.
    RecoveryHibernated,
    /// The `EtcdCluster` was deleted during a recovery, and the new one needs another.
    RecoveryInterrupted,
    /// The same, but only editing a claim or the spec can help.
    ExistingDataFound,
}

impl Ending {
    pub(crate) fn needs_recovery(self) -> bool {
        !matches!(self, Self::Ready | Self::Dormant | Self::NeverFormed | Self::ExistingDataFound)
    }
}

impl Sim {
    pub fn check_ending(&mut self) -> Ending {
        let cluster = self.api.cluster();
        let index = self
            .etcd
            .groups
            .iter()
            .rposition(|group| Some(&group.token) == cluster.stored().cluster_token.as_ref());
        let group = index.map(|index| &self.etcd.groups[index]);
        let is_outage = !cluster.is(ConditionType::Available) && cluster.is(ConditionType::Degraded);
        let available = cluster.reason(ConditionType::Available);
        let (ending, flaw) = if self.is_recovery_stuck() {
            (Ending::RecoveryStuck, cluster.is(ConditionType::Ready).then_some("the recovery cannot go on"))
        } else if cluster.is_recovering() && cluster.spec.replicas == 0 {
            (
                Ending::RecoveryHibernated,
                cluster.is(ConditionType::Ready).then_some("the recovery cannot go on"),
            )
        } else if self.checker.is_recovery_interrupted && available == Some(Reason::ExistingDataFound) {
            (Ending::ExistingDataFound, None)
        } else if self.checker.is_recovery_interrupted && is_outage {
            (Ending::RecoveryInterrupted, None)
        } else if has_lost_all_members(cluster, &self.api) {
            (
                Ending::AllMembersLost,
                (available != Some(Reason::AllMembersLost)).then_some("every member object is gone"),
            )
        } else if cluster.spec.replicas == 0 {
            let (has_pods, has_members) = (!self.api.pods().is_empty(), !self.api.members().is_empty());
            (
                Ending::Dormant,
                (if has_pods { has_members } else { available != Some(Reason::Dormant) })
                    .then_some("not dormant"),
            )
        } else if self.is_beyond_repair(group) {
            let ending = if cluster.is_formed() { Ending::QuorumLostForGood } else { Ending::NeverFormed };
            (ending, (!is_outage).then_some("the quorum is lost for good"))
        } else if index.is_some_and(|index| self.is_corruption_undecided(index)) {
            let is_reported = cluster.reason(ConditionType::Degraded) == Some(Reason::Corrupt);
            (Ending::CorruptionUndecided, (!is_reported).then_some("the members' data differs"))
        } else {
            (Ending::Ready, index.map_or(Some("no cluster was founded"), |index| self.flaw(index)))
        };
        if let Some(flaw) = flaw {
            let promise = if matches!(ending, Ending::Ready | Ending::Dormant) {
                Promise::Converges
            } else {
                Promise::TellsTheTruth
            };
            self.violate(promise, format!("{flaw}; status is {}", describe::status(self.api.cluster())));
        }
        ending
    }

    /// The controller retries such a recovery until a person deletes it.
    pub fn is_recovery_stuck(&self) -> bool {
        let cluster = self.api.cluster();
        let first = cluster.stored().recovery.as_ref().and_then(|recovery| recovery.member.as_ref());
        cluster.is_recovering() && first.is_some_and(|first| self.checker.damaged.contains(first))
    }

    /// The voters' data differs with no majority, or an alarm names the only voter.
    fn is_corruption_undecided(&self, index: usize) -> bool {
        let group = &self.etcd.groups[index];
        let wrong = group
            .voters()
            .filter(|peer| self.etcd.data(peer.id).is_some_and(|data| data.has_wrong_value))
            .count();
        let voters = group.voters().count();
        wrong * 2 == voters || (voters == 1 && group.keys.corrupt_member.is_some_and(|id| group.is_voter(id)))
    }

    /// Faults have destroyed so many voters' volumes that the rest can never make a quorum.
    fn is_beyond_repair(&self, group: Option<&Group>) -> bool {
        let Some(group) = group else {
            // No founder has ever started, so only their names tell them apart.
            let founders = self.api.cluster().status.iter().flat_map(|status| &status.founders);
            return founders.clone().next().is_some()
                && founders.clone().all(|f| self.checker.damaged.contains(f));
        };
        let is_intact = |id| !self.checker.damaged.contains(&describe::member(&self.etcd, id));
        group.leader.is_none()
            && group.voters().filter(|peer| is_intact(peer.id)).count() < quorum(group.voters().count())
    }

    /// How the cluster differs from its spec.
    fn flaw(&self, index: usize) -> Option<&'static str> {
        let (cluster, objects, group) = (self.api.cluster(), &self.api, &self.etcd.groups[index]);
        let spec = &cluster.spec;
        let is_fragmented = |id| {
            self.etcd.data(id).is_some_and(|data| data.file_bytes - group.keys.bytes_in_use() > 100 * MIB)
        };
        let replicas = usize::from(spec.replicas);
        let is_current = |container: &Container| {
            Some(container.memory) == spec.options.snapshot_count
                && Some(container.launch.version) == spec.version
        };
        let unretired = objects.claims().iter().filter(|claim| !Record::is_retired(&claim.metadata));
        let checks = [
            (group.voters().count() == replicas, "etcd has the wrong number of voters"),
            (group.peers.len() == replicas, "a learner is left"),
            (group.peers.iter().all(|peer| self.etcd.reads(peer.id)), "a voter does not serve"),
            (objects.members().len() == replicas, "a member object is missing or left over"),
            (objects.members().iter().all(|member| !member.spec.decommission), "a member is not replaced"),
            (objects.pods().len() == replicas, "a Pod is left over"),
            // Nothing retires the old claims of a recovery whose status was lost. They are of an older incarnation.
            (unretired.count() == replicas || self.checker.has_lost_recovery, "a claim is left over"),
            (self.kubelet.containers.iter().all(is_current), "a Pod is out of date"),
            (objects.pods().iter().all(|pod| is_sealed(pod)), "a Pod is unsealed"),
            (
                objects.pods().iter().all(|pod| label(&pod.metadata, VOTER_LABEL) == Some("true")),
                "a Pod is drained",
            ),
            (group.keys.alarms().is_empty(), "an alarm is still raised"),
            (!self.etcd.is_inconsistent(index), "the members' data differs"),
            (!group.voters().any(|peer| is_fragmented(peer.id)), "a member is fragmented"),
            (
                !objects.all::<EtcdRecovery>().iter().any(|request| request.is_open()),
                "a recovery has not ended",
            ),
            (cluster.stored().disruption.is_none(), "the slot is not freed"),
            (cluster.is(ConditionType::Ready), "it is not Ready"),
        ];
        checks.into_iter().find(|(holds, _)| !holds).map(|(_, flaw)| flaw)
    }

    /// New controllers look at everything afresh, and must find nothing to write either.
    pub fn check_silence(&mut self) {
        // Status mentions a failed defragmentation until the process that saw it ends.
        let version = self.api.version + u64::from(self.cluster.remembers_failed_defragmentation());
        let status = self.api.cluster().stored().clone();
        self.cluster = ClusterController::new(&self.api, self.now);
        self.members = MemberController::new(&self.api, self.now);
        self.run_until_quiet();
        if self.api.version > version {
            note!(self, "status was {}", json!(status));
            note!(self, "status is {}", json!(self.api.cluster().stored()));
            self.violate(Promise::Settles, "restarted controllers wrote to a settled cluster".into());
        }
        // Passes are rare by now, so a wait that still ran on the clock would end late.
        if self.api.cluster().is(ConditionType::Ready) {
            let version = self.api.version;
            self.advance(3600);
            self.run_until_quiet();
            if self.api.version != version {
                self.violate(Promise::Settles, "time alone changed a ready cluster".into());
            }
        }
    }
}
