//! Executes the schedule's steps concurrently.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Arc, Mutex},
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use k8s_openapi::api::core::v1::Pod;
use kube::{Api, ResourceExt, api::DeleteParams};
use kube_runtime::reflector::Store;
use quorate_tests::{Cluster, Namespace, lock, within};
use serde_json::Value;
use tokio::{
    sync::watch,
    task::{block_in_place, spawn_blocking},
    time::{Instant, timeout},
};
use xtask::lab::{Fault as FaultGuard, NAMESPACE};

use crate::{
    history::{Event, Recorder, Time},
    inject::{Injected, Injector},
    invariants::TAKEOVER,
    operate,
    recover::{self, Recovery},
    schedule::{Action, Component, ControllerFault, Operation, Step},
};

/// How long a step waits for a moment at which it is possible and safe.
const START_TIMEOUT: Duration = Duration::from_secs(8);
/// The same for the steps that come only once in a round.
const RARE_START_TIMEOUT: Duration = Duration::from_secs(100);
const RETRY: Duration = Duration::from_millis(500);
/// Longer than any outage of the API server.
const REVERT_TIMEOUT: Duration = Duration::from_secs(180);
/// Helm waits three minutes for a Pod on a node that is off, and is then run again.
const UPGRADE_TIMEOUT: Duration = Duration::from_secs(600);

pub struct Executor {
    pub ns: Arc<Namespace>,
    pub recorder: Arc<Recorder>,
    pub controllers: Store<Pod>,
    pub injectors: BTreeMap<&'static str, tokio::sync::Mutex<Injector>>,
    /// The kinds of step that are active, and on which cluster. Ending one would undo another of the same kind.
    pub active: Mutex<BTreeSet<(String, Option<&'static str>)>>,
    /// The UIDs of controllers' Pods that a fault has killed. Their restart counts can be slow to show it.
    pub killed_pods: Mutex<BTreeSet<String>>,
    /// Once set, no step begins and all are undone.
    pub is_over: watch::Sender<bool>,
    /// Once set, no recovery is waited for either.
    pub is_interrupted: watch::Sender<bool>,
    /// When the last fault that can stop any controller ends.
    pub lab_faults: Mutex<Time>,
    /// The settings that each cluster gets after the upgrade, because the release lacks them.
    pub after_upgrade: BTreeMap<&'static str, Value>,
}

impl Executor {
    /// Fails only if the step cannot be undone, or is the upgrade.
    pub async fn perform(self: Arc<Self>, step: Step) -> Result<()> {
        let (kind, cluster) = (step.action.kind(), step.action.cluster());
        let is_rare = matches!(
            step.action,
            Action::Recover(..) | Action::Operate(_, Operation::ChangeVersion) | Action::UpgradeQuorate
        );
        let deadline = Instant::now() + if is_rare { RARE_START_TIMEOUT } else { START_TIMEOUT };
        let key = (kind.clone(), cluster);
        if !lock(&self.active).insert(key.clone()) {
            self.skip(&step, "another step of its kind is active");
            return Ok(());
        }
        let (since, outcome) = loop {
            let (since, outcome) = (self.recorder.now(), self.begin(step.action).await);
            if outcome.is_ok() || Instant::now() > deadline || !self.wait(RETRY).await {
                break (since, outcome);
            }
        };
        match outcome {
            Ok((affected, faults)) => {
                self.recorder.log(if affected.is_empty() {
                    step.to_string()
                } else {
                    format!("{step}, on {affected}")
                });
                self.recorder.record("", Event::Fault { kind });
                if step.action.affects_lab() {
                    let mut end = lock(&self.lab_faults);
                    *end = (self.recorder.now() + step.lasts).max(*end);
                }
                let blocked_at_first = self.controller_blocked_since(step.action, since);
                self.wait(Duration::from_millis(step.lasts.unsigned_abs())).await;
                let blocked = blocked_at_first.or(self.controller_blocked_since(step.action, since));
                block_in_place(|| faults.into_iter().try_for_each(FaultGuard::restore))?;
                blocked.inspect(|&since| self.recorder.record("", Event::ControllerBlocked { since }));
                if let Action::Recover(cluster, source) = step.action {
                    let client = self.injectors[cluster].lock().await.client.clone();
                    let from = serde_json::from_str(&affected)?;
                    Recovery { executor: &self, client, source, from }.run(since).await;
                    self.injectors[cluster].lock().await.is_recovering = false;
                }
                // An edit that seemed to fail may have been applied, so a skipped one is reverted too.
                self.revert(step.action).await?;
                if step.lasts > 0 {
                    self.recorder.log(format!("  ended: {step}"));
                }
            }
            Err(error) if step.action == Action::UpgradeQuorate => return Err(error),
            Err(error) => {
                self.skip(&step, &error.to_string());
                self.revert(step.action).await?;
            }
        }
        lock(&self.active).remove(&key);
        Ok(())
    }

