//! One schedule: a storm of faults and edits, and then a calm in which the cluster must settle.

use std::cell::Cell;

use quorate_core::EtcdCluster;
use serde_json::json;

use crate::{
    Ending, Promise, Safeguard, Violation,
    check::Checker,
    drivers::{cluster::ClusterDriver, member::MemberDriver},
    faults::Storm,
    model::{api::Store, etcd::Etcd, kubelet::Kubelet},
    rng::Rng,
};

const SIZES: [u8; 6] = [1, 2, 3, 3, 3, 5];
const DEADLINE_SECONDS: i64 = 40;
/// Longer than every grace and deadline in the controllers.
const QUIET_SECONDS: i64 = 123;
/// A calm that takes more turns than this is a livelock.
const CALM_TURNS: usize = 5000;

pub struct Outcome {
    pub seed: u64,
    pub result: Result<Ending, Violation>,
    pub faults: u64,
    pub plans: u64,
    /// Empty, unless the schedule was replayed.
    pub trace: Vec<String>,
}

pub struct Simulator {
    without: Option<Safeguard>,
    /// Most schedules start from one of these, rather than spend their time on the same bootstrap.
    settled: Vec<Sim>,
}

impl Simulator {
    pub fn new(without: Option<Safeguard>) -> Self {
        let settled = |replicas| {
            // Seals are the kubelet's to forget, from the first start on.
            let mut sim = Sim::new(replicas, without.filter(|without| *without == Safeguard::Sealing))?;
            sim.calm();
            Some(sim)
        };
        Self { without, settled: SIZES.into_iter().filter_map(settled).collect() }
    }

    pub fn run(&self, seed: u64) -> Outcome {
        self.schedule(seed, None)
    }

    pub fn replay(&self, seed: u64) -> Outcome {
        self.schedule(seed, Some(Vec::new()))
    }

    fn schedule(&self, seed: u64, trace: Option<Vec<String>>) -> Outcome {
        let mut rng = Rng(seed);
        let start = &self.settled[rng.below(self.settled.len())];
        let replicas = start.api.cluster.spec.replicas;
        let new = rng.one_in(6).then(|| Sim::new(replicas, None)).flatten();
        let mut sim = new.unwrap_or_else(|| start.clone());
        (sim.rng, sim.trace, sim.without, sim.plans) = (rng, trace, self.without, Cell::new(0));
        note!(sim, "a {} cluster of {replicas}", if sim.api.is_formed() { "settled" } else { "new" });

        sim.storm = Storm::brew(&mut sim.rng, &sim.api);
        while sim.storm.is_raging() && sim.checker.violation.is_none() {
            sim.stormy_turn();
        }
        sim.end_storm();
        sim.calm();
        let ending = sim.check_ending();
        sim.check_silence();
        let result = sim.checker.violation.map_or(Ok(ending), Err);
        Outcome {
            seed,
            result,
            faults: sim.storm.struck,
            plans: sim.plans.get(),
            trace: sim.trace.unwrap_or_default(),
        }
    }
}

#[derive(Clone)]
pub struct Sim {
    pub now: i64,
    pub rng: Rng,
    pub api: Store,
    pub etcd: Etcd,
    pub kubelet: Kubelet,
    /// The UIDs of Pods that the controller cannot reach, though everyone else can.
    pub hidden: Vec<String>,
    pub cluster: ClusterDriver,
    pub members: MemberDriver,
    pub storm: Storm,
    pub checker: Checker,
    pub without: Option<Safeguard>,
    pub plans: Cell<u64>,
    pub trace: Option<Vec<String>>,
    /// The API version and time at which the kubelets and the garbage collector last had nothing left to do.
    kube_seen: Option<(u64, i64)>,
}

#[derive(Clone, Copy)]
enum Actor {
    Kube,
    ClusterReport,
    ClusterAction,
    MemberReport(usize),
    MemberAction(usize),
}

impl Sim {
    fn new(replicas: u8, without: Option<Safeguard>) -> Option<Self> {
        let spec = json!({
            "replicas": replicas,
            "version": "3.6.11",
            "options": {"snapshotCount": 1},
            "progressDeadlineSeconds": DEADLINE_SECONDS,
        });
        let mut cluster = EtcdCluster::new("db", serde_json::from_value(spec).ok()?);
        cluster.metadata.namespace = Some("ns".into());
        let api = Store::new(cluster);
        Some(Self {
            now: 0,
            rng: Rng(0),
            etcd: Etcd::default(),
            kubelet: Kubelet::default(),
            hidden: Vec::new(),
            cluster: ClusterDriver::new(&api, 0),
            members: MemberDriver::new(&api, 0),
            storm: Storm::none(&api),
            checker: Checker::default(),
            without,
            plans: Cell::new(0),
            trace: None,
            kube_seen: None,
            api,
        })
    }

