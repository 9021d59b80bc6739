//! One schedule: a storm of faults and edits, and then a calm in which the cluster must settle.

use std::{num::NonZero, ops::Range, panic::resume_unwind, thread};

use anyhow::{Result, ensure};
use kube::ResourceExt;
use quorate_core::{ConditionType, Write, broker_cluster::BrokerCluster};
use quorate_redpanda::Properties;
use serde_json::json;

use crate::{
    Ending, Fault, Safeguard, Violation,
    check::Checker,
    drivers::{broker::BrokerDriver, cluster::ClusterDriver},
    model::{api::Store, kubelet::Machine, redpanda::Group},
    rng::Rng,
};

const SIZES: [(u8, usize); 4] = [(1, 1), (2, 1), (3, 6), (4, 2)];
/// More rounds than this in one second wait for the next.
const ROUNDS: usize = 12;
/// Longer than every wait in the controllers, and then a roll of every broker.
const CALM_SECONDS: i64 = 1200;

pub struct Outcome {
    pub seed: u64,
    pub result: Result<Ending, Violation>,
    pub plans: u64,
    /// Empty, unless the schedule was replayed.
    pub trace: Vec<String>,
}

pub struct Simulator {
    /// For each size, a new cluster and one that has settled, so that most schedules skip the founding.
    starts: Vec<[Sim; 2]>,
}

impl Simulator {
    pub fn new() -> Result<Self> {
        let start = |(replicas, _)| {
            let new = Sim::new(replicas)?;
            let mut settled = new.clone();
            settled.calm();
            let ending = settled.check_ending();
            ensure!(ending == Ok(Ending::Ready), "a cluster of {replicas} with no fault: {ending:?}");
            Ok([new, settled])
        };
        Ok(Self { starts: SIZES.into_iter().map(start).collect::<Result<_>>()? })
    }

    pub fn run(&self, seed: u64, without: Option<Safeguard>) -> Outcome {
        self.schedule(seed, without, None)
    }

    pub fn replay(&self, seed: u64, without: Option<Safeguard>) -> Outcome {
        self.schedule(seed, without, Some(Vec::new()))
    }

    /// Runs a schedule for each seed, on every core.
    pub fn run_all(&self, seeds: Range<u64>, without: Option<Safeguard>) -> Vec<Outcome> {
        let cores = thread::available_parallelism().map_or(1, NonZero::get);
        let share =
            |core| seeds.clone().skip(core).step_by(cores).map(|seed| self.run(seed, without)).collect();
        let mut outcomes: Vec<Outcome> = thread::scope(|scope| {
            let threads: Vec<_> =
                (0..cores).map(|core| scope.spawn(move || -> Vec<_> { share(core) })).collect();
            threads
                .into_iter()
                .flat_map(|thread| thread.join().unwrap_or_else(|e| resume_unwind(e)))
                .collect()
        });
        outcomes.sort_by_key(|outcome| outcome.seed);
        outcomes
    }

    fn schedule(&self, seed: u64, without: Option<Safeguard>, trace: Option<Vec<String>>) -> Outcome {
        let mut rng = Rng(seed);
        let sizes: Vec<_> = SIZES.iter().enumerate().map(|(index, (_, weight))| (index, *weight)).collect();
        let (size, is_new) = (rng.weighted(&sizes).unwrap_or_default(), rng.one_in(6));
        let mut sim = self.starts[size][usize::from(!is_new)].clone();
        (sim.rng, sim.trace, sim.without, sim.plans) = (rng, trace, without, 0);
        sim.choose_pace();
        note!(sim, "a cluster of {}, new: {is_new}, {}", SIZES[size].0, json!(sim.pace));

        sim.faults_left = sim.rng.between(1, 5);
        sim.strike_with(Fault::opening(seed));
        while sim.faults_left > 0 && sim.checker.violation.is_none() {
            let seconds = sim.rng.between(1, 4);
            sim.tick(seconds);
            if sim.is_unlucky(4) {
                sim.strike();
            }
        }
        sim.calm();
        let result = sim.check_ending();
        Outcome { seed, result, plans: sim.plans, trace: sim.trace.unwrap_or_default() }
    }
}

#[derive(Clone)]
pub struct Sim {
    pub now: i64,
    pub rng: Rng,
    pub api: Store,
    pub machines: Vec<Machine>,
    /// Every cluster that has been founded.
    pub groups: Vec<Group>,
    /// The stand-in's own properties.
    pub pace: Properties,
    /// What the person last applied.
    pub manifest: BrokerCluster,
    pub cluster: ClusterDriver,
    pub brokers: BrokerDriver,
    pub faults_left: i64,
    pub checker: Checker,
    pub without: Option<Safeguard>,
    pub plans: u64,
    pub trace: Option<Vec<String>>,
    /// Some action is waiting for [`meanwhile`](Self::meanwhile).
    is_nested: bool,
}

