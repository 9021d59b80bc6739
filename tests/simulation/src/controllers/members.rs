//! The cluster controller's [`Etcd`], on the model: probes, calls, jobs and the comparison of hashes.

use std::{
    cell::Cell,
    collections::BTreeMap,
    sync::{Arc, Mutex},
    time::Duration,
};

use quorate_cluster_controller::{
    etcd::{Etcd, finish_job},
    memory::Memory,
    observations::{Job, Probe},
    plan::Call,
    probe::{Answer, Comparison, Endpoint, Request, Schedule},
};
use quorate_core::EtcdCluster;
use quorate_etcd::{Error, Password};
use quorate_pki::{Access, Login, Refresh};
use quorate_runtime::lock;
use quorate_simulation_kit::{Client, instant, note, run};

use super::world::Turn;
use crate::{Safeguard, schedule::Sim};

/// What the controller keeps for the cluster, and what its background tasks are doing.
pub struct Background {
    pub memory: Arc<Mutex<Memory>>,
    pub schedules: BTreeMap<String, Schedule>,
    /// With its Pod, and when it starts and ends.
    job: Option<(Job, String, i64, i64)>,
    comparison: Comparison,
    next_comparison: i64,
}

impl Clone for Background {
    fn clone(&self) -> Self {
        Self {
            memory: Arc::new(lock(&self.memory).clone().into()),
            schedules: self.schedules.clone(),
            job: self.job.clone(),
            comparison: self.comparison.clone(),
            next_comparison: self.next_comparison,
        }
    }
}

impl Background {
    pub fn new(cluster: &EtcdCluster, now: i64) -> Self {
        Self {
            memory: Arc::new(Memory::new(cluster, instant(now)).into()),
            schedules: BTreeMap::new(),
            job: None,
            comparison: Comparison::default(),
            next_comparison: now + Comparison::first_pause(0.0).as_secs().cast_signed(),
        }
    }
}

pub struct Members<'a, 'w, 's> {
    client: &'a Client<'w, Turn<'s>>,
    memory: &'a Mutex<Memory>,
    has_paused: Cell<bool>,
}

impl<'a, 'w, 's> Members<'a, 'w, 's> {
    pub fn new(client: &'a Client<'w, Turn<'s>>, memory: &'a Mutex<Memory>) -> Self {
        Self { client, memory, has_paused: Cell::new(false) }
    }
}

impl Etcd for Members<'_, '_, '_> {
    fn follow(&self, endpoints: &BTreeMap<String, Endpoint>, _: Option<Access>) {
        let sim = &mut *self.client.world().sim;
        let Some(Background { schedules, .. }) = &mut sim.cluster.background else { return };
        schedules.retain(|pod, _| endpoints.contains_key(pod));
        let known = schedules.len();
        for pod in endpoints.keys() {
            schedules.entry(pod.clone()).or_insert_with(|| Schedule::new(pod, instant(0), instant(sim.now)));
        }
        // The first probe of a Pod is usually back before the pass gets far.
        if schedules.len() > known && !sim.is_unlucky(4) {
            sim.poll();
        }
    }

    fn set_passwords(&self, _: &[Password]) {}

    fn login(&self) -> Login {
        Login::Untried
    }

    async fn probe(&self, pod: &str, _: Duration) -> Probe {
        let mut turn = self.client.world();
        // The members are probed together, some time after the objects were read.
        if !self.has_paused.replace(true) {
            _ = turn.pause();
        }
        let now = instant(turn.sim.now);
        if turn.sim.without == Some(Safeguard::FreshProbes) {
            return lock(self.memory).probes.latest(pod, now);
        }
        let probe = turn.sim.probe(pod);
        lock(self.memory).probes.record(pod, now, now, probe.clone());
        turn.sim.forge_probe(pod, probe)
    }

    async fn call(&self, pod: &str, call: &Call) -> Option<Result<(), Error>> {
        let sim = &mut *self.client.world().sim;
        sim.cluster.background.as_ref()?.schedules.get(pod)?;
        if sim.hidden.iter().any(|hidden| hidden == pod) {
            return Some(Err(Error::Timeout));
        }
        Some(sim.etcd.call(pod, call, sim.now).map_err(Error::refused))
    }

    fn start_job(&self, pod: &str, job: Job, _: Duration) -> bool {
        let sim = &mut *self.client.world().sim;
        let Some(background) = sim.cluster.background.as_mut().filter(|it| it.schedules.contains_key(pod))
        else {
            return false;
        };
        let ends_at = sim.now + sim.rng.between(1, 8);
        background.job = Some((job, pod.into(), sim.now, ends_at));
        sim.etcd.start_job(pod, job.task, ends_at);
        true
    }

    fn abort_job(&self) {
        self.client.world().sim.cluster.background.iter_mut().for_each(|background| background.job = None);
    }

    async fn serves_certificate(&self, _: &Refresh) -> bool {
        true
    }
}

