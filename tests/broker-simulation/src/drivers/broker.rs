//! The broker controller, with a worker for each Broker.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use k8s_openapi::api::core::v1::{PersistentVolume, PersistentVolumeClaim, Pod};
use kube::{Resource, ResourceExt};
use quorate_broker_controller::{
    plan::{Call, Plan, Step, plan},
    world::{Cluster, Objects, Own, Questions, Silence, View, World, recorded_uuid},
};
use quorate_core::{
    broker::{Broker, NodeId, names},
    metadata::{is_terminating, label},
    pods,
};
use quorate_redpanda::{self as redpanda, Error, Membership};
use quorate_redpanda_stand_in::Command;

use super::Worker;
use crate::{
    Safeguard, describe,
    model::{
        api::{Failure, Store, Watches, name, named, uid},
        kubelet::{machine_of, node_of},
        timestamp,
    },
    schedule::Sim,
};

const UNBIND_AFTER: Duration = Duration::from_secs(20);
const VIEW_LIFE: i64 = 30;

/// Everything here is lost in a crash.
#[derive(Clone, Default)]
pub struct BrokerDriver {
    pub watches: Watches,
    pub starts_at: i64,
    life: u64,
    /// By UID.
    tasks: BTreeMap<String, Task>,
}

#[derive(Clone, Default)]
struct Task {
    worker: Worker,
    /// When Redpanda was last asked, and at which version of the Pod.
    look: Option<(i64, Option<String>)>,
    polls_at: i64,
    view: View,
    stranded: Vec<PersistentVolume>,
    leavers: Vec<Broker>,
    is_calm: bool,
    witness: Option<String>,
}

impl BrokerDriver {
    pub fn restart(&mut self, starts_at: i64) {
        *self = Self { starts_at, life: self.life + 1, ..Self::default() };
    }
}

fn read(store: &Store, broker: &Broker) -> Objects {
    let pod = broker.spec.pod_name();
    let claim = |name: &String| named(&store.claims, name).cloned();
    Objects {
        cluster: store.cluster().map(|cluster| cluster.metadata.clone()),
        pod: named(&store.pods, &pod).cloned(),
        claims: broker.spec.claim_names().iter().filter_map(claim).collect(),
        peers: store.pods.iter().filter(|other| name(&***other) != pod).cloned().collect(),
        ..Objects::default()
    }
}

fn pod_version(objects: &Objects) -> Option<String> {
    objects.pod.as_ref()?.resource_version()
}

impl Sim {
    fn task(&mut self, broker: &Broker) -> &mut Task {
        self.brokers.tasks.entry(uid(broker).into()).or_default()
    }

    /// The live Broker, if the controller runs and its watch shows that very object.
    fn watched(&self, cached: &Store, name: &str) -> Option<Arc<Broker>> {
        let live = named(&self.api.brokers, name).filter(|_| self.brokers.starts_at <= self.now)?;
        (named(&cached.brokers, name)?.uid() == live.uid()).then(|| live.clone())
    }

    fn plan_broker(&mut self, broker: &Broker, objects: &Objects, view: &View, is_report: bool) -> Plan {
        self.plans += 1;
        let worker = self.brokers.tasks.get(uid(broker)).map(|task| &task.worker);
        let failure = worker.filter(|_| is_report).and_then(Worker::failure);
        let (forged, forged_objects) = (self.forge_broker(broker), self.forge_objects(objects));
        let objects = forged_objects.as_ref().unwrap_or(objects);
        let (broker, now) = (forged.as_ref().unwrap_or(broker), timestamp(self.now));
        plan(&World { broker, objects, view, failure, unbind_after: UNBIND_AFTER, now })
    }

