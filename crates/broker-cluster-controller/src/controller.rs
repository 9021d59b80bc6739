//! The driver: it observes, calls the planner, and executes steps. It makes no decisions.

use std::sync::Mutex;

use futures::future::join_all;
use kube::ResourceExt;
use quorate_core::{Reason, broker_cluster::BrokerCluster};
use quorate_pods::is_secret;
use quorate_redpanda::{AdminApi, ConfigPatch, Error, Keys};
use quorate_runtime::{Api, Clock, Failure, lock};
use tracing::info;

use crate::observations::{Answers, Freshness, Observations, ProbeResults};
use crate::plan::{Step, plan};
use crate::probe::{DEADLINE, probe};
use crate::{monitor::Monitor, observe};

/// The driver of one cluster.
pub struct Driver<'a, A, R: AdminApi, C> {
    pub api: &'a A,
    pub redpanda: &'a R,
    pub clock: &'a C,
    pub monitor: &'a Mutex<Monitor<R::Connection>>,
}

pub struct Decision {
    /// The version of the cluster that the steps were planned for.
    pub cluster: BrokerCluster,
    /// They may be executed in any order.
    pub steps: Vec<Step>,
}

impl<A: Api, R: AdminApi, C: Clock> Driver<'_, A, R, C> {
    /// Runs one background round of probes. Returns whether the results have changed.
    pub async fn probe_round(&self) -> bool {
        let (targets, needs_keys) = {
            let monitor = lock(self.monitor);
            (monitor.targets.clone(), monitor.needs_keys(self.clock.instant()))
        };
        if needs_keys {
            let keys = Keys::read(&targets.admin, |name| self.api.get(&targets.namespace, name)).await;
            lock(self.monitor).set_keys(&targets.admin, keys, self.clock.instant());
        }
        let answers = self.probe_all(targets.is_busy).await;
        lock(self.monitor).record(answers, self.clock.instant())
    }

    /// Plans from uncached reads, and from fresh probes if the planner asks for them.
    pub async fn decide(&self, cached: &BrokerCluster, domain: &str) -> Result<Decision, Failure> {
        let (namespace, name) = (cached.namespace().unwrap_or_default(), cached.name_any());
        let objects = &observe::live(self.api, &namespace, &name).await?;
        // Read last. Otherwise objects that were just orphaned by its deletion could be adopted again.
        let cluster = self.api.get::<BrokerCluster>(&namespace, &name).await?;
        let cluster = cluster.filter(|cluster| cluster.uid() == cached.uid()).ok_or(Failure::Outdated)?;

        let plan_with = |probes: &ProbeResults| {
            let (cluster, failure, now) = (&cluster, None, self.clock.now());
            let is_namespace_terminating = self.api.is_namespace_terminating(&namespace);
            plan(&Observations { cluster, objects, probes, domain, failure, now, is_namespace_terminating })
        };
        let recent = lock(self.monitor).results().clone();
        let mut steps = plan_with(&recent).steps;
        if steps.contains(&Step::ProbeAgain) {
            let answers = self.probe_all(true).await;
            steps = plan_with(&ProbeResults { answers, freshness: Freshness::Fresh, ..recent }).steps;
        }
        Ok(Decision { cluster, steps })
    }

    pub async fn execute(&self, cluster: &BrokerCluster, step: &Step) -> Result<(), Failure> {
        match step {
            Step::ProbeAgain => Err(Failure::Outdated),
            Step::SaveStatus(status) => self.api.set_status(cluster, status).await,
            Step::Cluster(write) => self.api.write(write).await,
            Step::Broker(write) => self.api.write(write).await,
            Step::Service(write) => self.api.write(write).await,
            Step::Budget(write) => self.api.write(write).await,
            Step::ConfigMap(write) => self.api.write(write).await,
            Step::Configure { via, patch, applied } => {
                let mut status = cluster.status.clone().unwrap_or_default();
                status.applied_config.insert(applied.clone()).version = self.configure(via, patch).await?;
                self.api.set_status(cluster, &status).await
            }
        }
    }

    async fn probe_all(&self, with_restart: bool) -> Answers {
        let connections = lock(self.monitor)
            .connect(|address, name, access| self.redpanda.connect(address, name, access, DEADLINE));
        let probes = connections.into_iter().map(|(uid, connection)| async move {
            (uid, async { probe(self.redpanda, &connection?, with_restart).await }.await)
        });
        join_all(probes).await.into_iter().collect()
    }

    async fn configure(&self, via: &str, patch: &ConfigPatch) -> Result<i64, Failure> {
        let connection = lock(self.monitor).connections.get(via).cloned().ok_or(Failure::Outdated)?;
        self.api.check_leading()?;
        match self.redpanda.patch_cluster_config(&connection, patch).await {
            Ok(version) => {
                info!(version, "set the cluster properties");
                Ok(version)
            }
            Err(Error::InvalidConfig(mut errors)) => {
                // Redpanda's text can quote the value.
                let secrets = errors.iter_mut().filter(|(name, _)| is_secret(name));
                secrets.for_each(|(_, text)| *text = "invalid".into());
                let message = Error::InvalidConfig(errors).to_string();
                Err(Failure::Blocked { reason: Reason::ConfigRejected, message })
            }
            Err(error) => Err(Failure::failed(format!("cannot set the cluster properties: {error}"))),
        }
    }
}
