//! The scheduler, the volume provisioner and the kubelets.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{PersistentVolumeClaim, PersistentVolumeClaimStatus, Pod, PodSpec};
use quorate_core::{
    EtcdVersion,
    budget::ETCD_QUOTA,
    metadata::{annotation, is_terminating},
    names,
};
use quorate_simulation_kit::{name, note, uid};

use super::{
    api::{CLUSTER, Objects},
    etcd::{Disk, Launch},
    pod_status::{INVALID_SNAPSHOT, OOM_KILLED, Report, State},
};
use crate::{Safeguard, schedule::Sim};

pub const BAD_FLAG: &str = "--no-such-flag";
pub const BAD_IMAGE: &str = "example.com/missing";
pub const BAD_SNAPSHOT: &str = "not-a-snapshot.db";
/// Three failed readiness probes.
const UNREADY_SECONDS: i64 = 3;

#[derive(Clone, Copy, PartialEq)]
pub enum Program {
    Etcd,
    ForceNewCluster,
    RaiseRevision,
    Restore { is_valid: bool },
}

#[derive(Clone)]
pub struct Container {
    pub launch: Launch,
    pub program: Program,
    /// `--snapshot-count`, which stands for the template's memory: see [`Kubelet::memory_needed`].
    pub memory: i64,
    has_bad_flag: bool,
    has_bad_image: bool,
    /// When it may next start.
    due: i64,
    /// A finalizer keeps the Pod until then, if it is deleted.
    pub held_until: i64,
    last_read: i64,
    current: Report,
    reported: Report,
    /// When the Pod's status last went from ready to unready or back.
    readiness_since: i64,
}

#[derive(Clone, Default)]
pub struct Kubelet {
    pub containers: Vec<Container>,
    /// Members with less are OOM-killed, until the spec gives them more.
    pub memory_needed: i64,
    /// No Pod's status is written until then.
    pub silent_until: i64,
    /// Each member's initial cluster and state at its first start, for running without seals.
    first_joins: BTreeMap<String, (String, String)>,
}

impl Sim {
    pub fn run_kubelets(&mut self) {
        let is_new = |pod: &&_| self.kubelet.containers.iter().all(|it| it.launch.pod != uid::<Pod>(pod));
        let new: Vec<_> = self.api.pods().iter().map(|pod| &**pod).filter(is_new).cloned().collect();
        new.iter().for_each(|pod| self.schedule(pod));

        let mut containers = std::mem::take(&mut self.kubelet.containers);
        self.rng.shuffle(&mut containers);
        containers.retain_mut(|container| self.sync(container));
        self.kubelet.containers = containers;

        // Claim protection: a deleted claim stays while a Pod has it mounted.
        let deleted = self.api.claims().iter().filter(|claim| is_terminating(&claim.metadata));
        for claim in deleted.cloned().collect::<Vec<_>>() {
            if self.kubelet.containers.iter().all(|container| container.launch.volume != uid(&*claim)) {
                note!(self, "kube: {} is gone, with its volume", name(&*claim));
                self.etcd.disks.remove(uid(&*claim));
                self.api.remove(&*claim);
            }
        }
    }

    /// This drops the rest of the Pod's spec, as the controllers' caches do.
    fn schedule(&mut self, pod: &Pod) {
        let (spec, member) = (pod.spec.clone().unwrap_or_default(), name(pod));
        let container = spec.containers.into_iter().next().unwrap_or_default();
        let (args, image) = (container.args.unwrap_or_default(), container.image.unwrap_or_default());
        let flag = |flag| args.iter().find_map(|arg| arg.strip_prefix(flag)).unwrap_or_default();
        let program = match args.first().map(String::as_str) {
            Some("raise-revision") => Program::RaiseRevision,
            Some("fetch") => {
                Program::Restore { is_valid: !args.iter().any(|arg| arg.contains(BAD_SNAPSHOT)) }
            }
            _ if args.iter().any(|arg| arg == "--force-new-cluster") => Program::ForceNewCluster,
            _ => Program::Etcd,
        };
        let launch = Launch {
            pod: uid(pod).into(),
            volume: String::new(),
            name: member.into(),
            url: flag("--initial-advertise-peer-urls=").into(),
            token: flag("--initial-cluster-token=").into(),
            version: image
                .rsplit(':')
                .next()
                .and_then(|tag| tag.parse().ok())
                .unwrap_or(EtcdVersion::v3(0, 0)),
            quota: flag("--quota-backend-bytes=").parse().unwrap_or(ETCD_QUOTA),
        };
        let pending = Report { state: State::Pending, last_exit: None, has_monitor: false };
        self.kubelet.containers.push(Container {
            launch,
            program,
            memory: flag("--snapshot-count=").parse().unwrap_or(i64::MAX),
            has_bad_flag: args.iter().any(|arg| arg == BAD_FLAG),
            has_bad_image: image.starts_with(BAD_IMAGE),
            due: self.now + self.rng.between(0, 1),
            held_until: 0,
            last_read: i64::MIN,
            current: pending,
            reported: pending,
            readiness_since: self.now,
        });
        let node_name = Some(format!("node{}", names::serial(CLUSTER, member).unwrap_or_default() % 4));
        self.api.edit(pod, |pod| pod.spec = Some(PodSpec { node_name, ..PodSpec::default() }));
    }

