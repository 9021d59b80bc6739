//! What goes wrong, and what people do.

use k8s_openapi::api::core::v1::Pod;
use quorate_core::{
    EtcdCluster, EtcdVersion, MemberId, ScaleDownPolicy, budget::MIB, metadata::is_paused, names,
    recovery::SourceKind,
};
use quorate_simulation_kit::{Rng, Server, name, note, uid};

use crate::{
    controllers::{cluster::ClusterController, member::MemberController},
    describe,
    model::{
        api::{Objects, Stored},
        etcd::{BAD_WAL, Disk},
        kubelet::{BAD_FLAG, BAD_IMAGE},
    },
    person,
    schedule::Sim,
};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Fault {
    Scale,
    Hibernate,
    ChangeTemplate,
    BreakTemplate,
    RevertTemplate,
    Outgrow,
    Decommission,
    Pause,
    Kill,
    Freeze,
    Hide,
    CutLink,
    Isolate,
    Wipe,
    Corrupt,
    LoseNode,
    DeletePod,
    HoldPods,
    DeleteClaim,
    DeleteMember,
    DeleteAllMembers,
    RecreateCluster,
    CrashClusterController,
    CrashMemberController,
    StallWatch,
    SilenceKubelets,
    Fragment,
    FillQuota,
    ChangeValue,
    RequestRecovery,
    DeleteRecovery,
}

const EDITS: &[(Fault, usize)] = &[
    (Fault::Scale, 8),
    (Fault::ChangeTemplate, 4),
    (Fault::BreakTemplate, 2),
    (Fault::Decommission, 2),
    (Fault::Fragment, 2),
    (Fault::FillQuota, 1),
    (Fault::RequestRecovery, 1),
];

const FAULTS: &[(Fault, usize)] = &[
    (Fault::Scale, 6),
    (Fault::Hibernate, 2),
    (Fault::ChangeTemplate, 2),
    (Fault::BreakTemplate, 2),
    (Fault::RevertTemplate, 2),
    (Fault::Outgrow, 1),
    (Fault::Decommission, 2),
    (Fault::Pause, 2),
    (Fault::Kill, 6),
    (Fault::Freeze, 6),
    (Fault::Hide, 3),
    (Fault::CutLink, 6),
    (Fault::Isolate, 3),
    (Fault::Wipe, 3),
    (Fault::Corrupt, 2),
    (Fault::LoseNode, 1),
    (Fault::DeletePod, 4),
    (Fault::HoldPods, 3),
    (Fault::DeleteClaim, 1),
    (Fault::DeleteMember, 3),
    (Fault::DeleteAllMembers, 1),
    (Fault::RecreateCluster, 1),
    (Fault::CrashClusterController, 3),
    (Fault::CrashMemberController, 2),
    (Fault::StallWatch, 6),
    (Fault::SilenceKubelets, 2),
    (Fault::Fragment, 2),
    (Fault::FillQuota, 2),
    (Fault::ChangeValue, 2),
    (Fault::RequestRecovery, 2),
    (Fault::DeleteRecovery, 2),
];

/// A fault that ends by itself.
#[derive(Clone)]
enum Temporary {
    Frozen(MemberId),
    Hidden(String),
    Cut(MemberId, MemberId),
    Paused,
}

#[derive(Clone)]
pub struct Faults {
    /// One turn in this many is a fault.
    pub interval: usize,
    injected: u64,
    left: i64,
    /// No fault comes before this time.
    resumes_at: i64,
    /// Each schedule draws on a part of the faults, so that rare ones also come in pairs.
    choices: Vec<(Fault, usize)>,
    temporary: Vec<(i64, Temporary)>,
    /// The API server at the last fault, which a lagging replica may serve to a restarted controller.
    past: Server,
}

impl Faults {
    pub fn none(api: &Server) -> Self {
        Self {
            interval: 1,
            injected: 0,
            left: 0,
            resumes_at: 0,
            choices: Vec::new(),
            temporary: Vec::new(),
            past: api.clone(),
        }
    }

    pub fn choose(rng: &mut Rng, api: &Server) -> Self {
        let choices = FAULTS.iter().copied().filter(|_| rng.one_in(2)).collect();
        Self { interval: 8 << rng.below(3), left: rng.between(4, 9), choices, ..Self::none(api) }
    }

