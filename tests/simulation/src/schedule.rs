//! One schedule: faults and edits, and then a quiet time in which the cluster must settle.

use std::collections::BTreeMap;

use quorate_core::EtcdCluster;
use quorate_simulation_kit::{Outcome, Rng, Server, Simulator, note};
use serde_json::json;

use crate::{
    Ending, Promise, Safeguard,
    check::Checker,
    controllers::{cluster::ClusterController, member::MemberController},
    faults::Faults,
    model::{
        api::{self, CLUSTER, NAMESPACE, Objects, Stored},
        etcd::Etcd,
        kubelet::Kubelet,
    },
};

const SIZES: [u8; 6] = [1, 2, 3, 3, 3, 5];
const DEADLINE_SECONDS: i64 = 40;
/// Longer than every grace period and deadline in the controllers.
const QUIET_SECONDS: i64 = 123;
/// Longer than the backoff after a failed defragmentation, and than two comparisons of hashes.
const QUIET_MAINTENANCE_SECONDS: i64 = 720;
/// Needing more turns than this to settle is a livelock.
const MAX_QUIET_TURNS: usize = 5000;

pub struct EtcdSimulator {
    without: Option<Safeguard>,
    /// Most schedules start from one of these, rather than spend their time on the same bootstrap.
    settled: Vec<Sim>,
}

impl Simulator for EtcdSimulator {
    const COMMAND: &'static str = "quorate-simulation";
    type Safeguard = Safeguard;
    type Ending = Ending;
    type Promise = Promise;

    fn new(without: Option<Safeguard>) -> Self {
        let settled = |replicas| {
            // The kubelet must remember each member's first start.
            let mut sim = Sim::new(replicas, without.filter(|without| *without == Safeguard::Sealing))?;
            sim.run_until_quiet();
            Some(sim)
        };
        Self { without, settled: SIZES.into_iter().filter_map(settled).collect() }
    }

    fn run(&self, seed: u64, trace: Option<Vec<String>>) -> Outcome<Self> {
        let mut rng = Rng::new(seed);
        let start = &self.settled[rng.below(self.settled.len())];
        let replicas = start.api.cluster().spec.replicas;
        let mut sim =
            rng.one_in(6).then(|| Sim::new(replicas, None)).flatten().unwrap_or_else(|| start.clone());
        (sim.rng, sim.trace, sim.without, sim.counts) = (rng, trace, self.without, BTreeMap::new());
        sim.api.ignores_versions = self.without == Some(Safeguard::ConditionalWrites);
        note!(
            sim,
            "a {} cluster of {replicas}",
            if sim.api.cluster().is_formed() { "settled" } else { "new" }
        );

        sim.run_with_faults();
        let mut ending = sim.check_ending();
        // The first recovery meets more faults. The second does not, and the third restores a snapshot.
        for attempt in 0..3 {
            if ending.needs_recovery() && sim.checker.violation.is_none() {
                sim.recover(attempt == 2);
                if attempt == 0 && sim.rng.one_in(2) {
                    sim.run_with_faults()
                } else {
                    sim.run_until_quiet()
                }
                ending = sim.check_ending();
            }
        }
        if ending.needs_recovery() {
            sim.violate(Promise::Converges, format!("a forced restore left the cluster {ending:?}"));
        }
        sim.check_silence();
        sim.count_recoveries();
        let result = sim.checker.violation.map_or(Ok(ending), Err);
        Outcome { seed, result, counts: sim.counts, trace: sim.trace.unwrap_or_default() }
    }
}