    /// Returns whether there was a pass to make.
    pub fn report_broker(&mut self, name: &str) -> bool {
        let (cached, now) = (self.brokers.watches.read(&self.api), self.now);
        let Some(broker) = self.watched(&cached, name) else { return false };
        let (mut objects, task) = (read(&cached, &broker), self.task(&broker));
        let cluster = objects
            .cluster
            .as_ref()
            .map(|meta| format!("{:?}", (&meta.uid, &meta.annotations, &meta.deletion_timestamp)));
        let claims = objects.claims.iter().map(|claim| claim.resource_version());
        let seen = claims.chain([pod_version(&objects), cluster, broker.resource_version()]).collect();
        let has_news = task.worker.sees_news(seen);
        if !has_news && now < task.worker.due {
            return false;
        }
        // With no news, the pass before a poll would only repeat the last one.
        let is_poll = !has_news && task.polls_at <= now;
        let Some((looked_at, of)) = task.look.clone().filter(|(at, _)| !is_poll || *at == now) else {
            (task.worker.is_wanted, task.worker.due) = (true, now + 1);
            return true;
        };
        objects.stranded.clone_from(&task.stranded);
        objects.leavers.clone_from(&task.leavers);
        let view = if now - looked_at > VIEW_LIFE { View::default() } else { task.view.clone() };
        let plan = self.plan_broker(&broker, &objects, &view, true);

        let is_held = |meta| label(meta, names::BROKER_LABEL) == Some(name);
        let stays = |pod: &Pod| !is_terminating(pod.meta()) && node_of(pod).is_some();
        let task = self.task(&broker);
        task.is_calm = plan.chains.is_empty()
            && !broker.spec.decommission
            && objects.pod.as_deref().is_some_and(|pod| is_held(pod.meta()) && stays(pod))
            && objects.claims.iter().any(|claim| is_held(claim.meta()));
        let due = looked_at + plan.poll.as_secs() as i64;
        task.worker.is_wanted = due <= now || of != pod_version(&objects) || !plan.chains.is_empty();
        (task.polls_at, task.worker.due) = (due, due.max(now + 1));
        task.worker.failure.take_if(|_| !task.worker.is_wanted);
        if broker.status.as_ref() != Some(&plan.status) {
            note!(self, "  {name}: {}", describe::broker_status(&plan.status));
            self.api.edit(name, |live: &mut Broker| live.status = Some(plan.status));
            let version = self.api.version;
            self.task(&broker).worker.wrote_status(version, now);
        }
        true
    }

    /// Returns whether there was anything to try.
    pub fn act_on_broker(&mut self, name: &str) -> bool {
        let (cached, life, now) = (self.brokers.watches.read(&self.api), self.brokers.life, self.now);
        let Some(broker) = self.watched(&cached, name).and(named(&cached.brokers, name)) else {
            return false;
        };
        if !self.task(broker).worker.begin(now) {
            return false;
        }
        let outcome = self.try_broker(broker, &cached);
        if self.brokers.life == life {
            let now = self.now;
            self.task(broker).worker.finish(outcome, now);
        }
        true
    }

    fn try_broker(&mut self, cached: &Broker, store: &Store) -> Result<bool, Failure> {
        let (mut objects, is_calm, life) =
            (read(store, cached), self.task(cached).is_calm, self.brokers.life);
        if !is_calm {
            objects = Objects { peers: objects.peers, ..read(&self.api, cached) };
            if objects.pod.as_deref().and_then(node_of).is_none() {
                objects.stranded = objects.claims.iter().filter_map(|claim| self.stranded(claim)).collect();
            }
        }
        let ((view, informant), now) = (self.look(cached, &objects), self.now);
        let task = self.task(cached);
        (task.look, task.view) = (Some((now, pod_version(&objects))), view.clone());
        task.stranded = if is_calm { Vec::new() } else { objects.stranded.clone() };
        if is_calm {
            return Ok(true);
        }

        let truth = self.truth_about(&objects);
        self.meanwhile();
        let broker = named(&self.api.brokers, name(cached)).filter(|live| live.uid() == cached.uid());
        let broker = broker.ok_or(Failure::Outdated)?.clone();
        objects.cluster = self.api.cluster().map(|cluster| cluster.metadata.clone());
        if broker.spec.decommission {
            let has_started = |it: &&Broker| it.status.as_ref().is_some_and(|it| it.decommission_started);
            objects.leavers =
                self.api.brokers.iter().map(AsRef::as_ref).filter(has_started).cloned().collect();
        }
        self.task(cached).leavers.clone_from(&objects.leavers);
        let chains = self.plan_broker(&broker, &objects, &view, false).chains;
        let decided_at = self.now;

        let mut outcome =
            Ok(chains.iter().flatten().any(|step| !matches!(step, Step::Admin(..) | Step::Rehearse(_))));
        for chain in chains {
            for step in chain {
                self.meanwhile();
                if self.brokers.life != life {
                    return Err(Failure::Outdated);
                }
                let verdict = self.judge_broker_step(&broker, &truth, &step, decided_at);
                let result = self.execute_broker(&broker, informant.as_deref(), &step);
                note!(self, "broker controller: {}: {result:?}", describe::broker_step(name(cached), &step));
                self.violate(verdict.filter(|_| result.is_ok()));
                let result = self.reply(result);
                if let (Step::Admin(Call::LeaveMaintenance, node), Ok(())) = (&step, &result) {
                    self.task(cached).view.end_maintenance(*node);
                }
                if self.is_unlucky(40) {
                    self.crash_broker_controller();
                }
                if let Err(failure) = result {
                    outcome = Err(failure);
                    break;
                }
            }
        }
        outcome
    }