    pub fn are_active(&self) -> bool {
        self.left > 0
    }
}

impl Sim {
    pub fn inject_fault(&mut self) {
        if self.now < self.faults.resumes_at {
            return;
        }
        // The last turn injects nothing, so that the fault before it has time to take effect.
        self.faults.left -= 1;
        if !self.faults.are_active() {
            return;
        }
        // A settled cluster is given something to do first, so that faults land in the middle of it.
        let choices = if self.faults.injected == 0 && self.api.cluster().is_formed() {
            EDITS
        } else {
            &self.faults.choices
        };
        let Some(fault) = self.rng.weighted(choices) else { return };
        let before = self.api.clone();
        if let Some(detail) = self.inject(fault) {
            note!(self, "FAULT {fault:?} {detail}");
            self.faults.injected += 1;
            self.count("faults and edits");
            // A roll waits at each member, so without a gap, faults would never meet its later steps.
            if self.faults.injected == 1 && self.rng.one_in(2) {
                self.faults.resumes_at = self.now + self.rng.between(0, 30);
            }
        }
        if uid(&**before.cluster()) == uid(&**self.api.cluster()) {
            self.faults.past = before;
        }
        self.settle();
    }

    /// Returns what was hit, or `None` if there was nothing to hit.
    fn inject(&mut self, fault: Fault) -> Option<String> {
        let until = self.now + self.rng.between(1, 12);
        match fault {
            Fault::Scale | Fault::Hibernate => {
                let replicas =
                    if fault == Fault::Scale { *self.rng.pick(&[1, 2, 2, 3, 3, 3, 4, 5])? } else { 0 };
                let policies = [ScaleDownPolicy::Newest, ScaleDownPolicy::Oldest, ScaleDownPolicy::Random];
                let policy = *self.rng.pick(&policies)?;
                self.api.edit_cluster(|c| (c.spec.replicas, c.spec.scale_down_policy) = (replicas, policy));
                Some(format!("to {replicas}"))
            }
            Fault::ChangeTemplate | Fault::Outgrow => {
                let (memory, patch) =
                    (self.api.cluster().spec.options.snapshot_count? + 1, self.rng.between(11, 12));
                if fault == Fault::Outgrow {
                    self.kubelet.memory_needed = memory;
                }
                let min_ready_seconds = *self.rng.pick(&[0, 0, 10])?;
                self.api.edit_cluster(|cluster| {
                    cluster.spec.min_ready_seconds = min_ready_seconds;
                    cluster.spec.options.snapshot_count = Some(memory);
                    cluster.spec.version = Some(EtcdVersion::v3(6, patch as u16));
                });
                Some(String::new())
            }
            Fault::BreakTemplate => {
                let by_flag = self.rng.one_in(2);
                self.api.edit_cluster(|cluster| match by_flag {
                    true => cluster.spec.options.extra_args = vec![BAD_FLAG.into()],
                    false => cluster.spec.image = Some(BAD_IMAGE.into()),
                });
                Some(String::new())
            }
            Fault::RevertTemplate => self.revert_template().then(String::new),
            Fault::Pause => {
                self.set_paused(true);
                self.faults.temporary.push((until, Temporary::Paused));
                Some(format!("until {until}s"))
            }
            Fault::Decommission | Fault::DeleteMember => {
                let member = self.rng.pick(self.api.members())?.clone();
                if fault == Fault::Decommission {
                    self.checker.decommissioned.push(name(&*member).into());
                    self.api.edit(&*member, |member| member.spec.decommission = true);
                } else {
                    self.note_object_deleted(name(&*member));
                    self.api.remove(&*member);
                }
                Some(name(&*member).into())
            }
            Fault::DeleteAllMembers => {
                self.note_all_objects_deleted();
                self.api.members().to_vec().iter().for_each(|member| self.api.remove(&**member));
                Some(String::new())
            }
            Fault::RecreateCluster => {
                let orphan = self.rng.one_in(2);
                self.recreate_cluster(orphan);
                Some(format!("orphan={orphan}"))
            }
            Fault::Kill | Fault::Freeze | Fault::Hide | Fault::Isolate => self.disturb(fault, until),
            // A cut between two followers shows nowhere, so it may last through a whole roll.
            Fault::CutLink => {
                let until = until + self.rng.between(0, 40);
                self.disturb(fault, until)
            }
            Fault::Wipe | Fault::Corrupt | Fault::LoseNode | Fault::DeleteClaim => self.damage(fault),
            Fault::DeletePod => {
                let pod = self.rng.pick(self.api.pods())?.clone();
                self.api.delete(&*pod, self.now);
                Some(name(&*pod).into())
            }
            Fault::HoldPods => {
                let until = until + self.rng.between(0, 20);
                self.kubelet.containers.iter_mut().for_each(|container| container.held_until = until);
                Some(format!("until {until}s"))
            }
            Fault::CrashClusterController => {
                self.crash_cluster_controller();
                Some(String::new())
            }
            Fault::CrashMemberController => {
                self.crash_member_controller();
                Some(String::new())
            }
            Fault::StallWatch => {
                let is_clusters = !self.rng.one_in(3);
                let caches = if is_clusters { &mut self.cluster.caches } else { &mut self.members.caches };
                caches.stall(until, || self.rng.one_in(2));
                Some(format!(
                    "of the {} controller until {until}s",
                    if is_clusters { "cluster" } else { "member" }
                ))
            }
            Fault::Fragment | Fault::FillQuota => {
                let group =
                    self.checker.group.filter(|group| self.etcd.groups[*group].keys.alarms().is_empty())?;
                let quota = self.etcd.running(self.etcd.groups[group].leader?)?.launch.quota;
                let is_fragmentation = fault == Fault::Fragment;
                self.etcd.churn(group, if is_fragmentation { 200 * MIB } else { quota }, is_fragmentation);
                Some(String::new())
            }
            Fault::ChangeValue => self.change_value(),
            Fault::RequestRecovery => {
                let kind = *self.rng.pick(&[SourceKind::Survivor, SourceKind::Snapshot])?;
                let (from, force) = (person::source(kind, !self.rng.one_in(4)), !self.rng.one_in(3));
                self.request_recovery(from, force)
            }
            Fault::DeleteRecovery => self.delete_open_recoveries().then(String::new),
            Fault::SilenceKubelets => {
                self.kubelet.silent_until = until;
                Some(format!("until {until}s"))
            }
        }
    }

