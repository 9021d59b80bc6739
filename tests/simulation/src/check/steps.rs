//! What the controllers may decide.
//!
//! A step is judged when it is decided, by what was true then: no controller can know of a fault that
//! comes between its last look and its write.

use k8s_openapi::api::core::v1::Pod;
use quorate_cluster_controller::{
    observations::Task,
    plan::{Call, Step},
};
use quorate_core::{
    DisruptionKind, EtcdCluster, EtcdClusterStatus, MemberId, Write,
    metadata::{is_paused, is_terminating, label},
    names, pods,
    recovery::{EtcdRecovery, RecoveryStage},
};
use quorate_etcd::Alarm;
use quorate_member_controller::plan::Step as MemberStep;
use quorate_simulation_kit::{Server, name, uid};

use super::{Promise, state::is_sealed};
use crate::{
    describe,
    model::{
        api::{Objects, Stored},
        etcd::{Disk, Group, Process, host},
    },
    schedule::Sim,
};

/// What the API server held when the controller read it, or should have.
pub struct Truth {
    pub cluster: EtcdCluster,
    pub objects: Server,
}

type Judgement = Result<(), (Promise, String)>;

fn require(holds: bool, promise: Promise, detail: impl FnOnce() -> String) -> Judgement {
    if holds { Ok(()) } else { Err((promise, detail())) }
}

pub(super) fn has_lost_all_members(cluster: &EtcdCluster, objects: &Server) -> bool {
    cluster.is_formed() && objects.members().is_empty() && cluster.spec.replicas > 0
}

impl Sim {
    pub fn check_cluster_steps(&mut self, truth: &Truth, steps: &[Step]) {
        if let Err((promise, detail)) = steps.iter().try_for_each(|step| self.judge(truth, step)) {
            self.violate(promise, detail);
        }
    }

    pub fn check_member_steps(&mut self, steps: &[MemberStep]) {
        if let Err((promise, detail)) = steps.iter().try_for_each(|step| self.judge_member(step)) {
            self.violate(promise, detail);
        }
    }

    /// After a step has succeeded.
    pub fn note_step(&mut self, step: &Step) {
        let (what, disrupted) = match step {
            Step::StopPod(pod) => ("Pods stopped", Some(uid(&**pod))),
            Step::StartJob { via, job } if job.task == Task::Defragment => ("defragmentations", Some(&**via)),
            Step::Etcd { call: Call::Disarm(Alarm::NoSpace), .. } => ("NOSPACE alarms cleared", None),
            Step::Etcd { call: Call::Disarm(Alarm::Corrupt), .. } => ("CORRUPT alarms cleared", None),
            // etcd cannot abort a defragmentation. From now on its member is like any other that is down.
            Step::CancelJob(_) => return self.checker.restarted = None,
            Step::SaveStatus(status)
                if status.recovery.as_ref().is_some_and(|it| it.stage == RecoveryStage::Starting) =>
            {
                self.checker.restarted = None;
                return self.checker.recovered.extend(status.cluster_token.clone());
            }
            _ => return,
        };
        // A member that has begun to defragment no longer reads.
        let process = disrupted.and_then(|pod| self.etcd.process(pod));
        let served = process.filter(|it| self.etcd.reads(it.data.id) || it.defragments_until.is_some());
        self.checker.restarted = served.map(|it| it.data.id).or(self.checker.restarted);
        self.count(what);
    }

    fn judge_member(&self, step: &MemberStep) -> Judgement {
        let what = || describe::member_step(step);
        require(!is_paused(&self.api.cluster().metadata), Promise::StopsWhenPaused, what)?;
        let MemberStep::Claim(Write::Delete(claim)) = step else { return Ok(()) };
        let had_clients =
            |group| self.checker.group == Some(group) || self.checker.former_groups.contains(&group);
        let is_voters = matches!(
            self.etcd.disks.get(uid(&**claim)),
            Some(Disk::Data(data)) if had_clients(data.group) && self.etcd.groups[data.group].is_voter(data.id)
        );
        require(!is_voters, Promise::KeepsData, || format!("{}, which holds a voter's data", what()))
    }

