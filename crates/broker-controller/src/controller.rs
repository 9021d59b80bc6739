//! The driver: it observes, calls the planner, and executes steps. It makes no decisions.

use std::{sync::Mutex, time::Duration};

use kube::ResourceExt;
use quorate_core::broker::{Broker, BrokerStatus, NodeId};
use quorate_core::{Reason, broker_cluster::BrokerCluster};
use quorate_redpanda::AdminApi;
use quorate_runtime::{Api, Assessment, Clock, Failure, Progress, lock};
use tokio::time::Instant;

use crate::observations::{Objects, Observations, ProbeResults};
use crate::observe;
use crate::plan::{Call, Step, plan};
use crate::probe::{Connections, Prober};

/// Probe results that are older than this are discarded.
const RESULTS_LIFETIME: Duration = Duration::from_secs(30);
const INITIAL_SYNC_RETRY: Duration = Duration::from_millis(250);

/// What is remembered about one Broker. `C` is a connection to a broker.
#[derive(Clone)]
pub struct Memory<C> {
    unbind_after: Duration,
    is_forwarded: bool,
    created_at: Instant,
    /// When Redpanda was last probed, and the Pod's resourceVersion at the time.
    last_probe: Option<(Instant, Option<String>)>,
    results: ProbeResults,
    /// What the last uncached read found that the caches do not show.
    unwatched: Objects,
    /// The last pass found nothing to do, and the caches show everything. An action then only probes.
    is_steady: bool,
    connections: Connections<C>,
}

impl<C> Memory<C> {
    pub fn new(clock: &impl Clock, unbind_after: Duration, is_forwarded: bool) -> Self {
        Self {
            unbind_after,
            is_forwarded,
            created_at: clock.instant(),
            last_probe: None,
            results: ProbeResults::default(),
            unwatched: Objects::default(),
            is_steady: false,
            connections: Connections::default(),
        }
    }

    /// Computes status from the caches and the last probe, and says whether an action is needed.
    pub fn assess(
        &mut self,
        clock: &impl Clock,
        broker: &Broker,
        cached: Objects,
        failure: Option<(Reason, &str)>,
    ) -> Assessment<BrokerStatus> {
        let age = clock.instant() - self.last_probe.as_ref().map_or(self.created_at, |(at, _)| *at);
        if age > RESULTS_LIFETIME {
            self.results = ProbeResults::default();
        } else if self.last_probe.is_none() && failure.is_none() {
            // Until the first probe, the stored status is the best there is.
            let mut unchanged = Assessment::new(broker.status.clone().unwrap_or_default(), true);
            unchanged.again_in = Some(INITIAL_SYNC_RETRY);
            return unchanged;
        }
        let objects = &observe::with_unwatched(broker, cached, &self.unwatched);
        let (probes, unbind_after, now) = (&self.results, self.unbind_after, clock.now());
        let plan = plan(&Observations {
            broker,
            objects,
            probes,
            failure,
            unbind_after,
            is_forwarded: self.is_forwarded,
            now,
        });
        self.is_steady = plan.chains.is_empty() && observe::caches_suffice(broker, objects);

        let period = plan.probe_period;
        let is_due =
            age >= period || self.last_probe.as_ref().is_none_or(|(_, of)| *of != pod_version(objects));
        let mut assessment = Assessment::new(plan.status, is_due || !plan.chains.is_empty());
        assessment.notices.extend(plan.notice);
        assessment.again_in = Some(if is_due { period } else { period.saturating_sub(age) });
        assessment
    }
}

fn pod_version(objects: &Objects) -> Option<String> {
    objects.pod.as_ref()?.resource_version()
}

/// The driver of one Broker.
pub struct Driver<'a, A, R: AdminApi, C> {
    pub api: &'a A,
    pub redpanda: &'a R,
    pub clock: &'a C,
    pub memory: &'a Mutex<Memory<R::Connection>>,
    /// Its role lets it read Nodes.
    pub reads_nodes: bool,
}

pub struct Decision<C> {
    /// The version of the Broker that the steps were planned for.
    pub broker: Broker,
    /// See [`Plan::chains`](crate::plan::Plan::chains).
    pub chains: Vec<Vec<Step>>,
    /// The broker that gave the member list. Admin API calls go to it.
    via: Option<C>,
}

impl<C> Decision<C> {
    /// Sums up the chains' results.
    pub fn progress(&self, results: Vec<Result<(), Failure>>) -> Result<Progress, Failure> {
        // Redpanda shows a change with a delay, so back off instead of repeating the call at once.
        let only_calls =
            self.chains.iter().flatten().all(|step| matches!(step, Step::Admin(..) | Step::DryRun(_)));
        Progress::of(results).map(|progress| if only_calls { Progress::None } else { progress })
    }
}

