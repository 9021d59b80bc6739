//! What the controllers may decide.
//!
//! A step is judged when it is decided, by what was true then: no controller can know of a fault that
//! comes between its last look and its write.

use k8s_openapi::api::core::v1::Pod;
use quorate_cluster_controller::plan::{Call, Step};
use quorate_core::{
    DisruptionKind, EtcdClusterStatus, MemberId, Write,
    metadata::{is_paused, is_terminating, label},
    names, pods,
};
use quorate_member_controller::plan::Step as MemberStep;

use super::{Promise, state::is_sealed};
use crate::{
    describe,
    model::{
        api::{Store, name, named, uid},
        etcd::{Disk, Group, host},
    },
    schedule::Sim,
};

type Judgement = Result<(), (Promise, String)>;

fn require(holds: bool, promise: Promise, detail: impl FnOnce() -> String) -> Judgement {
    if holds { Ok(()) } else { Err((promise, detail())) }
}

pub(super) fn has_lost_all_members(store: &Store) -> bool {
    store.is_formed() && store.objects.members.is_empty() && store.cluster.spec.replicas > 0
}

impl Sim {
    /// `truth` is what the API server held when the controller read it, or should have.
    pub fn check_cluster_steps(&mut self, truth: &Store, steps: &[Step]) {
        if let Err((promise, detail)) = steps.iter().try_for_each(|step| self.judge(truth, step)) {
            self.violate(promise, detail);
        }
    }

    pub fn check_member_steps(&mut self, steps: &[MemberStep]) {
        if let Err((promise, detail)) = steps.iter().try_for_each(|step| self.judge_member(step)) {
            self.violate(promise, detail);
        }
    }

    pub fn note_restart(&mut self, pod: &str) {
        let id = self.etcd.process(pod).map(|process| process.data.id);
        self.checker.restarted = id.filter(|id| self.etcd.reads(*id)).or(self.checker.restarted);
    }

    fn judge_member(&self, step: &MemberStep) -> Judgement {
        let what = || describe::member_step(step);
        require(!is_paused(&self.api.cluster.metadata), Promise::StopsWhenPaused, what)?;
        let MemberStep::Claim(Write::Delete(claim)) = step else { return Ok(()) };
        let is_voters = matches!(
            (self.etcd.disks.get(uid(&**claim)), self.group()),
            (Some(Disk::Data(data)), Some(group)) if group.is_voter(data.id)
        );
        require(!is_voters, Promise::KeepsData, || format!("{}, which holds a voter's data", what()))
    }

    fn judge(&self, truth: &Store, step: &Step) -> Judgement {
        let what = || describe::cluster_step(step, &self.etcd);
        require(!is_paused(&truth.cluster.metadata), Promise::StopsWhenPaused, what)?;
        require(!has_lost_all_members(truth), Promise::StopsWhenAllLost, what)?;
        let Some(group) = self.group() else { return Ok(()) };
        match step {
            Step::Record(status) => self.judge_record(truth, group, status),
            Step::Restart(pod) => self.judge_restart(truth, group, pod),
            Step::Etcd { call: Call::Remove(id), .. } if group.is_voter(*id) => {
                self.judge_removal(truth, group, *id)
            }
            Step::Etcd { call: Call::Promote(id), .. } => {
                let pod = named(&truth.objects.pods, &describe::member(&self.etcd, *id));
                require(pod.is_some_and(|pod| is_sealed(pod)), Promise::SealsFirst, what)
            }
            _ => Ok(()),
        }
    }

    fn judge_record(&self, truth: &Store, group: &Group, status: &EtcdClusterStatus) -> Judgement {
        let Some(stored) = truth.cluster.status.as_ref().filter(|_| truth.is_formed()) else { return Ok(()) };
        let is_same =
            (stored.cluster_id, &stored.cluster_token) == (status.cluster_id, &status.cluster_token);
        require(is_same, Promise::KeepsDecisions, || "the cluster's ID or token is changed".into())?;

        let Some(slot) = truth.slot().filter(|slot| slot.kind == DisruptionKind::ScaleDown) else {
            return Ok(());
        };
        // The slot may be needed to get a quorum back, or to replace a member that has lost its data.
        let may_change = group.voters().all(|peer| host(&peer.urls[0]) != slot.member)
            || group.voters().count() <= truth.cluster.spec.replicas.into()
            || group.leader.is_none()
            || group.voters().any(|peer| self.is_damaged(peer.id));
        let stays = status.disruption.as_ref().is_some_and(|next| next.member == slot.member);
        require(stays || may_change, Promise::KeepsDecisions, || {
            format!("{} is no longer the victim", slot.member)
        })
    }