    fn stranded(&self, claim: &PersistentVolumeClaim) -> Option<PersistentVolume> {
        let node = machine_of(claim).filter(|node| self.machines[*node].is_gone)?;
        let mut volume = PersistentVolume::default();
        volume.metadata.name = Some(node.to_string());
        let policy = if self.machines[node].is_retained { "Retain" } else { "Delete" };
        volume.spec.get_or_insert_default().persistent_volume_reclaim_policy = Some(policy.into());
        Some(volume)
    }

    /// Returns too the Pod that gave the view of the cluster.
    fn look(&mut self, broker: &Broker, objects: &Objects) -> (View, Option<Arc<Pod>>) {
        let questions = Questions::about(broker, objects);
        let own = match &objects.pod {
            Some(pod) => self.ask_own(pod, questions).map_err(Silence::from),
            None => Err(Silence::unreachable("there is no Pod")),
        };
        let witness = self.task(broker).witness.clone();
        let mut peers: Vec<_> = objects.peers.iter().filter(|pod| !is_terminating(pod.meta())).collect();
        peers.sort_by_key(|pod| (pod.uid() != witness, !pods::is_ready(pod)));
        let candidates = peers.into_iter().take(4).map(|pod| (pod, true));
        let (mut cluster, mut informant) = (Err(Silence::unreachable("nobody answers")), None);
        for (pod, is_peer) in candidates.chain(objects.pod.iter().map(|pod| (pod, false))) {
            let expected = recorded_uuid(broker, objects).filter(|_| is_peer);
            let seen = self.ask_about_cluster(pod, questions, is_peer);
            if let Some(seen) = seen.filter(|seen| seen.check_uuid(expected).is_ok()) {
                (cluster, informant) = (Ok(seen), Some(pod.clone()));
                self.task(broker).witness = pod.uid().filter(|_| is_peer);
                break;
            }
        }
        (View { pod_uid: objects.pod.as_ref().and_then(|pod| pod.uid()), own, cluster }, informant)
    }

    fn ask_own(&mut self, pod: &Pod, questions: Questions) -> Result<Own, Error> {
        let is_forged = self.without == Some(Safeguard::Drain);
        let reply = self.ask(pod)?;
        Ok(Own {
            id: NodeId(reply.identity.id.0),
            cluster_uuid: Some(reply.cluster.uuid.clone()),
            is_ready: true,
            knows_leader: reply.present.leader.is_some(),
            is_drained: questions.is_drained && (reply.report.drained == Some(true) || is_forged),
        })
    }

    fn ask_about_cluster(&mut self, pod: &Pod, questions: Questions, must_stay: bool) -> Option<Cluster> {
        let reply = self.ask(pod).ok()?;
        let (cluster, present, cached) = (reply.cluster, &reply.present, reply.cached.as_ref());
        let members = cluster.brokers(present, cached).ok()?;
        let stays = |it: &redpanda::Broker| {
            it.node_id == reply.identity.id && it.membership_status == Membership::Active
        };
        let progress =
            |node: NodeId| Some((node, cluster.decommission_status(redpanda::NodeId(node.0)).ok()?));
        (!must_stay || members.iter().any(stays)).then(|| Cluster {
            uuid: Some(cluster.uuid.clone()),
            members,
            health: questions.health.then(|| cluster.health(present, cached)),
            decommission: questions.decommission.and_then(progress),
        })
    }

    fn execute_broker(
        &mut self,
        broker: &Broker,
        informant: Option<&Pod>,
        step: &Step,
    ) -> Result<(), Failure> {
        match step {
            Step::Broker(write) => self.api.write(write),
            Step::Record(status) => {
                self.api.edit_if_current(broker, |live| live.status = Some(*status.clone()))
            }
            Step::Pod(write) => self.api.write(write),
            Step::Claim(write) => self.api.write(write),
            Step::Retain(volume) => {
                let node: usize = name(&**volume).parse().map_err(|_| Failure::Outdated)?;
                self.machines[node].is_retained = self.without != Some(Safeguard::Retain);
                Ok(())
            }
            Step::Admin(call, node) => {
                let id = redpanda::NodeId(node.0);
                let command = match call {
                    Call::EnterMaintenance => Command::Maintenance(id, true),
                    Call::LeaveMaintenance => Command::Maintenance(id, false),
                    Call::Decommission => Command::Decommission(id),
                    Call::Recommission => Command::Recommission(id),
                };
                match self.command(informant.ok_or(Failure::Outdated)?, command) {
                    Err(error) if !call.tolerates(&error) => Err(Failure::Reported(error.to_string())),
                    _ => Ok(()),
                }
            }
            Step::Rehearse(_) | Step::Announce(_) => Ok(()),
        }
    }
}