    fn judge(&self, truth: &Truth, step: &Step) -> Judgement {
        let what = || describe::cluster_step(step, &self.etcd);
        // These change no member, and go on in any state.
        if matches!(step, Step::RecoveryStatus { .. } | Step::CancelJob(_)) {
            return Ok(());
        }
        require(!is_paused(&truth.cluster.metadata), Promise::StopsWhenPaused, what)?;
        if let Step::SaveStatus(status) = step {
            self.judge_new_recovery(truth, status)?;
        }
        let is_asked = truth.cluster.stored().recovery.is_some()
            || truth.objects.all::<EtcdRecovery>().iter().any(|it| it.is_open());
        require(
            is_asked || !has_lost_all_members(&truth.cluster, &truth.objects),
            Promise::StopsWhenAllLost,
            what,
        )?;
        // A recovery stops all the old members, and may change the cluster's ID.
        if truth.cluster.is_recovering() {
            return Ok(());
        }
        // A recovered cluster is repaired before it has clients.
        let Some(group) = self.group().map(|group| self.next_group().unwrap_or(group)) else { return Ok(()) };
        match step {
            Step::StartJob { job, .. } if job.task == Task::Defragment && self.etcd.reads(job.member) => {
                let (member, size) = (describe::member(&self.etcd, job.member), group.voters().count());
                self.judge_turn(truth, job.member)?;
                let is_safe = size <= 2 || self.has_quorum_without(group, job.member, size);
                require(is_safe, Promise::KeepsQuorum, || {
                    format!("defragmenting {member} leaves no quorum")
                })?;
                self.judge_drain(truth, group, job.member)
            }
            Step::SaveStatus(status) => self.judge_record(truth, group, status),
            Step::StopPod(pod) => self.judge_restart(truth, group, pod),
            Step::Etcd { call: Call::Remove(id), .. } if group.is_voter(*id) => {
                self.judge_removal(truth, group, *id)
            }
            Step::Etcd { call: Call::Promote(id), .. } => {
                let pod = truth.objects.get::<Pod>(&describe::member(&self.etcd, *id));
                require(pod.is_some_and(|pod| is_sealed(pod)), Promise::SealsFirst, what)
            }
            _ => Ok(()),
        }
    }

    fn judge_new_recovery(&self, truth: &Truth, status: &EtcdClusterStatus) -> Judgement {
        let request =
            status.recovery.as_ref().filter(|it| it.seed.is_some() && !truth.cluster.is_recovering());
        let is_new = |request: &&_| {
            truth.cluster.stored().recovery.as_ref().is_none_or(|stored| !stored.is_for(request))
        };
        let request =
            request.and_then(|it| truth.objects.get::<EtcdRecovery>(&it.name)).map(|it| &**it).filter(is_new);
        let Some(request) = request.filter(|request| !request.spec.force) else { return Ok(()) };
        // The controller may not have started to probe the Pods of a cluster that has no member objects.
        let is_visible =
            |pod: &str| !self.hidden.iter().any(|hidden| hidden == pod) && self.cluster.is_probing(pod);
        let serving = self.etcd.processes.iter().find(|it| {
            Some(it.data.group) == self.checker.group
                && self.etcd.reads(it.data.id)
                && is_visible(&it.launch.pod)
        });
        require(serving.is_none(), Promise::RecoversOnlyAsAsked, || {
            format!("{} starts while there is a quorum", name(request))
        })
    }

    fn judge_record(&self, truth: &Truth, group: &Group, status: &EtcdClusterStatus) -> Judgement {
        let Some(stored) = truth.cluster.status.as_ref().filter(|_| truth.cluster.is_formed()) else {
            return Ok(());
        };
        let is_same =
            (stored.cluster_id, &stored.cluster_token) == (status.cluster_id, &status.cluster_token);
        require(is_same, Promise::KeepsDecisions, || "the cluster's ID or token is changed".into())?;

        let Some(slot) =
            truth.cluster.stored().disruption.as_ref().filter(|slot| slot.kind == DisruptionKind::ScaleDown)
        else {
            return Ok(());
        };
        // The slot may be needed to get a quorum back, or to replace a member that has lost its data.
        let may_change = group.voters().all(|peer| host(&peer.urls[0]) != slot.member)
            || group.voters().count() <= truth.cluster.spec.replicas.into()
            || group.leader.is_none()
            || group.voters().any(|peer| self.is_damaged(peer.id));
        let stays = status.disruption.as_ref().is_some_and(|next| next.member == slot.member);
        require(stays || may_change, Promise::KeepsDecisions, || {
            format!("{} is no longer the member to remove", slot.member)
        })
    }

