//! One schedule: a period of faults and edits, and then one without faults in which the cluster must converge.

use std::{cell::OnceCell, collections::BTreeMap};

use kube::ResourceExt;
use quorate_core::{ConditionExt, ConditionType, broker::Broker, broker_cluster::BrokerCluster};
use quorate_redpanda::Properties;
use quorate_runtime::Failure;
use quorate_simulation_kit::{Outcome, Rng, Server, Simulator, note};
use serde_json::json;

use crate::{
    check::{Checker, Ending, Promise},
    controllers::{
        broker::{self, BrokerProcess},
        cluster::{self, ClusterProcess},
    },
    faults::Fault,
    manifest::{POOLS, pool},
    model::{api, kubelet::Machine, redpanda::Group},
    safeguards::{Safeguard, cascade},
};

/// Brokers outside a pool and in one, and the weight of that shape.
const SIZES: [((u8, u8), usize); 6] =
    [((1, 0), 1), ((2, 0), 1), ((3, 0), 5), ((4, 0), 1), ((2, 1), 1), ((0, 3), 1)];
/// The last release without restart probes, and one with them.
const RELEASES: [&str; 2] = ["redpanda:v24.3.1", "redpanda:v25.1.1"];
/// More rounds than this in one second wait for the next.
const ROUNDS: usize = 12;
/// Longer than every wait in the controllers, followed by a roll of every broker.
const CONVERGENCE_SECONDS: i64 = 1200;

pub struct BrokerSimulator {
    /// For each size and release, a cluster that is ready. Most schedules start from one of these.
    starts: [[OnceCell<Sim>; RELEASES.len()]; SIZES.len()],
    without: Option<Safeguard>,
}

impl Simulator for BrokerSimulator {
    const COMMAND: &'static str = "quorate-broker-simulation";
    type Safeguard = Safeguard;
    type Ending = Ending;
    type Promise = Promise;

    fn new(without: Option<Safeguard>) -> Self {
        Self { starts: Default::default(), without }
    }

    fn run(&self, seed: u64, trace: Option<Vec<String>>) -> Outcome<Self> {
        let mut rng = Rng::new(seed);
        let sizes: Vec<_> = SIZES.iter().enumerate().map(|(index, (_, weight))| (index, *weight)).collect();
        let (size, is_new) = (rng.weighted(&sizes).unwrap_or_default(), rng.one_in(6));
        let release = rng.below(RELEASES.len());
        let new = || Sim::new(SIZES[size].0, RELEASES[release]);
        let ready = || {
            let mut sim = new();
            sim.converge();
            assert_eq!(
                sim.check_ending(),
                Ok(Ending::Ready),
                "a cluster of {:?} with no fault",
                SIZES[size].0
            );
            sim
        };
        let mut sim = if is_new { new() } else { self.starts[size][release].get_or_init(ready).clone() };
        (sim.rng, sim.trace, sim.without, sim.counts) = (rng, trace, self.without, BTreeMap::new());
        sim.choose_timing();
        note!(
            sim,
            "a cluster of {:?}, new: {is_new}, {:?}, {}",
            SIZES[size].0,
            sim.manifest.spec.image,
            json!(sim.timing)
        );

        sim.faults_left = sim.rng.between(1, 5);
        sim.inject(Fault::first(seed));
        while sim.faults_left > 0 && sim.checker.violation.is_none() {
            let seconds = sim.rng.between(1, 4);
            sim.tick(seconds);
            if sim.is_unlucky(4) {
                sim.inject_random();
            }
        }
        sim.converge();
        let result = sim.check_ending();
        Outcome { seed, result, counts: sim.counts, trace: sim.trace.unwrap_or_default() }
    }
}

#[derive(Clone)]
pub struct Sim {
    pub now: i64,
    pub rng: Rng,
    pub api: Server,
    pub machines: Vec<Machine>,
    /// Every Redpanda cluster that has formed.
    pub groups: Vec<Group>,
    /// The stand-in's properties for how long drains, moves and recovery take.
    pub timing: Properties,
    /// How long a deleted Pod keeps running.
    pub pre_stop_seconds: i64,
    /// What the user last applied.
    pub manifest: BrokerCluster,
    pub cluster: ClusterProcess,
    /// When the cluster controller last probed in the background.
    pub probed_at: i64,
    pub brokers: BrokerProcess,
    pub faults_left: i64,
    pub checker: Checker,
    pub without: Option<Safeguard>,
    pub counts: BTreeMap<&'static str, u64>,
    pub trace: Option<Vec<String>>,
    /// Some action is waiting for [`meanwhile`](Self::meanwhile).
    is_nested: bool,
}