    fn skip(&self, step: &Step, why: &str) {
        self.recorder.log(format!("  skipped: {step}, because {why:.120}"));
        self.recorder.record("", Event::Skipped);
    }

    /// Whether a power cut, an outage of the API server or the upgrade may be keeping a controller from its work.
    pub fn has_had_lab_fault(&self) -> bool {
        let is_upgrading = lock(&self.active).contains(&(Action::UpgradeQuorate.kind(), None));
        let end = *lock(&self.lab_faults);
        is_upgrading || (end > 0 && self.recorder.now() < end + TAKEOVER)
    }

    /// Returns whether the run goes on.
    pub async fn wait(&self, time: Duration) -> bool {
        timeout(time, self.is_over.subscribe().wait_for(|is_over| *is_over)).await.is_err()
    }

    async fn begin(&self, action: Action) -> Result<Injected> {
        let lab = &self.ns.lab;
        match action {
            Action::On(cluster, fault) => {
                self.injectors[cluster].lock().await.inject(fault, &self.pods_of(Component::Cluster)).await
            }
            Action::Operate(cluster, operation) => {
                let injector = self.injectors[cluster].lock().await;
                ensure!(
                    !injector.is_recovering || operation != Operation::ChangeVersion,
                    "a recovery is under way"
                );
                Ok((operate::perform(&injector.client, operation).await?, Vec::new()))
            }
            Action::Recover(cluster, source) => {
                let client = self.injectors[cluster].lock().await.client.clone();
                let from = recover::prepare(&client, source).await?;
                recover::cause_disaster(&mut *self.injectors[cluster].lock().await, source).await?;
                Ok((from.to_string(), Vec::new()))
            }
            Action::UpgradeQuorate => self.upgrade().await.map(|()| Injected::default()),
            Action::Controller(component, kind) => self.inject_controller_fault(component, kind).await,
            Action::PowerCut { count, first } => {
                let (nodes, pods) = (self.nodes(count, first), self.controllers.state());
                let dying = pods.iter().filter(|pod| is_on(pod, &nodes));
                lock(&self.killed_pods).extend(dying.filter_map(|pod| pod.uid()));
                Ok((nodes.join(" "), vec![block_in_place(|| lab.power_off_many(&nodes))?]))
            }
            Action::RestartApiServer => {
                Ok((String::new(), vec![block_in_place(|| lab.restart_api_server())?]))
            }
        }
    }

    async fn upgrade(&self) -> Result<()> {
        let lab = self.ns.lab.clone();
        let install = async || {
            let lab = lab.clone();
            spawn_blocking(move || lab.install(&[xtask::chaos::VALUES])).await?
        };
        within(UPGRADE_TIMEOUT, "the upgrade", install).await?;
        for (name, spec) in &self.after_upgrade {
            let db = Cluster::within(self.ns.clone(), name);
            within(REVERT_TIMEOUT, "the new settings", async || db.edit(spec.clone()).await).await?;
        }
        Ok(())
    }