    /// Returns whether the Pod still exists.
    fn sync(&mut self, container: &mut Container) -> bool {
        let pod =
            self.api.get::<Pod>(&container.launch.name).filter(|pod| uid(&***pod) == container.launch.pod);
        let Some(pod) = pod.cloned() else { return false };
        if is_terminating(&pod.metadata) {
            self.etcd.stop(&container.launch.pod);
            self.settle();
            let is_gone = container.held_until <= self.now;
            if is_gone {
                note!(self, "kube: Pod {} is gone", container.launch.name);
                self.api.remove(&*pod);
            }
            return !is_gone;
        }
        self.run_container(container, &pod);
        // Every ephemeral container that the model starts is a volume monitor.
        let mut added = pod.spec.iter().flat_map(|spec| spec.ephemeral_containers.iter().flatten());
        if added.any(|it| it.name == "volume-monitor-1") {
            container.current.has_monitor = true;
            self.etcd.monitors.insert(container.launch.pod.clone(), container.launch.volume.clone());
        }
        if container.reported != container.current && self.kubelet.silent_until <= self.now {
            note!(self, "kube: Pod {} is {:?}", container.launch.name, container.current.state);
            if container.reported.state.is_ready() != container.current.state.is_ready() {
                container.readiness_since = self.now;
            }
            container.reported = container.current;
            self.api
                .edit(&*pod, |pod| pod.status = Some(container.current.status(container.readiness_since)));
        }
        true
    }

    fn run_container(&mut self, container: &mut Container, pod: &Pod) {
        if container.memory < self.kubelet.memory_needed {
            self.etcd.crash(&container.launch.pod, OOM_KILLED);
        }
        if let Some(cause) = self.etcd.exits.remove(&container.launch.pod) {
            (container.current.state, container.due) =
                (container.exit(cause), self.now + self.rng.between(1, 3));
            self.settle();
        }
        let may_start =
            !matches!(container.current.state, State::Running { .. } | State::Succeeded | State::Failed(_));
        if may_start && container.due <= self.now {
            if let State::Exited(cause) = container.current.state {
                container.current.last_exit = Some(cause);
            }
            container.current.state = self.start(container, pod);
            container.due = self.now + self.rng.between(1, 3);
            self.settle();
        }
        if let State::Running { since, ready } = &mut container.current.state {
            // The readiness probe fails under a CORRUPT alarm, except in the Pod that forces a new cluster.
            let is_healthy = self.etcd.process(&container.launch.pod).is_some_and(|process| {
                let is_corrupt = self.etcd.groups[process.data.group].keys.corrupt_member.is_some();
                self.etcd.reads(process.data.id) && !(is_corrupt && container.program == Program::Etcd)
            });
            if is_healthy && *since < self.now {
                container.last_read = self.now;
            }
            *ready = self.now < container.last_read.saturating_add(UNREADY_SECONDS)
                && container.last_read > *since;
        }
    }

    fn start(&mut self, container: &mut Container, pod: &Pod) -> State {
        if container.launch.volume.is_empty() {
            let Some(volume) = self.mount(&container.launch.name) else { return State::Unschedulable };
            container.launch.volume = volume;
        }
        let launch = &container.launch;
        let read = |key| annotation(&pod.metadata, key).unwrap_or_default().to_owned();
        let mut join = (read(names::INITIAL_CLUSTER), read(names::INITIAL_CLUSTER_STATE));
        if self.without == Some(Safeguard::Sealing) {
            join = self.kubelet.first_joins.entry(launch.name.clone()).or_insert(join).clone();
        }
        let started = match container.program {
            _ if container.has_bad_image => return State::Unpullable,
            _ if container.has_bad_flag => Err("flag provided but not defined: -no-such-flag"),
            _ if container.memory < self.kubelet.memory_needed => Err(OOM_KILLED),
            Program::Etcd => self.etcd.start(launch, &join.0, &join.1, self.now),
            Program::ForceNewCluster => {
                self.etcd.force_new_cluster(launch).and_then(|()| self.etcd.start(launch, "", "", self.now))
            }
            Program::Restore { is_valid: false } => Err(INVALID_SNAPSHOT),
            Program::Restore { is_valid: true } => {
                self.etcd.restore(launch);
                return State::Succeeded;
            }
            Program::RaiseRevision if matches!(self.etcd.disks.get(&launch.volume), Some(Disk::Data(_))) => {
                return State::Succeeded;
            }
            Program::RaiseRevision => Err("cannot open the database"),
        };
        started
            .map_or_else(|cause| container.exit(cause), |()| State::Running { since: self.now, ready: false })
    }

    /// Binds the member's claim if this is its first Pod, and returns the claim's UID.
    fn mount(&mut self, member: &str) -> Option<String> {
        let claim = self
            .api
            .get::<PersistentVolumeClaim>(&names::claim(member))
            .filter(|c| !is_terminating(&c.metadata))?
            .clone();
        if claim.status.is_none() {
            self.etcd.disks.insert(uid(&*claim).into(), Disk::Empty);
            self.api.edit(&*claim, |claim| {
                let spec = claim.spec.get_or_insert_default();
                spec.volume_name.clone_from(&claim.metadata.uid);
                let capacity = spec.resources.as_ref().and_then(|resources| resources.requests.clone());
                claim.status = Some(PersistentVolumeClaimStatus {
                    phase: Some("Bound".into()),
                    capacity,
                    ..Default::default()
                });
            });
        }
        (self.etcd.disks.get(uid(&*claim)) != Some(&Disk::Stranded)).then(|| uid(&*claim).into())
    }
}

impl Container {
    fn exit(&self, cause: &'static str) -> State {
        if self.program == Program::Etcd { State::Exited(cause) } else { State::Failed(cause) }
    }
}