#[derive(Clone)]
pub struct Sim {
    pub now: i64,
    pub rng: Rng,
    pub api: Server,
    pub etcd: Etcd,
    pub kubelet: Kubelet,
    /// The UIDs of Pods that the controller cannot reach, though everyone else can.
    pub hidden: Vec<String>,
    pub cluster: ClusterController,
    pub members: MemberController,
    pub faults: Faults,
    pub checker: Checker,
    pub without: Option<Safeguard>,
    counts: BTreeMap<&'static str, u64>,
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
        let mut cluster = EtcdCluster::new(CLUSTER, serde_json::from_value(spec).ok()?);
        cluster.metadata.namespace = Some(NAMESPACE.into());
        let api = api::server(cluster);
        Some(Self {
            now: 0,
            rng: Rng::new(0),
            etcd: Etcd::default(),
            kubelet: Kubelet::default(),
            hidden: Vec::new(),
            cluster: ClusterController::new(&api, 0),
            members: MemberController::new(&api, 0),
            faults: Faults::none(&api),
            checker: Checker::default(),
            without,
            counts: BTreeMap::new(),
            trace: None,
            kube_seen: None,
            api,
        })
    }

    pub fn count(&mut self, what: &'static str) {
        *self.counts.entry(what).or_default() += 1;
    }

    fn run_with_faults(&mut self) {
        self.faults = Faults::choose(&mut self.rng, &self.api);
        while self.faults.are_active() && self.checker.violation.is_none() {
            self.turn_with_faults();
        }
        self.stop_faults();
        self.run_until_quiet();
    }

    pub fn is_unlucky(&mut self, odds: usize) -> bool {
        self.faults.are_active() && self.rng.one_in(odds)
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
        self.cluster.caches.follow(&self.api, self.now);
        self.members.caches.follow(&self.api, self.now);
        self.members.supervise(self.now);
    }

    /// Gives a turn to someone with something to do, and returns whether there was anyone.
    fn turn(&mut self) -> bool {
        self.refresh_caches();
        let now = self.now;
        // A pass of the cluster is the slowest of these, so it usually sees several changes at once.
        let mut actors = Vec::with_capacity(16);
        actors.extend((self.kube_seen != Some((self.api.version, now))).then_some((Actor::Kube, 30)));
        actors.extend(self.cluster.needs_pass(now).then_some((Actor::ClusterReport, 1)));
        actors.extend(self.cluster.worker.may_act(now).then_some((Actor::ClusterAction, 10)));
        for (index, task) in self.members.tasks.iter().enumerate() {
            actors.extend(task.worker.needs_pass(now).then_some((Actor::MemberReport(index), 8)));
            actors.extend(task.worker.may_act(now).then_some((Actor::MemberAction(index), 15)));
        }
        match self.rng.weighted(&actors) {
            None => return false,
            Some(Actor::Kube) => {
                self.kube_seen = Some((self.api.version, now));
                if !self.api.collect_garbage(now, false) || self.rng.one_in(2) {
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

    fn turn_with_faults(&mut self) {
        if self.rng.one_in(self.faults.interval) {
            self.inject_fault();
        } else if self.rng.one_in(40) || !self.turn() {
            let seconds = self.rng.between(1, 2);
            self.advance(seconds);
            if self.rng.one_in(3) {
                self.inject_fault();
            }
        }
    }

    /// The world does not stand still between a controller's read and each of its writes.
    pub fn meanwhile(&mut self) {
        if self.is_unlucky(20) {
            self.inject_fault();
        }
        if self.is_unlucky(8) {
            (0..self.rng.between(1, 6)).for_each(|_| self.turn_with_faults());
        }
    }

    pub fn advance(&mut self, seconds: i64) {
        // A pass takes milliseconds, so none is left waiting while a second goes by.
        self.refresh_caches();
        if self.cluster.needs_pass(self.now) {
            self.report_cluster();
        }
        self.check_available();
        self.now += seconds;
        self.lift_faults();
        self.settle();
        self.poll();
        self.finish_job();
        self.compare_hashes();
    }

    fn has_pending_maintenance(&self) -> bool {
        self.etcd
            .processes
            .iter()
            .any(|process| process.data.file_bytes > 0 || self.etcd.is_inconsistent(process.data.group))
    }

    /// Runs until nothing has been written for [`QUIET_SECONDS`].
    pub fn run_until_quiet(&mut self) {
        let (mut version, mut quiet) = (self.api.version, 0);
        for _ in 0..MAX_QUIET_TURNS {
            if self.checker.violation.is_some() {
                return;
            }
            if self.turn() {
                continue;
            }
            if version != self.api.version && !self.is_recovery_stuck() {
                (version, quiet) = (self.api.version, 0);
            }
            if quiet >= if self.has_pending_maintenance() { QUIET_MAINTENANCE_SECONDS } else { QUIET_SECONDS }
            {
                return;
            }
            // Nothing is happening, so time may as well go by in strides.
            let stride = quiet.clamp(1, QUIET_SECONDS / 3);
            self.advance(stride);
            quiet += stride;
        }
        self.violate(
            Promise::Settles,
            format!("still writing after {MAX_QUIET_TURNS} turns without a fault"),
        );
    }
}