    fn judge_restart(&self, truth: &Truth, group: &Group, pod: &Pod) -> Judgement {
        let member = name(pod);
        // The API server refuses to delete a Pod that has changed since it was read.
        let live = self.api.get::<Pod>(member).map(|live| &live.metadata.resource_version);
        if !self.api.ignores_versions && live != Some(&pod.metadata.resource_version) {
            return Ok(());
        }
        // Until its kubelet reports an address, it looks down. Only the others can show that the quorum needs it.
        let has_address = pod.status.as_ref().is_some_and(|status| status.pod_ip.is_some());
        let is_hidden = |it: &Process| it.launch.name == member || self.hidden.contains(&it.launch.pod);
        let is_unknown = !has_address && self.etcd.processes.iter().all(is_hidden);
        if let Some(peer) = group.voters().find(|peer| host(&peer.urls[0]) == member && !is_unknown) {
            // Stopping a member that serves nobody takes nothing away.
            if self.etcd.process(uid(pod)).is_some() && self.etcd.reads(peer.id) {
                if has_address {
                    self.judge_turn(truth, peer.id)?;
                }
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

    fn judge_removal(&self, truth: &Truth, group: &Group, id: MemberId) -> Judgement {
        let (member, size) = (describe::member(&self.etcd, id), group.voters().count());
        self.judge_turn(truth, id)?;
        let is_asked = size > truth.cluster.spec.replicas.into()
            || self.checker.decommissioned.contains(&member)
            || self.is_damaged(id)
            || self.is_suspect(group, id);
        require(is_asked, Promise::RemovesOnlyAsAsked, || {
            format!("{member} is removed, with its data intact")
        })?;
        let is_safe = self.has_quorum_without(group, id, size - 1);
        require(is_safe, Promise::KeepsQuorum, || format!("removing {member} leaves no quorum"))?;
        self.judge_drain(truth, group, id)
    }

    fn judge_drain(&self, truth: &Truth, group: &Group, id: MemberId) -> Judgement {
        let member = describe::member(&self.etcd, id);
        let is_offered = |member: &str| {
            let pod = truth.objects.get::<Pod>(member).filter(|pod| !is_terminating(&pod.metadata));
            pod.is_some_and(|pod| {
                pods::is_ready(pod) && label(&pod.metadata, names::VOTER_LABEL) == Some("true")
            })
        };
        let others_serve = group.voters().count() > 2;
        require(!(others_serve && self.etcd.reads(id) && is_offered(&member)), Promise::DrainsFirst, || {
            format!("{member} is stopped while it is in the client Service")
        })
    }

    fn judge_turn(&self, truth: &Truth, id: MemberId) -> Judgement {
        let member = describe::member(&self.etcd, id);
        let has_slot = truth.cluster.stored().disruption.as_ref().is_some_and(|slot| slot.member == member);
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

    /// An alarm names it, or its data differs from that of most voters.
    fn is_suspect(&self, group: &Group, id: MemberId) -> bool {
        let value = |id| self.etcd.data(id).map(|data| data.has_wrong_value);
        let agreeing = group.voters().filter(|peer| value(peer.id) == value(id)).count();
        group.keys.corrupt_member == Some(id)
            || (agreeing * 2 <= group.voters().count() && group.voters().any(|it| value(it.id) == Some(true)))
    }

    fn has_quorum_without(&self, group: &Group, gone: MemberId, size: usize) -> bool {
        let others = || group.voters().map(|peer| peer.id).filter(|id| *id != gone);
        others().any(|candidate| self.etcd.is_backed(candidate, others(), size))
    }
}
