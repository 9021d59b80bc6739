//! The broker cluster controller and its monitor.

use std::{collections::BTreeMap, sync::Arc};

use k8s_openapi::api::core::v1::{Pod, PodCondition};
use kube::ResourceExt;
use quorate_broker_cluster_controller::{
    plan::{Plan, Step, plan},
    world::{Answer, Freshness, Objects, RestartProbes, Survey, World},
};
use quorate_core::{broker_cluster::BrokerCluster, metadata::is_terminating};
use quorate_redpanda::Error;
use quorate_redpanda_stand_in::Command;

use super::Worker;
use crate::{
    Safeguard, describe,
    model::{
        api::{Failure, Store, Watches, uid},
        timestamp,
    },
    schedule::Sim,
};

/// How long a good answer stands against slow or leaderless ones.
const WINDOW: i64 = 5;

/// Everything here is lost in a crash.
#[derive(Clone, Default)]
pub struct ClusterDriver {
    pub watches: Watches,
    pub starts_at: i64,
    /// Tells this process, and this cluster object, from those before.
    life: (u64, String),
    worker: Worker,
    /// The Pods that the monitor follows, and when it last asked them.
    pods: Vec<Arc<Pod>>,
    polled_at: Option<i64>,
    good: BTreeMap<String, (i64, Answer)>,
    survey: Survey,
}

impl ClusterDriver {
    pub fn restart(&mut self, starts_at: i64) {
        *self = Self { starts_at, life: (self.life.0 + 1, String::new()), ..Self::default() };
    }
}

impl Sim {
    fn plan_cluster(
        &mut self,
        cluster: &BrokerCluster,
        store: &Store,
        survey: &Survey,
        is_report: bool,
    ) -> Plan {
        self.plans += 1;
        let objects = &Objects {
            brokers: store.brokers.clone(),
            unreadable: Vec::new(),
            pods: store.pods.iter().map(|pod| self.believed(pod)).collect(),
            claims: store.claims.clone(),
            services: store.services.clone(),
            budgets: store.budgets.clone(),
            config_maps: store.config_maps.clone(),
        };
        let forged = self.forge_cluster(cluster);
        let (cluster, now) = (forged.as_ref().unwrap_or(cluster), timestamp(self.now));
        let failure = self.cluster.worker.failure().filter(|_| is_report);
        plan(&World {
            cluster,
            objects,
            survey,
            domain: "cluster.local",
            failure,
            now,
            is_namespace_terminating: false,
        })
    }

    /// Unready Pods show an outage too, so where old answers stand, the readiness of that time does as well.
    fn believed(&self, pod: &Arc<Pod>) -> Arc<Pod> {
        let mut pod = pod.clone();
        if self.without == Some(Safeguard::AnswersExpire) && self.cluster.good.contains_key(uid(&*pod)) {
            let ready = PodCondition { type_: "Ready".into(), status: "True".into(), ..Default::default() };
            Arc::make_mut(&mut pod).status.get_or_insert_default().conditions = Some(vec![ready]);
        }
        pod
    }

    /// Returns whether there was a pass to make.
    pub fn report_cluster(&mut self) -> bool {
        let cached = self.cluster.watches.read(&self.api);
        // A conflict is retried with the live object.
        let live =
            self.api.cluster().filter(|live| cached.cluster().is_some_and(|it| it.uid() == live.uid()));
        let Some(cluster) = live.filter(|_| self.cluster.starts_at <= self.now).cloned() else {
            return false;
        };
        if self.cluster.life.1 != uid(&*cluster) {
            let ClusterDriver { watches, starts_at, life, .. } = std::mem::take(&mut self.cluster);
            let life = (life.0, uid(&*cluster).into());
            self.cluster = ClusterDriver { watches, starts_at, life, ..ClusterDriver::default() };
        }
        self.monitor(&cluster, &cached);
        let brokers = cached.brokers.iter().map(|it| it.resource_version());
        let pods = cached.pods.iter().map(|it| it.resource_version());
        let claims = cached.claims.iter().map(|it| it.resource_version());
        let shared = cached.services.len() + cached.budgets.len() + cached.config_maps.len();
        let seen = brokers
            .chain(pods)
            .chain(claims)
            .chain([Some(shared.to_string()), cluster.resource_version()])
            .collect();
        if !self.cluster.worker.sees_news(seen) && self.now < self.cluster.worker.due {
            return false;
        }
        let plan = self.plan_cluster(&cluster, &cached, &self.cluster.survey.clone(), true);
        let worker = &mut self.cluster.worker;
        worker.is_wanted = !plan.steps.is_empty();
        worker.failure.take_if(|_| plan.steps.is_empty());
        worker.due = self.now + plan.again_in.map_or(60, |pause| pause.as_secs() as i64);
        if cluster.status.as_ref() != Some(&plan.status) {
            note!(self, "  cluster: {}", describe::conditions(&plan.status.conditions));
            self.api.edit(&cluster.name_any(), |live: &mut BrokerCluster| live.status = Some(plan.status));
            self.cluster.worker.wrote_status(self.api.version, self.now);
        }
        true
    }

