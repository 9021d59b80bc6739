//! What goes wrong, and what people do.

use std::sync::Arc;

use quorate_core::{EtcdVersion, MemberId, ScaleDownPolicy, metadata::is_paused, names};

use crate::{
    describe,
    drivers::{cluster::ClusterDriver, member::MemberDriver},
    model::{
        api::{Store, name, named, uid},
        etcd::{BAD_WAL, Disk},
        kubelet::{BAD_FLAG, BAD_IMAGE},
    },
    rng::Rng,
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
}

const EDITS: &[(Fault, usize)] =
    &[(Fault::Scale, 8), (Fault::ChangeTemplate, 4), (Fault::BreakTemplate, 2), (Fault::Decommission, 2)];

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
];

/// A fault that passes by itself.
#[derive(Clone)]
enum Passing {
    Frozen(MemberId),
    Hidden(String),
    Cut(MemberId, MemberId),
    Paused,
}

#[derive(Clone)]
pub struct Storm {
    /// One turn in this many is a fault.
    pub pace: usize,
    pub struck: u64,
    left: i64,
    /// No fault comes before this time.
    resumes_at: i64,
    /// Each schedule draws on a part of the faults, so that rare ones also come in pairs.
    menu: Vec<(Fault, usize)>,
    passing: Vec<(i64, Passing)>,
    /// The API server at the last fault, which a lagging replica may serve to a restarted controller.
    past: Store,
}

impl Storm {
    pub fn none(api: &Store) -> Self {
        Self {
            pace: 1,
            struck: 0,
            left: 0,
            resumes_at: 0,
            menu: Vec::new(),
            passing: Vec::new(),
            past: api.clone(),
        }
    }

    pub fn brew(rng: &mut Rng, api: &Store) -> Self {
        let menu = FAULTS.iter().copied().filter(|_| rng.one_in(2)).collect();
        Self { pace: 8 << rng.below(3), left: rng.between(4, 9), menu, ..Self::none(api) }
    }

    pub fn is_raging(&self) -> bool {
        self.left > 0
    }
}

impl Sim {
    pub fn strike(&mut self) {
        if self.now < self.storm.resumes_at {
            return;
        }
        // The last strike only ends the storm, so that the fault before it has had time to bite.
        self.storm.left -= 1;
        if !self.storm.is_raging() {
            return;
        }
        // A settled cluster is given something to do first, so that faults land in the middle of it.
        let menu = if self.storm.struck == 0 && self.api.is_formed() { EDITS } else { &self.storm.menu };
        let Some(fault) = self.rng.weighted(menu) else { return };
        let before = self.api.clone();
        if let Some(detail) = self.inflict(fault) {
            note!(self, "FAULT {fault:?} {detail}");
            self.storm.struck += 1;
            // A roll waits at each member, so without a gap, faults would never meet its later steps.
            if self.storm.struck == 1 && self.rng.one_in(2) {
                self.storm.resumes_at = self.now + self.rng.between(0, 30);
            }
        }
        if uid(&*before.cluster) == uid(&*self.api.cluster) {
            self.storm.past = before;
        }
        self.settle();
    }