impl<A: Api, R: AdminApi, C: Clock> Driver<'_, A, R, C> {
    /// Probes Redpanda, and plans from uncached reads. Returns `None` for a steady Broker, which is only
    /// probed.
    pub async fn decide(
        &self,
        cached: &Broker,
        objects: Objects,
    ) -> Result<Option<Decision<R::Connection>>, Failure> {
        let Self { api, redpanda, clock, memory, reads_nodes } = *self;
        let (mut objects, is_steady, unbind_after, mut connections) = {
            let memory = lock(memory);
            let objects = observe::with_unwatched(cached, objects, &memory.unwatched);
            (objects, memory.is_steady, memory.unbind_after, memory.connections.clone())
        };
        if !is_steady {
            objects = observe::live(api, cached, objects, reads_nodes).await?;
        }
        let prober = Prober { api, redpanda, now: clock.instant(), broker: cached, objects: &objects };
        // Deleting a namespace must not wait for probes of brokers that are stopping.
        let (probes, via) = match objects.namespace_is_terminating {
            true => (ProbeResults::default(), None),
            false => prober.probe(&mut connections).await,
        };
        {
            let mut memory = lock(memory);
            memory.last_probe = Some((clock.instant(), pod_version(&objects)));
            (memory.results, memory.connections) = (probes.clone(), connections);
            memory.unwatched =
                if is_steady { Objects::default() } else { observe::unwatched(cached, &objects) };
        }
        if is_steady {
            return Ok(None);
        }

        // These are read last, because a grant or a decommission may have been withdrawn during the probe. The
        // cluster comes first, because `--cascade=orphan` shows on it only until the Broker has lost its owner.
        let namespace = &cached.namespace().unwrap_or_default();
        objects.cluster = api.get_metadata::<BrokerCluster>(namespace, &cached.spec.cluster_ref.name).await?;
        let broker = api.get::<Broker>(namespace, &cached.name_any()).await?;
        let broker = broker.filter(|broker| broker.uid() == cached.uid()).ok_or(Failure::Outdated)?;
        if broker.spec.decommission {
            // Read after the Broker itself, so that if two start at once, at least one sees the other.
            objects.decommissioning = observe::decommissioning(api, &broker).await?;
            lock(memory).unwatched.decommissioning.clone_from(&objects.decommissioning);
        }
        let (objects, probes, now) = (&objects, &probes, clock.now());
        let chains = plan(&Observations {
            broker: &broker,
            objects,
            probes,
            failure: None,
            unbind_after,
            is_forwarded: self.redpanda.is_forwarded(),
            now,
        })
        .chains;
        Ok(Some(Decision { broker, chains, via }))
    }

    pub async fn execute(&self, decision: &Decision<R::Connection>, step: &Step) -> Result<(), Failure> {
        match step {
            Step::Broker(write) => self.api.write(write).await,
            Step::SaveStatus(status) => self.api.set_status(&decision.broker, status).await,
            Step::Pod(write) => self.api.write(write).await,
            Step::DryRun(pod) => self.api.dry_run_create(pod.as_ref()).await,
            Step::Claim(write) => self.api.write(write).await,
            Step::Retain(volume) => {
                let mut retained = volume.clone();
                retained.spec.get_or_insert_default().persistent_volume_reclaim_policy =
                    Some("Retain".into());
                self.api.update_global(volume.as_ref(), &retained).await
            }
            Step::Admin(call, node) => {
                self.call(decision.via.as_ref().ok_or(Failure::Outdated)?, *call, *node).await
            }
            Step::Announce(notice) => {
                self.api.announce(&decision.broker, notice.clone());
                Ok(())
            }
        }
    }

    async fn call(&self, via: &R::Connection, call: Call, node: NodeId) -> Result<(), Failure> {
        self.api.check_leading()?;
        let result = match call {
            Call::EnterMaintenance => self.redpanda.enable_maintenance(via, node).await,
            Call::LeaveMaintenance => self.redpanda.disable_maintenance(via, node).await,
            Call::Decommission => self.redpanda.decommission(via, node).await,
            Call::Recommission => self.redpanda.recommission(via, node).await,
        };
        match result {
            Ok(()) => tracing::info!("asked Redpanda to {call} node {node}"),
            Err(error) if call.tolerates(&error) => {}
            Err(error) => return Err(Failure::failed(format!("cannot {call} node {node}: {error}"))),
        }
        if call == Call::LeaveMaintenance {
            lock(self.memory).results.end_maintenance(node);
        }
        Ok(())
    }
}