    fn disturb(&mut self, fault: Fault, until: i64) -> Option<String> {
        let ids: Vec<_> = self.etcd.processes.iter().map(|process| process.data.id).collect();
        let id = *self.rng.pick(&ids)?;
        let pod = self.etcd.running(id)?.launch.pod.clone();
        let mut others: Vec<_> = ids.into_iter().filter(|other| *other != id).collect();
        let mut detail = describe::member(&self.etcd, id);
        let temporary = match fault {
            Fault::Kill => {
                self.etcd.crash(&pod, "killed");
                return Some(detail);
            }
            Fault::Freeze => vec![Temporary::Frozen(id)],
            Fault::Hide => vec![Temporary::Hidden(pod)],
            _ => {
                if fault == Fault::CutLink {
                    others = vec![*self.rng.pick(&others)?];
                    detail = format!("{detail} from {}", describe::member(&self.etcd, others[0]));
                }
                others.into_iter().map(|other| Temporary::Cut(id, other)).collect()
            }
        };
        self.faults.temporary.extend(temporary.into_iter().map(|temporary| (until, temporary)));
        self.lift_faults();
        Some(format!("{detail} until {until}s"))
    }

    /// A value changes on one member's disk. etcd's own check may notice, and then blames whoever differs from the leader.
    fn change_value(&mut self) -> Option<String> {
        let index = self.checker.group?;
        let group = &self.etcd.groups[index];
        let (leader, voters) = (group.leader?, group.voters().map(|peer| peer.id).collect::<Vec<_>>());
        let id = *self.rng.pick(&voters)?;
        self.etcd.processes.iter_mut().find(|process| process.data.id == id)?.data.has_wrong_value = true;
        let blamed = voters.iter().copied().find(|other| *other != leader && (*other == id || id == leader));
        let blamed = blamed.filter(|_| self.rng.one_in(2));
        let keys = &mut self.etcd.groups[index].keys;
        keys.corrupt_member = keys.corrupt_member.or(blamed);
        Some(format!("of {}, alarm={}", describe::member(&self.etcd, id), blamed.is_some()))
    }