    fn judge_restart(&self, truth: &Store, group: &Group, pod: &Pod) -> Judgement {
        let member = name(pod);
        // The API server refuses to delete a Pod that has changed since it was read.
        let live = named(&self.api.objects.pods, member).map(|live| &live.metadata.resource_version);
        if self.is_conditional() && live != Some(&pod.metadata.resource_version) {
            return Ok(());
        }
        if let Some(peer) = group.voters().find(|peer| host(&peer.urls[0]) == member) {
            // Stopping a member that serves nobody takes nothing away.
            if self.etcd.process(uid(pod)).is_some() && self.etcd.reads(peer.id) {
                self.judge_turn(truth, peer.id)?;
                // One or two voters cannot spare any. If more are wanted, those can be added first.
                let size = group.voters().count();
                let is_safe = (truth.cluster.spec.replicas.into()..=2).contains(&size)
                    || self.has_quorum_without(group, peer.id, size);
                require(is_safe, Promise::KeepsQuorum, || format!("restarting {member} leaves no quorum"))?;
                self.judge_drain(truth, group, peer.id)?;
            }
        }
        Ok(())
    }

    fn judge_removal(&self, truth: &Store, group: &Group, id: MemberId) -> Judgement {
        let (member, size) = (describe::member(&self.etcd, id), group.voters().count());
        self.judge_turn(truth, id)?;
        let is_asked = size > truth.cluster.spec.replicas.into()
            || self.checker.decommissioned.contains(&member)
            || self.is_damaged(id);
        require(is_asked, Promise::RemovesOnlyAsAsked, || {
            format!("{member} is removed, with its data intact")
        })?;
        let is_safe = self.has_quorum_without(group, id, size - 1);
        require(is_safe, Promise::KeepsQuorum, || format!("removing {member} leaves no quorum"))?;
        self.judge_drain(truth, group, id)
    }

    fn judge_drain(&self, truth: &Store, group: &Group, id: MemberId) -> Judgement {
        let member = describe::member(&self.etcd, id);
        let is_offered = |member: &str| {
            let pod = named(&truth.objects.pods, member).filter(|pod| !is_terminating(&pod.metadata));
            pod.is_some_and(|pod| {
                pods::is_ready(pod) && label(&pod.metadata, names::VOTER_LABEL) == Some("true")
            })
        };
        let others_serve = group.voters().count() > 2;
        require(!(others_serve && self.etcd.reads(id) && is_offered(&member)), Promise::DrainsFirst, || {
            format!("{member} is stopped while it is in the client Service")
        })
    }

    fn judge_turn(&self, truth: &Store, id: MemberId) -> Judgement {
        let member = describe::member(&self.etcd, id);
        let has_slot = truth.slot().is_some_and(|slot| slot.member == member);
        require(has_slot, Promise::OneDisruption, || format!("{member} is disrupted without the slot"))?;
        match self.checker.restarted.filter(|other| *other != id && self.etcd.reads(id)) {
            Some(other) => {
                let other = describe::member(&self.etcd, other);
                Err((Promise::OneDisruption, format!("{member} is disrupted before {other} is back")))
            }
            None => Ok(()),
        }
    }

    fn is_damaged(&self, id: MemberId) -> bool {
        self.checker.damaged.contains(&describe::member(&self.etcd, id))
    }

    fn has_quorum_without(&self, group: &Group, gone: MemberId, size: usize) -> bool {
        let stayers = || group.voters().map(|peer| peer.id).filter(|id| *id != gone);
        stayers().any(|candidate| self.etcd.is_backed(candidate, stayers(), size))
    }
}