    /// Kills both controllers, and has new Pods take over at once. Does nothing, and returns false, unless the
    /// cluster controller is running.
    pub async fn crash_controllers(&self) -> bool {
        let (since, lab) = (self.recorder.now(), &self.ns.lab);
        let pods = [Component::Cluster, Component::Member].map(|component| self.pods_of(component));
        if pods[0].iter().all(|pod| lab.program(pod).is_err()) {
            return false;
        }
        let frozen = pods.each_ref().map(|pods| {
            let pod = pods.iter().find(|pod| lab.program(pod).is_ok())?;
            Some((block_in_place(|| lab.freeze(pod)).ok()?, pod))
        });
        let controllers = [self.ns.cluster_controller(), self.ns.member_controller()];
        for (controller, (_, pod)) in
            controllers.iter().zip(&frozen).filter_map(|(it, frozen)| Some((it, frozen.as_ref()?)))
        {
            // If the API server is down, the kubelet restarts it.
            _ = controller.replace(pod).await;
        }
        self.recorder.record("", Event::ControllerBlocked { since });
        frozen[0].is_some()
    }

    async fn revert(&self, action: Action) -> Result<()> {
        let Action::On(cluster, fault) = action else { return Ok(()) };
        let deadline = Instant::now() + REVERT_TIMEOUT;
        loop {
            let outcome = self.injectors[cluster].lock().await.revert(fault).await;
            if outcome.is_ok() || Instant::now() > deadline {
                return outcome.with_context(|| format!("cannot revert {fault:?} on {cluster}"));
            }
            tokio::time::sleep(RETRY).await;
        }
    }

    async fn inject_controller_fault(&self, component: Component, kind: ControllerFault) -> Result<Injected> {
        let lab = &self.ns.lab;
        let pods = self.pods_of(component);
        let pod =
            pods.iter().find(|pod| lab.program(pod).is_ok()).context("the controller is not running")?;
        let fault = block_in_place(|| {
            if kind == ControllerFault::Isolate { lab.isolate(pod) } else { lab.freeze(pod) }
        })?;
        if kind != ControllerFault::Kill {
            return Ok((pod.name_any(), vec![fault]));
        }
        // The kubelet backs off before it restarts a container again, so the second kill also deletes the Pod.
        let mut containers = pod.status.iter().flat_map(|status| status.container_statuses.iter().flatten());
        let is_first = lock(&self.killed_pods).insert(pod.uid().unwrap_or_default());
        let is_replaced = !is_first || containers.any(|container| container.restart_count > 0);
        if is_replaced {
            let api = Api::<Pod>::namespaced(self.ns.client.clone(), NAMESPACE);
            api.delete(&pod.name_any(), &DeleteParams::default()).await?;
        }
        let killed = block_in_place(|| lab.kill(pod));
        ensure!(is_replaced || killed.is_ok(), "the controller is not running");
        Ok((pod.name_any(), Vec::new()))
    }

    /// If an action that began at `since` keeps the cluster controller from the API server, when that started.
    fn controller_blocked_since(&self, action: Action, since: Time) -> Option<Time> {
        match action {
            Action::Controller(Component::Cluster, _) | Action::RestartApiServer | Action::UpgradeQuorate => {
                Some(since)
            }
            Action::PowerCut { count, first } => {
                let (nodes, pods) = (self.nodes(count, first), self.pods_of(Component::Cluster));
                // The scheduler goes on using a node for a while after its power is cut.
                let pod = pods.iter().find(|pod| is_on(pod, &nodes))?;
                Some(since.max(self.recorder.time_of(pod.creation_timestamp()?.0)))
            }
            _ => None,
        }
    }

    fn nodes(&self, count: usize, first: usize) -> Vec<String> {
        self.ns.lab.nodes().into_iter().cycle().skip(first).take(count).collect()
    }

    fn pods_of(&self, component: Component) -> Vec<Arc<Pod>> {
        let name = if component == Component::Cluster { "cluster-controller" } else { "member-controller" };
        let mut pods = self.controllers.state();
        pods.retain(|pod| {
            pod.labels().get("app.kubernetes.io/component").is_some_and(|it| it == name)
                && pod.metadata.deletion_timestamp.is_none()
        });
        pods
    }
}

fn is_on(pod: &Pod, nodes: &[String]) -> bool {
    pod.spec.as_ref().and_then(|spec| spec.node_name.as_ref()).is_some_and(|node| nodes.contains(node))
}