    fn damage(&mut self, fault: Fault) -> Option<String> {
        let claim = self.rng.pick(self.api.claims())?.clone();
        let member = name(&*claim).strip_prefix("data-")?;
        self.etcd.disks.get(uid(&*claim)).filter(|disk| **disk != Disk::Stranded)?;
        let pod = self.api.get::<Pod>(member).cloned();
        if fault == Fault::DeleteClaim {
            self.api.delete(&*claim, self.now);
        } else {
            pod.iter().for_each(|pod| self.etcd.crash(uid(&**pod), "killed"));
            let disk = match fault {
                Fault::Wipe => Disk::Empty,
                Fault::Corrupt => Disk::Corrupt(BAD_WAL),
                _ => Disk::Stranded,
            };
            self.etcd.disks.insert(uid(&*claim).into(), disk);
        }
        if matches!(fault, Fault::DeleteClaim | Fault::LoseNode) {
            pod.iter().for_each(|pod| self.api.delete(&**pod, self.now));
        }
        self.checker.damaged.push(member.into());
        Some(member.into())
    }

    fn recreate_cluster(&mut self, orphan: bool) {
        self.note_all_objects_deleted();
        if self.api.cluster().is_recovering() {
            self.note_recovery_interrupted();
        }
        self.api.create(EtcdCluster { status: None, ..EtcdCluster::clone(self.api.cluster()) }, self.now);
        while orphan && self.api.collect_garbage(self.now, true) {}
        self.faults.past = self.api.clone();
        self.cluster = ClusterController::new(&self.api, self.now);
    }

    pub fn crash_cluster_controller(&mut self) {
        let starts_at = self.now + self.rng.between(0, 2);
        let is_stale = self.rng.one_in(3);
        note!(self, "FAULT the cluster controller is down until {starts_at}s; stale view: {is_stale}");
        self.cluster =
            ClusterController::new(if is_stale { &self.faults.past } else { &self.api }, starts_at);
        self.cluster.caches.stall(starts_at + 2, || is_stale);
    }

    pub fn crash_member_controller(&mut self) {
        let starts_at = self.now + self.rng.between(0, 6);
        let is_stale = self.rng.one_in(3);
        note!(self, "FAULT the member controller is down until {starts_at}s; stale view: {is_stale}");
        self.members = MemberController::new(if is_stale { &self.faults.past } else { &self.api }, starts_at);
        self.members.caches.stall(starts_at + 2, || is_stale);
    }

    fn set_paused(&mut self, paused: bool) {
        if is_paused(&self.api.cluster().metadata) != paused {
            let annotations = paused.then(|| [(names::PAUSED.into(), "true".into())].into());
            self.api.edit_cluster(|cluster| cluster.metadata.annotations = annotations);
        }
    }

    fn revert_template(&mut self) -> bool {
        let spec = &self.api.cluster().spec;
        let is_broken = spec.image.is_some() || !spec.options.extra_args.is_empty();
        if is_broken {
            self.api.edit_cluster(|c| (c.spec.image, c.spec.options.extra_args) = (None, Vec::new()));
        }
        is_broken
    }

    /// Leaves in force exactly the temporary faults whose time is not up.
    pub fn lift_faults(&mut self) {
        self.faults.temporary.retain(|(until, _)| self.now < *until);
        self.etcd.cuts.clear();
        self.hidden.clear();
        self.etcd.end_defragmentations(self.now);
        self.etcd
            .processes
            .iter_mut()
            .for_each(|process| process.is_frozen = process.defragments_until.is_some());
        let mut paused = false;
        for (_, temporary) in &self.faults.temporary {
            match temporary {
                Temporary::Frozen(id) => {
                    self.etcd.processes.iter_mut().for_each(|p| p.is_frozen |= p.data.id == *id);
                }
                Temporary::Hidden(pod) => self.hidden.push(pod.clone()),
                Temporary::Cut(a, b) => self.etcd.cuts.push((*a, *b)),
                Temporary::Paused => paused = true,
            }
        }
        self.set_paused(paused);
    }

    /// Faults under way run their course. Only a bad template needs a person to end it.
    pub fn stop_faults(&mut self) {
        let reverted = self.revert_template();
        note!(self, "no more faults{}", if reverted { "; the bad template is reverted" } else { "" });
    }
}
