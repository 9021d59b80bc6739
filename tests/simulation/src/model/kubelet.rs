//! The scheduler, the volume provisioner and the kubelets.

use std::collections::BTreeMap;

use k8s_openapi::{
    api::core::v1::{
        ContainerState, ContainerStateRunning, ContainerStateTerminated, ContainerStateWaiting,
        ContainerStatus, EphemeralContainer, PersistentVolumeClaimStatus, Pod, PodCondition, PodSpec,
        PodStatus,
    },
    apimachinery::pkg::apis::meta::v1::Time,
};
use quorate_core::{
    EtcdVersion, Write,
    metadata::{annotation, is_terminating},
    names,
};

use super::{
    api::{Conflict, name, named, uid},
    etcd::{Disk, Launch, REMOVED},
    timestamp,
};
use crate::{Safeguard, schedule::Sim};

pub const BAD_FLAG: &str = "--no-such-flag";
pub const BAD_IMAGE: &str = "example.com/missing";
/// Three failed readiness probes.
const UNREADY_SECONDS: i64 = 3;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum State {
    Pending,
    Unschedulable,
    Unpullable,
    Running { since: i64, ready: bool },
    Exited(&'static str),
}

impl State {
    fn is_ready(self) -> bool {
        matches!(self, Self::Running { ready: true, .. })
    }
}

#[derive(Clone)]
pub struct Container {
    pub launch: Launch,
    /// `--snapshot-count`, which stands for the template's memory: see [`Kubelet::memory_needed`].
    pub memory: i64,
    pub has_bad_flag: bool,
    pub has_bad_image: bool,
    /// When it may next start.
    pub due: i64,
    /// A finalizer keeps the Pod for this long after it is deleted.
    pub held_until: i64,
    last_read: i64,
    /// Whether it has ever been started again. No planner counts further unless etcd panics.
    has_restarted: bool,
    state: State,
    shown: (State, bool),
    /// When the Pod's status last went from ready to unready or back.
    readiness_since: i64,
}

#[derive(Clone, Default)]
pub struct Kubelet {
    pub containers: Vec<Container>,
    /// Members with less crash, until the spec gives them more.
    pub memory_needed: i64,
    /// No Pod's status is written until then.
    pub silent_until: i64,
    /// Each member's initial cluster and state at its first start, for running without seals.
    first_joins: BTreeMap<String, (String, String)>,
}

impl Sim {
    /// Creates a Pod. The kubelet takes what it needs from the spec, which no planner reads again.
    pub fn create_pod(&mut self, mut pod: Box<Pod>) -> Result<(), Conflict> {
        let node = names::serial("db", name(&*pod)).unwrap_or_default() % 4;
        let placed = PodSpec { node_name: Some(format!("node{node}")), ..PodSpec::default() };
        let container =
            pod.spec.replace(placed).and_then(|mut spec| spec.containers.pop()).unwrap_or_default();
        let (args, image) = (container.args.unwrap_or_default(), container.image.unwrap_or_default());
        let flag = |flag| args.iter().find_map(|arg| arg.strip_prefix(flag)).unwrap_or_default();
        let member = name(&*pod).to_owned();
        self.api.write(Write::Create(pod), self.now, true)?;
        let version = image.rsplit(':').next().and_then(|tag| tag.parse().ok());
        let launch = Launch {
            pod: named(&self.api.objects.pods, &member).map(|pod| uid(&**pod).into()).unwrap_or_default(),
            volume: String::new(),
            name: member,
            url: flag("--initial-advertise-peer-urls=").into(),
            token: flag("--initial-cluster-token=").into(),
            version: version.unwrap_or(EtcdVersion::v3(0, 0)),
        };
        self.kubelet.containers.push(Container {
            launch,
            memory: flag("--snapshot-count=").parse().unwrap_or_default(),
            has_bad_flag: args.iter().any(|arg| arg == BAD_FLAG),
            has_bad_image: image.starts_with(BAD_IMAGE),
            due: self.now + self.rng.between(0, 1),
            held_until: 0,
            last_read: i64::MIN,
            state: State::Pending,
            has_restarted: false,
            shown: (State::Pending, false),
            readiness_since: self.now,
        });
        Ok(())
    }

    /// Every ephemeral container in the model is a volume monitor.
    pub fn attach(&mut self, seen: &Pod, added: EphemeralContainer) -> Result<(), Conflict> {
        let pod = named(&self.api.objects.pods, name(seen)).filter(|pod| uid(&***pod) == uid(seen));
        let pod = pod.cloned().ok_or(Conflict)?;
        let container =
            self.kubelet.containers.iter().find(|it| it.launch.pod == uid(seen)).ok_or(Conflict)?;
        self.etcd.monitors.insert(uid(seen).into(), container.launch.volume.clone());
        self.api.edit(&*pod, |pod| pod.spec.get_or_insert_default().ephemeral_containers = Some(vec![added]));
        Ok(())
    }

    pub fn run_kubelets(&mut self) {
        let mut containers = std::mem::take(&mut self.kubelet.containers);
        self.rng.shuffle(&mut containers);
        containers.retain_mut(|container| self.sync(container));
        self.kubelet.containers = containers;

        // Claim protection: a deleted claim stays while a Pod has it mounted.
        let doomed = self.api.objects.claims.iter().filter(|claim| is_terminating(&claim.metadata));
        for claim in doomed.cloned().collect::<Vec<_>>() {
            if self.kubelet.containers.iter().all(|container| container.launch.volume != uid(&*claim)) {
                note!(self, "kube: {} is gone, with its volume", name(&*claim));
                self.etcd.disks.remove(uid(&*claim));
                self.api.remove(&*claim);
            }
        }
    }

    /// Returns whether the Pod still exists.
    fn sync(&mut self, container: &mut Container) -> bool {
        let Some(pod) = named(&self.api.objects.pods, &container.launch.name).cloned() else { return false };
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
        if container.memory < self.kubelet.memory_needed {
            self.etcd.crash(&container.launch.pod, "out of memory");
        }
        if let Some(words) = self.etcd.exits.remove(&container.launch.pod) {
            (container.state, container.due) = (State::Exited(words), self.now + self.rng.between(1, 3));
            self.settle();
        }
        if !matches!(container.state, State::Running { .. }) && container.due <= self.now {
            container.has_restarted |= matches!(container.state, State::Exited(_));
            container.state = self.start(container, &pod);
            container.due = self.now + self.rng.between(1, 3);
            self.settle();
        }
        if let State::Running { since, ready } = &mut container.state {
            let reads = self.etcd.process(&container.launch.pod).is_some_and(|p| self.etcd.reads(p.data.id));
            if reads && *since < self.now {
                container.last_read = self.now;
            }
            *ready = self.now < container.last_read.saturating_add(UNREADY_SECONDS)
                && container.last_read > *since;
        }
        let current = (container.state, container.has_restarted);
        if container.shown != current && self.kubelet.silent_until <= self.now {
            note!(self, "kube: Pod {} is {:?}", container.launch.name, container.state);
            if container.shown.0.is_ready() != container.state.is_ready() {
                container.readiness_since = self.now;
            }
            container.shown = current;
            self.api.edit(&*pod, |pod| pod.status = Some(status(current, container.readiness_since)));
        }
        true
    }

    fn start(&mut self, container: &mut Container, pod: &Pod) -> State {
        if container.launch.volume.is_empty() {
            let Some(volume) = self.mount(&container.launch.name) else { return State::Unschedulable };
            container.launch.volume = volume;
        }
        if container.has_bad_image {
            return State::Unpullable;
        }
        if container.has_bad_flag {
            return State::Exited("flag provided but not defined: -no-such-flag");
        }
        if container.memory < self.kubelet.memory_needed {
            return State::Exited("out of memory");
        }
        let read = |key| annotation(&pod.metadata, key).unwrap_or_default().to_owned();
        let mut join = (read(names::INITIAL_CLUSTER), read(names::INITIAL_CLUSTER_STATE));
        if self.without == Some(Safeguard::Sealing) {
            join = self.kubelet.first_joins.entry(container.launch.name.clone()).or_insert(join).clone();
        }
        match self.etcd.start(&container.launch, &join.0, &join.1, self.now) {
            Ok(()) => State::Running { since: self.now, ready: false },
            Err(words) => State::Exited(words),
        }
    }

    /// Binds the member's claim if this is its first Pod, and returns the claim's UID.
    fn mount(&mut self, member: &str) -> Option<String> {
        let claims = &self.api.objects.claims;
        let claim = named(claims, &names::claim(member)).filter(|c| !is_terminating(&c.metadata))?.clone();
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

fn status((state, has_restarted): (State, bool), readiness_since: i64) -> PodStatus {
    let condition = |type_: &str, holds| PodCondition {
        type_: type_.into(),
        status: if holds { "True" } else { "False" }.into(),
        last_transition_time: Some(Time(timestamp(readiness_since))),
        ..Default::default()
    };
    let mut shown = ContainerState::default();
    match state {
        State::Pending => return PodStatus::default(),
        State::Unschedulable => {
            return PodStatus {
                conditions: Some(vec![condition("PodScheduled", false)]),
                ..Default::default()
            };
        }
        State::Unpullable => {
            shown.waiting =
                Some(ContainerStateWaiting { reason: Some("ImagePullBackOff".into()), message: None });
        }
        State::Running { since, .. } => {
            shown.running = Some(ContainerStateRunning { started_at: Some(Time(timestamp(since))) });
        }
        // It exits with 0, so the kubelet keeps none of its log.
        State::Exited(REMOVED) => shown.terminated = Some(ContainerStateTerminated::default()),
        State::Exited(words) => {
            let message = Some(format!("panic: {words}"));
            shown.terminated = Some(ContainerStateTerminated { exit_code: 1, message, ..Default::default() });
        }
    }
    let container = ContainerStatus {
        name: names::ETCD_CONTAINER.into(),
        state: Some(shown),
        restart_count: has_restarted.into(),
        ..Default::default()
    };
    PodStatus {
        conditions: Some(vec![condition("Ready", state.is_ready())]),
        container_statuses: Some(vec![container]),
        pod_ip: Some("192.0.2.1".into()),
        ..Default::default()
    }
}