    fn monitor(&mut self, cluster: &BrokerCluster, cached: &Store) {
        let is_there = |pod: &&Arc<Pod>| {
            !is_terminating(&pod.metadata)
                && pod.status.as_ref().is_some_and(|status| status.pod_ip.is_some())
        };
        let pods: Vec<_> = cached.pods.iter().filter(is_there).cloned().collect();
        let is_same = pods.iter().map(|pod| uid(&**pod)).eq(self.cluster.pods.iter().map(|pod| uid(&**pod)));
        self.cluster.pods = pods;
        if self.cluster.polled_at.replace(self.now) == Some(self.now) && is_same {
            return;
        }
        let mut answers = self.survey(cluster.status.as_ref().is_some_and(|status| status.step.is_some()));
        let window = if self.without == Some(Safeguard::AnswersExpire) { i64::MAX } else { WINDOW };
        let ClusterDriver { good, survey, worker, .. } = &mut self.cluster;
        for (uid, answer) in &mut answers {
            match answer {
                Ok(answer) if answer.members.is_some() => {
                    _ = good.insert(uid.clone(), (self.now, answer.clone()))
                }
                Ok(_) | Err(Error::Timeout) => {
                    if let Some((_, good)) = good.get(uid).filter(|(at, _)| self.now - at < window) {
                        *answer = Ok(good.clone());
                    }
                }
                Err(_) if window > WINDOW => {
                    *answer = good.get(uid).map_or(answer.clone(), |it| Ok(it.1.clone()))
                }
                Err(_) => _ = good.remove(uid),
            }
        }
        if survey.answers != answers {
            (survey.answers, worker.due) = (answers, self.now);
        }
    }

    fn survey(&mut self, with_restart: bool) -> BTreeMap<String, Result<Answer, Error>> {
        let pods = self.cluster.pods.clone();
        pods.iter().map(|pod| (uid(&**pod).into(), self.probe(pod, with_restart))).collect()
    }

    fn probe(&mut self, pod: &Pod, with_restart: bool) -> Result<Answer, Error> {
        let reply = self.ask(pod)?;
        let (cluster, present, cached) = (reply.cluster, &reply.present, reply.cached.as_ref());
        let mut answer = Answer {
            is_ready: true,
            node_id: Some(reply.identity.id),
            cluster_uuid: Some(cluster.uuid.clone()),
            leader: present.leader,
            ..Answer::default()
        };
        if answer.leader.is_some() {
            answer.members = cluster.brokers(present, cached).ok();
            answer.health = Some(cluster.health(present, cached));
            answer.config = Some(cluster.config_status());
            let probes = || RestartProbes {
                risks: cluster.risks(reply.identity.id, cached).ok(),
                percent_in_sync: Some(reply.report.recovered),
            };
            answer.restart =
                with_restart.then(|| cluster.has_restart_probes().then(probes).unwrap_or_default());
        }
        self.forge_answer(&mut answer);
        Ok(answer)
    }

    /// Returns whether there was anything to try.
    pub fn act_on_cluster(&mut self) -> bool {
        if !self.cluster.worker.begin(self.now) {
            return false;
        }
        let life = self.cluster.life.clone();
        let outcome = self.try_cluster(&life);
        if self.cluster.life == life {
            self.cluster.worker.finish(outcome, self.now);
        }
        true
    }

    fn try_cluster(&mut self, life: &(u64, String)) -> Result<bool, Failure> {
        let store = self.api.clone();
        self.meanwhile();
        let is_ours =
            |cluster: &&Arc<BrokerCluster>| uid(&***cluster) == life.1 && self.cluster.life == *life;
        let cluster = self.api.cluster().filter(is_ours).ok_or(Failure::Outdated)?.clone();
        let mut steps = self.plan_cluster(&cluster, &store, &self.cluster.survey.clone(), false).steps;
        if steps.contains(&Step::Confirm) {
            let fresh =
                Survey { answers: self.survey(true), freshness: Freshness::Fresh, ..Survey::default() };
            steps = self.plan_cluster(&cluster, &store, &fresh, false).steps;
        }
        let verdicts: Vec<_> = steps.iter().map(|step| self.judge_cluster_step(&cluster, step)).collect();
        let mut steps: Vec<_> = steps.into_iter().zip(verdicts).collect();
        self.rng.shuffle(&mut steps);

        let mut outcome = Ok(!steps.is_empty());
        for (step, verdict) in steps {
            self.meanwhile();
            if self.cluster.life != *life {
                break;
            }
            let result = self.execute_cluster(&cluster, &step);
            note!(self, "cluster controller: {}: {result:?}", describe::cluster_step(&step));
            self.violate(verdict.filter(|_| result.is_ok()));
            self.check_grants();
            outcome = self.reply(result).and(outcome);
            if self.is_unlucky(40) {
                self.crash_cluster_controller();
            }
        }
        outcome
    }

    fn execute_cluster(&mut self, cluster: &BrokerCluster, step: &Step) -> Result<(), Failure> {
        match step {
            Step::Confirm => Err(Failure::Outdated),
            Step::Record(status) => {
                self.api.edit_if_current(cluster, |live| live.status = Some(*status.clone()))
            }
            Step::Cluster(write) => self.api.write(write),
            Step::Broker(write) => self.api.write(write),
            Step::Service(write) => self.api.write(write),
            Step::Budget(write) => self.api.write(write),
            Step::ConfigMap(write) => self.api.write(write),
            Step::Configure { via, patch, applied } => {
                let pod = self.cluster.pods.iter().find(|pod| uid(&***pod) == via).cloned();
                let sent = self.command(&*pod.ok_or(Failure::Outdated)?, Command::Configure(patch.clone()));
                let mut applied = applied.clone();
                applied.version = sent.map_err(|error| Failure::Reported(error.to_string()))?;
                self.meanwhile();
                let store = |live: &mut BrokerCluster| {
                    live.status.get_or_insert_default().applied_config = Some(applied)
                };
                self.api.edit_if_current(cluster, store)
            }
        }
    }
}