impl Sim {
    fn new((replicas, pooled): (u8, u8), image: &str) -> Self {
        // Most of a plan's time goes to Pod templates, so what the model never reads is taken out.
        let container = json!({"name": "redpanda", "command": null, "ports": null, "readinessProbe": null,
            "resources": null, "securityContext": null, "volumeMounts": null});
        let pod = json!({"containers": [container], "initContainers": null, "securityContext": null,
            "topologySpreadConstraints": null, "volumes": null});
        let (plain, pools) =
            (json!({"plaintext": {}}), Vec::from_iter((pooled > 0).then(|| pool(POOLS[0], pooled))));
        let spec = json!({"replicas": replicas, "pools": pools, "image": image, "storage": {"size": "1Gi"},
            "tls": {"client": plain, "peer": plain}, "auth": {"enabled": false}, "podTemplate": {"spec": pod}});
        #[expect(clippy::expect_used, reason = "the spec is a constant")]
        let mut manifest = BrokerCluster::new("rp", serde_json::from_value(spec).expect("a valid spec"));
        manifest.metadata.namespace = Some("ns".into());
        cascade(&mut manifest.metadata);
        let mut api = api::new();
        api.create(manifest.clone(), 0);
        Self {
            cluster: ClusterProcess::new(&api),
            brokers: BrokerProcess::new(&api),
            probed_at: 0,
            now: 0,
            rng: Rng::new(0),
            api,
            machines: Vec::new(),
            groups: Vec::new(),
            timing: Properties::new(),
            pre_stop_seconds: 0,
            manifest,
            faults_left: 0,
            checker: Checker::default(),
            without: None,
            counts: BTreeMap::new(),
            trace: None,
            is_nested: false,
        }
    }

    fn choose_timing(&mut self) {
        for (name, seconds) in [("drain", [0, 3]), ("move", [2, 15]), ("recovery", [7, 25])] {
            let milliseconds = seconds[self.rng.below(2)] * 1000;
            self.timing.insert(format!("stand_in_{name}_ms"), milliseconds.into());
        }
        self.pre_stop_seconds = [0, 10][self.rng.below(2)];
        self.groups.iter_mut().for_each(|group| group.cluster.config.extend(self.timing.clone()));
    }

    pub fn is_unlucky(&mut self, odds: usize) -> bool {
        self.faults_left > 0 && self.rng.one_in(odds)
    }
    /// A step can succeed and its reply be lost.
    pub fn maybe_lose_reply(&mut self, result: Result<(), Failure>) -> Result<(), Failure> {
        if self.is_unlucky(25) { Err(Failure::failed("the reply was lost")) } else { result }
    }

    pub fn count(&mut self, what: &'static str) {
        *self.counts.entry(what).or_default() += 1;
    }

    /// Lets time pass, and then runs Kubernetes and the controllers until they are idle.
    pub fn tick(&mut self, seconds: i64) {
        self.advance(seconds);
        _ = (0..ROUNDS).find(|_| !self.round());
        self.check_status();
    }

    fn advance(&mut self, seconds: i64) {
        self.now += seconds;

        self.elect();
        self.settle();
    }

    /// Gives everyone a turn, in any order, and returns whether anyone had something to do.
    fn round(&mut self) -> bool {
        let version = self.api.version;
        self.run_kubernetes();
        let mut turns: Vec<_> =
            self.api.all::<Broker>().iter().map(|broker| Some(broker.name_any())).collect();
        turns.push(None);
        self.rng.shuffle(&mut turns);
        let mut has_acted = false;
        for turn in turns {
            has_acted |= match turn {
                Some(name) => broker::turn(self, &name),
                None => cluster::turn(self),
            };
        }
        has_acted || version != self.api.version
    }

    /// Lets other things happen between a controller's reads and writes.
    pub fn meanwhile(&mut self) {
        if self.is_unlucky(30) {
            self.inject_random();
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
    fn converge(&mut self) {
        note!(self, "no more faults");
        self.fix_spec();
        let (start, mut written_at) = (self.now, self.now);
        while self.checker.violation.is_none() && self.now < start + CONVERGENCE_SECONDS {
            let (version, quiet) = (self.api.version, self.now - written_at);
            // While nothing is happening, time advances in larger steps.
            self.tick(quiet.clamp(3, 20));
            self.follow_advice();
            if version != self.api.version {
                written_at = self.now;
            }
            let is_ready = api::condition(&self.api, ConditionType::Ready).is_some_and(|it| it.is_true());
            if (is_ready && quiet >= 20 && written_at < self.now && self.is_undisturbed())
                || (self.now > start + 60 && self.is_beyond_repair() && self.is_undisturbed())
            {
                return;
            }
        }
    }
}