impl Sim {
    fn probe(&self, pod: &str) -> Probe {
        if self.hidden.iter().any(|hidden| hidden == pod) { Probe::default() } else { self.etcd.probe(pod) }
    }

    /// Answers the requests that the members' schedules make in this second.
    pub fn poll(&mut self) {
        let Some(mut background) = self.cluster.background.take() else { return };
        let (now, mut memory) = (instant(self.now), lock(&background.memory));
        for (pod, schedule) in &mut background.schedules {
            while let Some(request) = schedule.next_request(&memory.probes, now, || true) {
                let probe = self.probe(pod);
                let answer = match request {
                    Request::Read(_) => Answer::Read { is_served: probe.reads() },
                    Request::HealthCheck(_) => Answer::HealthCheck {
                        is_healthy: probe.reads() && !probe.has_alarm(),
                        is_new_connection: false,
                    },
                    Request::Probe(_) => {
                        let reads = probe.reads();
                        memory.probes.record(pod, now, now, probe);
                        Answer::Probe { reads, is_ours: true, jitter: self.rng.below(600) as u32 }
                    }
                };
                if schedule.update(&mut memory.probes, Some(answer), now) {
                    self.cluster.worker.wake();
                }
            }
        }
        drop(memory);
        self.cluster.background = Some(background);
    }

    pub fn finish_job(&mut self) {
        let Some(background) = &mut self.cluster.background else { return };
        let Some((job, pod, started, _)) = background.job.take_if(|(.., ends_at)| *ends_at <= self.now)
        else {
            return;
        };
        let (memory, result) = (background.memory.clone(), self.etcd.finish_job(&pod, job.task, started));
        note!(self, "etcd: {:?} has ended", job.task);
        let mut turn = Turn::new(self, None, false);
        let client = &Client::new(&mut turn);
        _ = run(async {
            finish_job(&Members::new(client, &memory), &memory, &client, job, result).await;
            Ok(())
        });
        lock(&memory).maintenance.job = None;
        self.cluster.worker.wake();
    }

    pub fn compare_hashes(&mut self) {
        let Some(background) = self.cluster.background.as_mut().filter(|it| it.next_comparison <= self.now)
        else {
            return;
        };
        let reachable = background.schedules.keys().filter(|pod| !self.hidden.contains(pod));
        let serving: Vec<_> = reachable
            .filter_map(|pod| self.etcd.process(pod))
            .filter(|it| self.etcd.reads(it.data.id))
            .collect();
        let (log, counts) =
            (&mut lock(&background.memory).maintenance, (serving.len(), background.schedules.len()));
        let is_comparable =
            log.job.is_none() && serving.iter().all(|it| it.launch.version == serving[0].launch.version);
        let hashes = is_comparable.then(|| serving.iter().map(|it| (it.data.id, Some(it.hash()))).collect());
        let before = log.mismatch.clone();
        let pause = background.comparison.record(hashes, counts, 0, &mut log.mismatch);
        background.next_comparison = self.now + pause.as_secs().cast_signed();
        if log.mismatch != before {
            self.cluster.worker.wake();
        }
    }
}