impl Sim {
    fn new(replicas: u8) -> Result<Self> {
        // Most of a plan's time goes to Pod templates, so what the model never reads is taken out.
        let container = json!({"name": "redpanda", "command": null, "ports": null, "readinessProbe": null,
            "resources": null, "securityContext": null, "volumeMounts": null});
        let pod = json!({"containers": [container], "initContainers": null, "securityContext": null,
            "topologySpreadConstraints": null, "volumes": null});
        let spec = json!({"replicas": replicas, "image": "redpanda:0", "storage": {"size": "1Gi"},
            "podTemplate": {"spec": pod}});
        let mut manifest = BrokerCluster::new("rp", serde_json::from_value(spec)?);
        manifest.metadata.namespace = Some("ns".into());
        crate::sabotage::cascade(&mut manifest.metadata);
        let mut api = Store::default();
        _ = api.write(&Write::create(manifest.clone()));
        Ok(Self {
            now: 0,
            rng: Rng(0),
            api,
            machines: Vec::new(),
            groups: Vec::new(),
            pace: Properties::new(),
            manifest,
            cluster: ClusterDriver::default(),
            brokers: BrokerDriver::default(),
            faults_left: 0,
            checker: Checker::default(),
            without: None,
            plans: 0,
            trace: None,
            is_nested: false,
        })
    }

    fn choose_pace(&mut self) {
        for (name, seconds) in [("drain", [0, 3]), ("move", [2, 15]), ("recovery", [7, 25])] {
            let milliseconds = seconds[self.rng.below(2)] * 1000;
            self.pace.insert(format!("stand_in_{name}_ms"), milliseconds.into());
        }
        self.pace.insert("stand_in_restart_probes".into(), self.rng.one_in(2).into());
        self.groups.iter_mut().for_each(|group| group.cluster.config.extend(self.pace.clone()));
    }

    pub fn is_unlucky(&mut self, odds: usize) -> bool {
        self.faults_left > 0 && self.rng.one_in(odds)
    }

    /// Lets time pass, and then everyone do what they have to.
    pub fn tick(&mut self, seconds: i64) {
        self.advance(seconds);
        _ = (0..ROUNDS).find(|_| !self.round());
        self.check_status();
    }

    fn advance(&mut self, seconds: i64) {
        self.now += seconds;
        self.api.now = self.now;
        self.elect();
        self.settle();
    }

    /// Gives everyone a turn, in any order, and returns whether anyone had something to do.
    fn round(&mut self) -> bool {
        let version = self.api.version;
        self.run_kubernetes();
        let mut turns: Vec<_> = self.api.brokers.iter().map(|broker| Some(broker.name_any())).collect();
        turns.push(None);
        self.rng.shuffle(&mut turns);
        let mut has_acted = false;
        for turn in turns {
            has_acted |= match turn {
                Some(name) => self.report_broker(&name) | self.act_on_broker(&name),
                None => self.report_cluster() | self.act_on_cluster(),
            };
        }
        has_acted || version != self.api.version
    }

    /// The world does not stand still between a controller's read and each of its writes.
    pub fn meanwhile(&mut self) {
        if self.is_unlucky(30) {
            self.strike();
        }
        if self.is_unlucky(12) && !self.is_nested {
            self.is_nested = true;
            let seconds = self.rng.between(0, 1);
            self.advance(seconds);
            self.round();
            self.is_nested = false;
        }
    }

    /// Runs until the cluster is ready, or beyond repair, or out of time.
    fn calm(&mut self) {
        note!(self, "calm");
        self.put_spec_right();
        let (start, mut written_at) = (self.now, self.now);
        while self.checker.violation.is_none() && self.now < start + CALM_SECONDS {
            let (version, quiet) = (self.api.version, self.now - written_at);
            // While nothing is happening, time may as well go by in strides.
            self.tick(quiet.clamp(3, 20));
            self.follow_advice();
            if version != self.api.version {
                written_at = self.now;
            }
            let is_ready = self.api.condition(ConditionType::Ready).0 == "True";
            if (is_ready && quiet >= 20 && written_at < self.now && self.is_undisturbed())
                || (self.now > start + 60 && self.is_beyond_repair() && self.is_undisturbed())
            {
                return;
            }
        }
    }
}