    pub fn is_conditional(&self) -> bool {
        self.without != Some(Safeguard::ConditionalWrites)
    }

    pub fn is_unlucky(&mut self, odds: usize) -> bool {
        self.storm.is_raging() && self.rng.one_in(odds)
    }

    /// Lets etcd react to whatever just happened. A client writes whenever it can.
    pub fn settle(&mut self) {
        let leaders = |sim: &Self| sim.etcd.groups.last().and_then(|group| group.leader);
        let before = leaders(self);
        self.etcd.settle(self.now, &mut self.rng);
        if leaders(self) != before {
            let leader = leaders(self).map(|id| crate::describe::member(&self.etcd, id));
            note!(self, "etcd: {} leads", leader.as_deref().unwrap_or("nobody"));
        }
        self.check_etcd();
        if let Some(group) = self.checker.group {
            self.etcd.write(group);
        }
    }

    fn refresh_caches(&mut self) {
        self.cluster.cache.follow(&self.api, self.now);
        self.members.cache.follow(&self.api, self.now);
        self.members.supervise(self.now);
    }

    /// Gives a turn to someone with something to do, and returns whether there was anyone.
    fn turn(&mut self) -> bool {
        self.refresh_caches();
        let now = self.now;
        // A pass of the cluster is the slowest of these, so it usually sees several changes at once.
        let mut actors = Vec::with_capacity(16);
        actors.extend((self.kube_seen != Some((self.api.version, now))).then_some((Actor::Kube, 30)));
        actors.extend(self.cluster.may_report(now).then_some((Actor::ClusterReport, 1)));
        actors.extend(self.cluster.may_act(now).then_some((Actor::ClusterAction, 10)));
        for (index, task) in self.members.tasks.iter().enumerate() {
            actors.extend(task.may_report.then_some((Actor::MemberReport(index), 8)));
            actors.extend(task.may_act(now).then_some((Actor::MemberAction(index), 15)));
        }
        match self.rng.weighted(&actors) {
            None => return false,
            Some(Actor::Kube) => {
                self.kube_seen = Some((self.api.version, now));
                if !self.api.collect(now, false) || self.rng.one_in(2) {
                    self.run_kubelets();
                }
            }
            Some(Actor::ClusterReport) => self.report_cluster(),
            Some(Actor::ClusterAction) => self.act_on_cluster(),
            Some(Actor::MemberReport(task)) => self.report_member(task),
            Some(Actor::MemberAction(task)) => self.act_on_member(task),
        }
        self.check_objects();
        true
    }

    fn stormy_turn(&mut self) {
        if self.rng.one_in(self.storm.pace) {
            self.strike();
        } else if self.rng.one_in(40) || !self.turn() {
            let seconds = self.rng.between(1, 2);
            self.advance(seconds);
            if self.rng.one_in(3) {
                self.strike();
            }
        }
    }

    /// The world does not stand still between a controller's read and each of its writes.
    pub fn meanwhile(&mut self) {
        if self.is_unlucky(20) {
            self.strike();
        }
        if self.is_unlucky(8) {
            (0..self.rng.between(1, 6)).for_each(|_| self.stormy_turn());
        }
    }

    pub fn advance(&mut self, seconds: i64) {
        // A pass takes milliseconds, so none is left waiting while a second goes by.
        self.refresh_caches();
        if self.cluster.may_report(self.now) {
            self.report_cluster();
        }
        self.check_available();
        self.now += seconds;
        self.lift_faults();
        self.settle();
        self.poll();
    }

    /// Runs until nothing has been written for [`QUIET_SECONDS`].
    pub fn calm(&mut self) {
        let (mut version, mut quiet) = (self.api.version, 0);
        for _ in 0..CALM_TURNS {
            if self.checker.violation.is_some() {
                return;
            }
            if self.turn() {
                continue;
            }
            if version != self.api.version {
                (version, quiet) = (self.api.version, 0);
            }
            if quiet >= QUIET_SECONDS {
                return;
            }
            // Nothing is happening, so time may as well go by in strides.
            let stride = quiet.clamp(1, QUIET_SECONDS / 3);
            self.advance(stride);
            quiet += stride;
        }
        self.violate(Promise::Settles, format!("still writing after {CALM_TURNS} turns without a fault"));
    }
}
