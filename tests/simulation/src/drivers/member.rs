//! The member controller, with a worker for each member.

use std::sync::Arc;

use k8s_openapi::api::core::v1::{PersistentVolumeClaim, Pod, Service};
use quorate_core::{EtcdMember, Write, metadata::is_paused};
use quorate_member_controller::plan::{self, Observed, Plan, Step};

use super::Worker;
use crate::{
    Safeguard, describe,
    model::{
        api::{Cache, Conflict, Store, name, named, uid},
        timestamp,
    },
    schedule::Sim,
};

/// Everything here is lost in a crash.
#[derive(Clone)]
pub struct MemberDriver {
    pub cache: Cache,
    pub starts_at: i64,
    pub tasks: Vec<Task>,
    seen: Option<u64>,
}

#[derive(Clone)]
pub struct Task {
    inputs: Inputs,
    cluster: (String, bool),
    pub may_report: bool,
    worker: Worker,
}

impl Task {
    pub fn may_act(&self, now: i64) -> bool {
        self.worker.may_act(now)
    }
}

#[derive(Clone)]
struct Inputs {
    member: Arc<EtcdMember>,
    pod: Option<Arc<Pod>>,
    claim: Option<Arc<PersistentVolumeClaim>>,
    service: Option<Arc<Service>>,
}

impl Inputs {
    fn read(store: &Store, member: &Arc<EtcdMember>) -> Self {
        let layout = &member.spec.layout;
        Self {
            member: member.clone(),
            pod: named(&store.objects.pods, &layout.pod_name).cloned(),
            claim: named(&store.objects.claims, &layout.claim_name).cloned(),
            service: layout.peer_service.as_ref().and_then(|name| named(&store.peer_services, name)).cloned(),
        }
    }

    fn is_same(&self, other: &Self) -> bool {
        fn same<K>(a: &Option<Arc<K>>, b: &Option<Arc<K>>) -> bool {
            a.as_ref().map(Arc::as_ptr) == b.as_ref().map(Arc::as_ptr)
        }
        Arc::ptr_eq(&self.member, &other.member)
            && same(&self.pod, &other.pod)
            && same(&self.claim, &other.claim)
            && same(&self.service, &other.service)
    }
}

impl MemberDriver {
    pub fn new(store: &Store, starts_at: i64) -> Self {
        Self { cache: Cache::new(store), starts_at, tasks: Vec::new(), seen: None }
    }

    /// Keeps a task for each cached member, and wakes those whose objects have changed.
    pub fn supervise(&mut self, now: i64) {
        if now < self.starts_at || self.seen.replace(self.cache.changes) == Some(self.cache.changes) {
            return;
        }
        let store = &self.cache.store;
        let cluster = (uid(&*store.cluster), is_paused(&store.cluster.metadata));
        self.tasks
            .retain(|task| store.objects.members.iter().any(|m| uid(&**m) == uid(&*task.inputs.member)));
        for member in &store.objects.members {
            let inputs = Inputs::read(store, member);
            let known = self.tasks.iter_mut().find(|task| uid(&*task.inputs.member) == uid(&**member));
            match known {
                Some(task)
                    if task.inputs.is_same(&inputs) && (&*task.cluster.0, task.cluster.1) == cluster => {}
                Some(task) => {
                    (task.inputs, task.cluster, task.may_report) =
                        (inputs, (cluster.0.into(), cluster.1), true);
                }
                None => {
                    let cluster = (cluster.0.into(), cluster.1);
                    self.tasks.push(Task { inputs, cluster, may_report: true, worker: Worker::default() });
                }
            }
        }
    }

    /// The task of an action that is under way, unless it has been lost since.
    fn acting(&mut self, member: &EtcdMember) -> Option<&mut Task> {
        self.tasks.iter_mut().find(|task| task.worker.is_acting && uid(&*task.inputs.member) == uid(member))
    }
}

impl Sim {
    fn plan_member(&self, inputs: &Inputs, store: &Store) -> Plan {
        self.plans.set(self.plans.get() + 1);
        plan::plan(&Observed {
            agent_image: "",
            member: &inputs.member,
            cluster: Some(&store.cluster.metadata),
            pod: inputs.pod.as_deref(),
            claim: inputs.claim.as_deref(),
            service: inputs.service.as_deref(),
        })
    }

    pub fn report_member(&mut self, task: usize) {
        self.members.tasks[task].may_report = false;
        let mut inputs = self.members.tasks[task].inputs.clone();
        let Some(live) = named(&self.api.objects.members, name(&*inputs.member)).cloned() else { return };
        // A conflict is retried with the live member, and the rest still from the caches.
        while uid(&*live) == uid(&*inputs.member) {
            let plan = self.plan_member(&inputs, &self.members.cache.store);
            self.members.tasks[task].worker.wanted = !plan.steps.is_empty();
            let status = Some(plan::status(&inputs.member, plan.verdict, timestamp(self.now)));
            if status == inputs.member.status {
                return;
            }
            if Arc::ptr_eq(&live, &inputs.member) {
                return self.api.edit(&*live, |member| member.status = status);
            }
            inputs.member = live.clone();
        }
    }

    pub fn act_on_member(&mut self, task: usize) {
        let task = &mut self.members.tasks[task];
        task.worker.is_acting = true;
        let (cached, now) = (task.inputs.clone(), self.now);
        let outcome = self.try_member(&cached);
        if let Some(task) = self.members.acting(&cached.member) {
            task.worker.finish(matches!(outcome, Ok(true)), now);
            task.may_report = true;
        }
    }

    fn try_member(&mut self, cached: &Inputs) -> Result<bool, Conflict> {
        let mut inputs = Inputs::read(&self.api, &cached.member);
        self.meanwhile();
        let live = named(&self.api.objects.members, name(&*cached.member));
        inputs.member = live.filter(|live| uid(&***live) == uid(&*cached.member)).ok_or(Conflict)?.clone();
        let mut steps = match self.without {
            Some(Safeguard::LiveReads) => self.plan_member(cached, &self.members.cache.store).steps,
            _ => self.plan_member(&inputs, &self.api).steps,
        };
        self.check_member_steps(&steps);

        self.rng.shuffle(&mut steps);
        let mut outcome = Ok(!steps.is_empty());
        for step in steps {
            self.meanwhile();
            self.members.acting(&cached.member).ok_or(Conflict)?;
            let what = self.trace.is_some().then(|| describe::member_step(&step));
            let (now, conditional) = (self.now, self.is_conditional());
            let result = match step {
                Step::Pod(Write::Create(pod)) => self.create_pod(pod),
                Step::Pod(write) => self.api.write(write, now, conditional),
                Step::Claim(write) => self.api.write(write, now, conditional),
                Step::Service(write) => self.api.write(write, now, conditional),
            };
            let verdict = if result.is_ok() { "done" } else { "outdated" };
            note!(self, "member controller: {}: {verdict}", what.unwrap_or_default());
            if result.is_err() || self.is_unlucky(25) {
                outcome = Err(Conflict);
            } else if self.is_unlucky(40) {
                self.crash_member_controller();
            }
        }
        outcome
    }
}