    /// Returns what was hit, or `None` if there was nothing to hit.
    fn inflict(&mut self, fault: Fault) -> Option<String> {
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
                    (self.api.cluster.spec.options.snapshot_count? + 1, self.rng.between(11, 12));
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
                self.storm.passing.push((until, Passing::Paused));
                Some(format!("until {until}s"))
            }
            Fault::Decommission | Fault::DeleteMember => {
                let member = self.rng.pick(&self.api.objects.members)?.clone();
                if fault == Fault::Decommission {
                    self.checker.decommissioned.push(name(&*member).into());
                    self.api.edit(&*member, |member| member.spec.decommission = true);
                } else {
                    self.note_forgotten(name(&*member));
                    self.api.remove(&*member);
                }
                Some(name(&*member).into())
            }
            Fault::DeleteAllMembers => {
                self.note_all_forgotten();
                self.api.objects.members.clone().iter().for_each(|member| self.api.remove(&**member));
                Some(String::new())
            }
            Fault::RecreateCluster => {
                let orphan = self.rng.one_in(2);
                self.recreate_cluster(orphan);
                Some(format!("orphan={orphan}"))
            }
            Fault::Kill | Fault::Freeze | Fault::Hide | Fault::Isolate => self.flap(fault, until),
            // A cut between two followers shows nowhere, so it may last through a whole roll.
            Fault::CutLink => {
                let until = until + self.rng.between(0, 40);
                self.flap(fault, until)
            }
            Fault::Wipe | Fault::Corrupt | Fault::LoseNode | Fault::DeleteClaim => self.damage(fault),
            Fault::DeletePod => {
                let pod = self.rng.pick(&self.api.objects.pods)?.clone();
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
                let cache = if is_clusters { &mut self.cluster.cache } else { &mut self.members.cache };
                cache.stalled_until.iter_mut().filter(|_| self.rng.one_in(2)).for_each(|at| *at = until);
                Some(format!(
                    "of the {} controller {:?}",
                    if is_clusters { "cluster" } else { "member" },
                    cache.stalled_until
                ))
            }
            Fault::SilenceKubelets => {
                self.kubelet.silent_until = until;
                Some(format!("until {until}s"))
            }
        }
    }

    fn flap(&mut self, fault: Fault, until: i64) -> Option<String> {
        let ids: Vec<_> = self.etcd.processes.iter().map(|process| process.data.id).collect();
        let id = *self.rng.pick(&ids)?;
        let pod = self.etcd.running(id)?.launch.pod.clone();
        let mut others: Vec<_> = ids.into_iter().filter(|other| *other != id).collect();
        let mut detail = describe::member(&self.etcd, id);
        let passing = match fault {
            Fault::Kill => {
                self.etcd.crash(&pod, "killed");
                return Some(detail);
            }
            Fault::Freeze => vec![Passing::Frozen(id)],
            Fault::Hide => vec![Passing::Hidden(pod)],
            _ => {
                if fault == Fault::CutLink {
                    others = vec![*self.rng.pick(&others)?];
                    detail = format!("{detail} from {}", describe::member(&self.etcd, others[0]));
                }
                others.into_iter().map(|other| Passing::Cut(id, other)).collect()
            }
        };
        self.storm.passing.extend(passing.into_iter().map(|passing| (until, passing)));
        self.lift_faults();
        Some(format!("{detail} until {until}s"))
    }

    fn damage(&mut self, fault: Fault) -> Option<String> {
        let claim = self.rng.pick(&self.api.objects.claims)?.clone();
        let member = name(&*claim).strip_prefix("data-")?;
        self.etcd.disks.get(uid(&*claim)).filter(|disk| **disk != Disk::Stranded)?;
        let pod = named(&self.api.objects.pods, member).cloned();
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
        self.note_all_forgotten();
        self.api.recreate_cluster();
        while orphan && self.api.collect(self.now, true) {}
        self.storm.past = self.api.clone();
        self.cluster = ClusterDriver::new(&self.api, self.now);
    }

    pub fn crash_cluster_controller(&mut self) {
        let starts_at = self.now + self.rng.between(0, 2);
        let is_stale = self.rng.one_in(3);
        note!(self, "FAULT the cluster controller is down until {starts_at}s; stale view: {is_stale}");
        self.cluster = ClusterDriver::new(if is_stale { &self.storm.past } else { &self.api }, starts_at);
        self.cluster.cache.stalled_until = [if is_stale { starts_at + 2 } else { 0 }; 5];
    }

    pub fn crash_member_controller(&mut self) {
        let starts_at = self.now + self.rng.between(0, 6);
        let is_stale = self.rng.one_in(3);
        note!(self, "FAULT the member controller is down until {starts_at}s; stale view: {is_stale}");
        self.members = MemberDriver::new(if is_stale { &self.storm.past } else { &self.api }, starts_at);
        self.members.cache.stalled_until = [if is_stale { starts_at + 2 } else { 0 }; 5];
    }

    fn set_paused(&mut self, paused: bool) {
        if is_paused(&self.api.cluster.metadata) != paused {
            let annotations = paused.then(|| [(names::PAUSED.into(), "true".into())].into());
            self.api.edit_cluster(|cluster| cluster.metadata.annotations = annotations);
        }
    }

    fn revert_template(&mut self) -> bool {
        let spec = &Arc::clone(&self.api.cluster).spec;
        let is_broken = spec.image.is_some() || !spec.options.extra_args.is_empty();
        if is_broken {
            self.api.edit_cluster(|c| (c.spec.image, c.spec.options.extra_args) = (None, Vec::new()));
        }
        is_broken
    }

    /// Leaves in force exactly the passing faults whose time is not up.
    pub fn lift_faults(&mut self) {
        self.storm.passing.retain(|(until, _)| self.now < *until);
        self.etcd.cuts.clear();
        self.hidden.clear();
        self.etcd.processes.iter_mut().for_each(|process| process.is_frozen = false);
        let mut paused = false;
        for (_, passing) in &self.storm.passing {
            match passing {
                Passing::Frozen(id) => {
                    self.etcd.processes.iter_mut().for_each(|p| p.is_frozen |= p.data.id == *id);
                }
                Passing::Hidden(pod) => self.hidden.push(pod.clone()),
                Passing::Cut(a, b) => self.etcd.cuts.push((*a, *b)),
                Passing::Paused => paused = true,
            }
        }
        self.set_paused(paused);
    }

    /// Faults under way run their course. Only a bad template needs a person to end it.
    pub fn end_storm(&mut self) {
        let reverted = self.revert_template();
        note!(self, "no more faults{}", if reverted { "; the bad template is reverted" } else { "" });
    }
}
