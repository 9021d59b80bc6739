//! What goes wrong, and the edits that come at the worst time.

use kube::ResourceExt;
use quorate_core::{
    broker::{Broker, names::DELETION_POLICY},
    names::PAUSED,
};

use crate::{
    model::{
        api::{Stall, named},
        kubelet::{BAD_IMAGE, claim_of, node_of},
        redpanda::Disk,
    },
    rng::Rng,
    schedule::Sim,
};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    NewImage,
    BadImage,
    Scale,
    RestartingProperty,
    LiveProperty,
    Pause,
    DeleteCluster,
    DeleteBroker,
    DecommissionByHand,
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

const ODDS: [(Fault, usize); 21] = [
    (Fault::NewImage, 12),
    (Fault::BadImage, 3),
    (Fault::Scale, 10),
    (Fault::RestartingProperty, 4),
    (Fault::LiveProperty, 1),
    (Fault::Pause, 1),
    (Fault::DeleteCluster, 2),
    (Fault::DeleteBroker, 4),
    (Fault::DecommissionByHand, 1),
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
        rng.weighted(&ODDS).unwrap_or(Self::NewImage)
    }

    /// The fault that a seed's schedule begins with.
    pub fn opening(seed: u64) -> Self {
        Self::draw(&mut Rng(!seed))
    }
}

impl Sim {
    pub fn strike(&mut self) {
        let fault = Fault::draw(&mut self.rng);
        self.strike_with(fault);
    }

    pub fn strike_with(&mut self, fault: Fault) {
        self.faults_left -= 1;
        let target = self.strike_spec(fault).or_else(|| self.strike_controller(fault));
        let target = target.or_else(|| self.strike_broker(fault));
        note!(self, "FAULT {fault:?} {}", target.as_deref().unwrap_or("(no target)"));
        self.settle();
    }

    fn strike_spec(&mut self, fault: Fault) -> Option<String> {
        let (spec, serial) = (&mut self.manifest.spec, self.rng.below(3));
        match fault {
            Fault::NewImage => spec.image = Some(format!("redpanda:{}", self.api.version)),
            Fault::BadImage => spec.image = Some(BAD_IMAGE.into()),
            Fault::Scale => {
                let change = self.rng.pick(&[-2, -1, -1, 1, 1, 2])?;
                spec.replicas = spec.replicas.saturating_add_signed(*change).clamp(1, 5);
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
                self.api.cluster()?;
                // The person decides at the last moment to keep the data.
                self.manifest.annotations_mut().remove(DELETION_POLICY);
                self.apply();
                let cluster = self.api.cluster()?.clone();
                self.api.delete(&*cluster);
                self.checker.was_deleted = true;
                return Some(String::new());
            }
            _ => return None,
        }
        self.apply();
        Some(format!("{} replicas", self.manifest.spec.replicas))
    }

    fn strike_controller(&mut self, fault: Fault) -> Option<String> {
        match fault {
            Fault::CrashClusterController => self.crash_cluster_controller(),
            Fault::CrashBrokerController => self.crash_broker_controller(),
            Fault::StallWatches => {
                let (until, kinds) =
                    (self.now + self.rng.between(3, 30), [(); 4].map(|()| self.rng.one_in(2)));
                let (whose, watches) = match self.rng.one_in(2) {
                    true => ("cluster", &mut self.cluster.watches),
                    false => ("broker", &mut self.brokers.watches),
                };
                watches.stall = Some(Stall { at: watches.read(&self.api), until, kinds });
                return Some(format!("of the {whose} controller, {kinds:?}, until {until}"));
            }
            _ => return None,
        }
        Some(String::new())
    }

    pub fn crash_cluster_controller(&mut self) {
        self.cluster.restart(self.now + self.rng.between(0, 15));
        note!(self, "the cluster controller is down until {}", self.cluster.starts_at);
    }

    pub fn crash_broker_controller(&mut self) {
        self.brokers.restart(self.now + self.rng.between(0, 15));
        note!(self, "the broker controller is down until {}", self.brokers.starts_at);
    }

    fn strike_broker(&mut self, fault: Fault) -> Option<String> {
        let (pod, now) = (self.rng.pick(&self.api.pods)?.clone(), self.now);
        let (name, node, until) = (pod.name_any(), node_of(&pod)?, now + self.rng.between(2, 70));
        let machine = &mut self.machines[node];
        match fault {
            Fault::DeleteBroker => {
                let broker = named(&self.api.brokers, &name)?.clone();
                self.api.delete(&*broker);
            }
            // With no broker to spare, it would rightly wait for ever.
            Fault::DecommissionByHand
                if self.manifest.spec.replicas > 3 && !self.checker.has_manual_leaver =>
            {
                self.checker.has_manual_leaver = true;
                self.api.edit(&name, |broker: &mut Broker| broker.spec.decommission = true);
            }
            Fault::DeletePod => self.api.delete(&*pod),
            Fault::DeleteClaim => {
                let claim = named(&self.api.claims, claim_of(&pod))?.clone();
                self.api.delete(&*claim);
                self.api.delete(&*pod);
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
        self.checker.struck_at = now;
        Some(format!("{name}, until {until} if it lasts"))
    }

    fn wipe(&mut self, node: usize) {
        self.machines[node].kill(self.now + 2);
        self.machines[node].disk = Disk::default();
    }

    /// No fault lasts any longer.
    pub fn is_undisturbed(&self) -> bool {
        let (cluster, brokers) = (&self.cluster, &self.brokers);
        let ends = self.machines.iter().map(|machine| machine.off.1.max(machine.hidden_until));
        ends.chain([cluster.starts_at, brokers.starts_at]).all(|end| end < self.now)
            && !cluster.watches.is_stalled(self.now - 1)
            && !brokers.watches.is_stalled(self.now - 1)
    }
}
