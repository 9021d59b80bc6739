//! The cluster controller: it reports from caches, and acts on live reads.

use std::sync::Arc;

use quorate_cluster_controller::{
    plan::{Plan, Step, plan},
    secure::Security,
    world::{Freshness, Objects, Placement, Probe, Site, Survey, World},
};
use quorate_core::{EtcdCluster, EtcdClusterStatus, Reason, Write};

use super::{Worker, monitor::Monitor};
use crate::{
    Safeguard, describe,
    model::{
        api::{Cache, Conflict, Store, name, uid},
        etcd::{Disk, Etcd},
        timestamp,
    },
    schedule::Sim,
};

const PLACEMENT_LIFETIME: i64 = 10;
static SITE: Site = Site { domain: String::new(), namespace: String::new(), agent_image: String::new() };

/// Everything here is lost in a crash.
#[derive(Clone)]
pub struct ClusterDriver {
    pub cache: Cache,
    /// It does nothing before this.
    pub starts_at: i64,
    monitor: Option<Monitor>,
    worker: Worker,
    placement: Option<(i64, Placement)>,
    failure: Option<&'static str>,
    /// The changes of cache and monitor that the last pass saw, and when the next is due regardless.
    seen: (u64, u64),
    next_pass: i64,
}

impl ClusterDriver {
    pub fn new(store: &Store, starts_at: i64) -> Self {
        Self {
            cache: Cache::new(store),
            starts_at,
            monitor: None,
            worker: Worker::default(),
            placement: None,
            failure: None,
            seen: (0, 0),
            next_pass: starts_at,
        }
    }

    fn changes(&self) -> (u64, u64) {
        (self.cache.changes, self.monitor.as_ref().map_or(0, |monitor| monitor.changes))
    }

    pub fn may_report(&self, now: i64) -> bool {
        self.starts_at <= now && (self.seen != self.changes() || self.next_pass <= now)
    }

    pub fn may_act(&self, now: i64) -> bool {
        self.worker.may_act(now)
    }
}

enum Failure {
    Outdated,
    Reported(&'static str),
}

impl From<Conflict> for Failure {
    fn from(_: Conflict) -> Self {
        Self::Outdated
    }
}

fn ask<'a>(etcd: &'a Etcd, hidden: &'a [String]) -> impl Fn(&str) -> Probe {
    move |pod| if hidden.iter().any(|uid| uid == pod) { Probe::default() } else { etcd.probe(pod) }
}

impl Sim {
    pub fn poll(&mut self) {
        if let Some(monitor) = &mut self.cluster.monitor {
            monitor.poll(self.now, ask(&self.etcd, &self.hidden));
        }
    }

    pub fn plan_cluster(&self, cluster: &EtcdCluster, objects: &Objects, survey: Option<&Survey>) -> Plan {
        let ClusterDriver { monitor, placement, failure, .. } = &self.cluster;
        let nothing = Survey::default();
        self.plans.set(self.plans.get() + 1);
        plan(&World {
            cluster,
            objects,
            survey: survey.or(monitor.as_ref().map(|monitor| &monitor.recent)).unwrap_or(&nothing),
            security: &Security::default(),
            site: &SITE,
            placement: placement
                .as_ref()
                .filter(|(at, _)| self.now < at + PLACEMENT_LIFETIME)
                .map(|(_, p)| p),
            failure: failure.map(|message| (Reason::RequestFailed, message)),
            is_namespace_terminating: false,
            now: timestamp(self.now),
        })
    }

    pub fn report_cluster(&mut self) {
        let ClusterDriver { cache, monitor, .. } = &mut self.cluster;
        let monitor = monitor.get_or_insert_with(|| Monitor::new(cache.store.is_formed(), self.now));
        let has_new_target = monitor.follow(cache.store.objects.pods_to_probe());
        monitor.warm(self.now);
        // The first probe of a Pod is usually back before the pass gets far.
        if has_new_target && !self.is_unlucky(4) {
            self.poll();
        }
        self.cluster.seen = self.cluster.changes();
        // The watch may be far behind, and status must not wait for it.
        if self.publish(&self.cluster.cache.store.cluster.clone()).is_err() {
            _ = self.publish(&self.api.cluster.clone());
        }
    }

    fn publish(&mut self, cluster: &EtcdCluster) -> Result<(), Conflict> {
        let plan = self.plan_cluster(cluster, &self.cluster.cache.store.objects, None);
        let driver = &mut self.cluster;
        driver.worker.wanted = !plan.steps.is_empty() || self.without.is_some_and(Safeguard::acts_unasked);
        let routine = if plan.is_settled { 300 } else { 60 };
        driver.next_pass = self.now + plan.again_in.map_or(routine, |pause| pause.as_secs() as i64);
        if !driver.worker.wanted && driver.failure.take().is_some() {
            driver.next_pass = self.now;
        }
        if cluster.status.as_ref() == Some(&plan.status) {
            return Ok(());
        }
        let before = self.api.cluster.clone();
        self.write_status(cluster, plan.status)?;
        self.check_report(&before);
        if self.trace.is_some() && describe::status(&before) != describe::status(&self.api.cluster) {
            note!(self, "status: {}", describe::status(&self.api.cluster));
        }
        Ok(())
    }

    fn write_status(&mut self, seen: &EtcdCluster, status: EtcdClusterStatus) -> Result<(), Conflict> {
        let live = &self.api.cluster;
        if self.is_conditional() && seen.metadata.resource_version != live.metadata.resource_version {
            return Err(Conflict);
        }
        let (metadata, spec) = (live.metadata.clone(), live.spec.clone());
        self.api.cluster = Arc::new(EtcdCluster { metadata, spec, status: Some(status) });
        self.api.edit_cluster(|_| {});
        Ok(())
    }

