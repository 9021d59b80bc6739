//! The faults and edits that a schedule injects.

use k8s_openapi::api::core::v1::{PersistentVolumeClaim, Pod};
use kube::ResourceExt;
use quorate_core::{
    broker::{Broker, names::DELETION_POLICY},
    names::PAUSED,
};
use quorate_redpanda_stand_in::Version;
use quorate_simulation_kit::{Rng, note};

use crate::{
    manifest::{POOLS, ensure_brokers, replicas, wanted_pods},
    model::{
        api,
        kubelet::{BAD_IMAGE, claim_of, node_of, version_of},
        redpanda::Disk,
    },
    schedule::Sim,
};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    NewImage,
    BadImage,
    Upgrade,
    SkipRelease,
    Downgrade,
    Scale,
    MovePool,
    RestartingProperty,
    LiveProperty,
    Pause,
    DeleteCluster,
    DeleteBroker,
    ManualDecommission,
    CrashClusterController,
    CrashBrokerController,
    StallWatches,
    DeletePod,
    DeleteClaim,
    Kill,
    PowerOff,
    Hide,
    Wipe,
    WipeAll,
    LoseNode,
    ReturnNode,
}

const WEIGHTS: [(Fault, usize); 25] = [
    (Fault::NewImage, 8),
    (Fault::Upgrade, 7),
    (Fault::SkipRelease, 1),
    (Fault::Downgrade, 3),
    (Fault::MovePool, 3),
    (Fault::BadImage, 3),
    (Fault::Scale, 10),
    (Fault::RestartingProperty, 4),
    (Fault::LiveProperty, 1),
    (Fault::Pause, 1),
    (Fault::DeleteCluster, 2),
    (Fault::DeleteBroker, 4),
    (Fault::ManualDecommission, 3),
    (Fault::CrashClusterController, 2),
    (Fault::CrashBrokerController, 2),
    (Fault::StallWatches, 4),
    (Fault::DeletePod, 3),
    (Fault::DeleteClaim, 2),
    (Fault::Kill, 4),
    (Fault::PowerOff, 4),
    (Fault::Hide, 2),
    (Fault::Wipe, 2),
    (Fault::WipeAll, 1),
    (Fault::LoseNode, 4),
    (Fault::ReturnNode, 1),
];

impl Fault {
    pub(crate) fn draw(rng: &mut Rng) -> Self {
        rng.weighted(&WEIGHTS).unwrap_or(Self::NewImage)
    }

    /// The fault that a seed's schedule begins with.
    pub fn first(seed: u64) -> Self {
        Self::draw(&mut Rng::new(!seed))
    }
}

impl Sim {
    pub fn inject_random(&mut self) {
        let fault = Fault::draw(&mut self.rng);
        self.inject(fault);
    }

    pub fn inject(&mut self, fault: Fault) {
        self.faults_left -= 1;
        let target = self.inject_into_spec(fault).or_else(|| self.inject_into_controller(fault));
        let target = target.or_else(|| self.inject_into_broker(fault));
        note!(self, "FAULT {fault:?} {}", target.as_deref().unwrap_or("(no target)"));
        self.settle();
    }

    fn inject_into_spec(&mut self, fault: Fault) -> Option<String> {
        let (spec, serial) = (&mut self.manifest.spec, self.rng.below(3));
        match fault {
            Fault::NewImage | Fault::Upgrade | Fault::SkipRelease | Fault::Downgrade => {
                let steps = [(Fault::Upgrade, 1), (Fault::SkipRelease, 2), (Fault::Downgrade, -1)];
                let step = steps.iter().find(|(which, _)| *which == fault).map_or(0, |(_, step)| *step);
                let before = spec.image.as_deref().and_then(version_of).unwrap_or(self.checker.last_release);
                let index = before.logical().saturating_add_signed(step) - 1;
                self.checker.last_release = Version(index / 3, index % 3 + 1, before.2 + 1);
                spec.image = Some(format!("redpanda:{}", self.checker.last_release));
            }
            Fault::BadImage => {
                self.checker.last_release = version_of(spec.image.as_ref()?)?;
                spec.image = Some(BAD_IMAGE.into());
            }
            Fault::Scale => {
                let (change, room) =
                    (*self.rng.pick(&[-2, -1, -1, 1, 1, 2])?, 5 - wanted_pods(spec).len() as i8);
                let count = replicas(spec, [None, None, Some(POOLS[0])][serial]);
                *count = count.saturating_add_signed(change.min(room));
                ensure_brokers(spec, 1);
            }
            // One edit moves a pool's brokers, or else those outside any, to the other pool.
            Fault::MovePool => {
                let from = spec.pools.first().map(|pool| pool.name.clone());
                let moved = std::mem::take(replicas(spec, from.as_deref()));
                *replicas(spec, POOLS.into_iter().find(|pool| Some(*pool) != from.as_deref())) += moved;
                ensure_brokers(spec, 1);
            }
            Fault::RestartingProperty | Fault::LiveProperty => {
                let name = if fault == Fault::LiveProperty {
                    "log_retention_ms"
                } else {
                    "kafka_qdc_max_latency_ms"
                };
                if spec.config.cluster.0.remove(name).is_none() || serial > 0 {
                    spec.config.cluster.0.insert(name.into(), serial.into());
                }
            }
            Fault::Pause if self.manifest.annotations_mut().remove(PAUSED).is_some() => {}
            Fault::Pause => _ = self.manifest.annotations_mut().insert(PAUSED.into(), "true".into()),
            Fault::DeleteCluster => {
                api::cluster(&self.api)?;
                // The user decides at the last moment to keep the data.
                self.manifest.annotations_mut().remove(DELETION_POLICY);
                self.apply();
                let cluster = api::cluster(&self.api)?.clone();
                self.api.delete(&*cluster, self.now);
                self.checker.was_deleted = true;
                return Some(String::new());
            }
            _ => return None,
        }
        self.apply();
        Some(format!("{:?} on {:?}", wanted_pods(&self.manifest.spec), self.manifest.spec.image))
    }