    pub fn act_on_cluster(&mut self) {
        self.cluster.worker.is_acting = true;
        let outcome = self.try_to_act();
        // A crash on the way has left a new driver, which knows nothing of this.
        let driver = &mut self.cluster;
        if driver.worker.is_acting {
            driver.worker.finish(matches!(outcome, Ok(true)), self.now);
            driver.next_pass = self.now;
            match outcome {
                Ok(_) => driver.failure = None,
                Err(Failure::Reported(message)) => driver.failure = Some(message),
                Err(Failure::Outdated) => {}
            }
        }
    }

    /// Lets the world move, and fails if that took the controller with it.
    fn pause_action(&mut self) -> Result<(), Failure> {
        self.meanwhile();
        if self.cluster.worker.is_acting { Ok(()) } else { Err(Failure::Outdated) }
    }

    /// Returns whether there was anything to do.
    fn try_to_act(&mut self) -> Result<bool, Failure> {
        let mut truth = self.api.clone();
        self.pause_action()?;
        truth.cluster = self.api.cluster.clone();
        let forged = self.forge_objects(&truth);
        let Store { cluster, objects, .. } = forged.as_ref().unwrap_or(&truth);

        let mut steps = self.plan_cluster(cluster, objects, None).steps;
        if steps.contains(&Step::Locate) {
            self.cluster.placement = Some((self.now, self.locate(objects)));
            steps = self.plan_cluster(cluster, objects, None).steps;
        }
        if steps.contains(&Step::Confirm) || self.without.is_some_and(Safeguard::acts_unasked) {
            self.pause_action()?;
            let mut survey = self.survey();
            self.forge_survey(&mut survey, &truth);
            steps = self.plan_cluster(cluster, objects, Some(&survey)).steps;
            if self.without == Some(Safeguard::Slot) {
                self.choose_again(&mut steps, cluster, objects, &survey);
            }
        }
        self.check_cluster_steps(&truth, &steps);

        self.rng.shuffle(&mut steps);
        let mut outcome = Ok(!steps.is_empty());
        for step in steps {
            self.pause_action()?;
            let what = self.trace.is_some().then(|| describe::cluster_step(&step, &self.etcd));
            let mut result = self.execute(cluster, step);
            let verdict = match result {
                Ok(()) => "done",
                Err(Failure::Outdated) => "outdated",
                Err(Failure::Reported(words)) => words,
            };
            note!(self, "cluster controller: {}: {verdict}", what.unwrap_or_default());
            self.settle();
            if self.is_unlucky(25) {
                note!(self, "FAULT the reply is lost");
                result = Err(Failure::Reported("no answer in time"));
            } else if self.is_unlucky(25) {
                self.crash_cluster_controller();
            }
            if let Err(failure) = result
                && !matches!(outcome, Err(Failure::Reported(_)))
            {
                outcome = Err(failure);
            }
        }
        outcome
    }

    fn survey(&mut self) -> Survey {
        let Some(monitor) = &mut self.cluster.monitor else { return Survey::default() };
        if self.without == Some(Safeguard::FreshSurvey) {
            return Survey { freshness: Freshness::Fresh, ..monitor.recent.clone() };
        }
        monitor.fresh(self.now, ask(&self.etcd, &self.hidden))
    }

    fn locate(&self, objects: &Objects) -> Placement {
        let stranded =
            objects.claims.iter().filter(|c| self.etcd.disks.get(uid(&***c)) == Some(&Disk::Stranded));
        Placement {
            zones: (0..4).map(|node| (format!("node{node}"), Some(format!("zone{}", node % 3)))).collect(),
            stranded: stranded.map(|claim| name(&**claim).into()).collect(),
        }
    }

    fn execute(&mut self, cluster: &EtcdCluster, step: Step) -> Result<(), Failure> {
        let (now, conditional) = (self.now, self.is_conditional());
        match step {
            Step::Confirm | Step::Locate => return Err(Failure::Outdated),
            Step::Record(status) => self.write_status(cluster, *status)?,
            Step::Member(write) => self.api.write(write, now, conditional)?,
            Step::Service(write) => self.api.write(write, now, conditional)?,
            Step::Budget(write) => self.api.write(write, now, conditional)?,
            Step::Pod(write) => self.api.write(write, now, conditional)?,
            Step::Claim(write) => self.api.write(write, now, conditional)?,
            Step::Attach { pod, container } => self.attach(&pod, *container)?,
            Step::Policy(_)
            | Step::Cluster(_)
            | Step::Secure(_)
            | Step::Auth { .. }
            | Step::Answer { .. }
            | Step::Start { .. }
            | Step::Cancel(_)
            | Step::ConfigMap(_) => {
                return Err(Failure::Reported("no spec in the model asks for this"));
            }
            Step::Restart(pod) => {
                let uid = uid(&*pod).to_owned();
                self.api.write(Write::Delete(pod), now, conditional)?;
                self.note_restart(&uid);
                self.etcd.stop(&uid);
            }
            Step::Etcd { via, call } => {
                if !self.cluster.monitor.as_ref().is_some_and(|m| m.recent.probes.contains_key(&via)) {
                    return Err(Failure::Outdated);
                }
                if self.hidden.contains(&via) {
                    return Err(Failure::Reported("etcd did not answer in time"));
                }
                self.etcd.call(&via, &call, now).map_err(Failure::Reported)?;
            }
        }
        Ok(())
    }
}