    fn inject_into_controller(&mut self, fault: Fault) -> Option<String> {
        match fault {
            Fault::CrashClusterController => self.crash_cluster_controller(),
            Fault::CrashBrokerController => self.crash_broker_controller(),
            Fault::StallWatches => {
                let until = self.now + self.rng.between(3, 30);
                let (whose, caches, stalled_until) = match self.rng.one_in(2) {
                    true => ("cluster", &mut self.cluster.caches, &mut self.cluster.stalled_until),
                    false => ("broker", &mut self.brokers.caches, &mut self.brokers.stalled_until),
                };
                caches.follow(&self.api, self.now);
                caches.stall(until, || self.rng.one_in(2));
                *stalled_until = until.max(*stalled_until);
                return Some(format!("of the {whose} controller, until {until}"));
            }
            _ => return None,
        }
        Some(String::new())
    }

    pub fn crash_cluster_controller(&mut self) {
        self.cluster.restart(&self.api, self.now + self.rng.between(0, 15));
        note!(self, "the cluster controller is down until {}", self.cluster.starts_at);
    }

    pub fn crash_broker_controller(&mut self) {
        self.brokers.restart(&self.api, self.now + self.rng.between(0, 15));
        note!(self, "the broker controller is down until {}", self.brokers.starts_at);
    }

    fn inject_into_broker(&mut self, fault: Fault) -> Option<String> {
        let (pod, now) = (self.rng.pick(self.api.all::<Pod>())?.clone(), self.now);
        let (name, node, until) = (pod.name_any(), node_of(&pod)?, now + self.rng.between(2, 70));
        let machine = &mut self.machines[node];
        match fault {
            Fault::DeleteBroker => {
                let broker = self.api.get::<Broker>(&name)?.clone();
                self.api.delete(&*broker, self.now);
            }
            Fault::ManualDecommission if !self.checker.has_manual_leaver => {
                self.checker.has_manual_leaver = true;
                let broker = self.api.get::<Broker>(&name)?.clone();
                self.api.edit(&*broker, |broker| broker.spec.decommission = true);
            }
            Fault::DeletePod => self.api.delete(&*pod, self.now),
            Fault::DeleteClaim => {
                let claim = self.api.get::<PersistentVolumeClaim>(claim_of(&pod))?.clone();
                self.api.delete(&*claim, self.now);
                self.api.delete(&*pod, self.now);
            }
            Fault::Kill => machine.kill(now + 2),
            Fault::PowerOff => {
                machine.kill(until);
                machine.off = (now, until);
            }
            Fault::Hide => machine.hidden_until = until,
            Fault::Wipe => self.wipe(node),
            Fault::WipeAll => (0..self.machines.len()).for_each(|node| self.wipe(node)),
            Fault::LoseNode => {
                (machine.is_gone, machine.container) = (true, None);
                self.api.remove(&*pod);
            }
            Fault::ReturnNode => self.machines.iter_mut().find(|machine| machine.is_gone)?.is_gone = false,
            _ => return None,
        }
        self.checker.last_fault_at = now;
        Some(format!("{name}, until {until} if it lasts"))
    }

    fn wipe(&mut self, node: usize) {
        self.machines[node].kill(self.now + 2);
        self.machines[node].disk = Disk::default();
    }

    /// Whether every temporary fault has ended.
    pub fn is_undisturbed(&self) -> bool {
        self.machines.iter().all(|machine| machine.off.1.max(machine.hidden_until) < self.now)
            && self.cluster.starts_at.max(self.cluster.stalled_until) < self.now
            && self.brokers.starts_at.max(self.brokers.stalled_until) < self.now
    }
}
