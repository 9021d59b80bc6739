//! The driver: it observes, calls the planner, and executes steps. It makes no decisions.

use std::future::ready;
use std::sync::{Arc, Mutex};

use futures::future::{join_all, try_join_all};
use kube::ResourceExt;
use quorate_core::{Reason, broker_cluster::BrokerCluster};
use quorate_pods::is_secret;
use quorate_redpanda::{AdminApi, ConfigPatch, Error, Keys};
use quorate_runtime::{Api, Clock, Failure, lock};
use tracing::info;

use crate::monitor::{Monitor, Targets};
use crate::observations::{Answers, Freshness, NamedSecrets, Observations, ProbeResults};
use crate::observe;
use crate::plan::{Step, plan};
use crate::probe::{DEADLINE, probe};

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
            self.read_secrets(&targets).await;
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
            plan(&Observations {
                cluster,
                objects,
                probes,
                domain,
                is_forwarded: self.redpanda.is_forwarded(),
                failure,
                now,
                is_namespace_terminating,
            })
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
            Step::Secret(write) => self.api.write(write).await,
            Step::Generate(order) => match order.run() {
                Ok(Some(write)) => self.api.write(&write).await,
                Ok(None) => Ok(()),
                Err(error) => {
                    Err(Failure::failed(format!("cannot fill the Secret {}: its CA {error}", order.name())))
                }
            },
            Step::Configure { via, patch, applied } => {
                let mut status = cluster.status.clone().unwrap_or_default();
                let is_secret =
                    |name: &str| is_secret(name) || cluster.spec.config.cluster_secrets.contains_key(name);
                status.applied_config.insert(applied.clone()).version =
                    self.configure(via, patch, is_secret).await?;
                self.api.set_status(cluster, &status).await
            }
            Step::LoadLicense { via, license, version } => {
                self.load_license(via, &license.0).await?;
                let mut status = cluster.status.clone().unwrap_or_default();
                status.applied_license = Some(version.clone());
                self.api.set_status(cluster, &status).await
            }
        }
    }

    async fn read_secrets(&self, Targets { namespace, sources, .. }: &Targets) {
        let read = async |name: &String| {
            Ok::<_, Failure>((name.clone(), self.api.get(namespace, name).await?.map(Arc::new)))
        };
        let secrets = try_join_all(sources.names.iter().map(read)).await;
        let secrets = secrets.map(|secrets| NamedSecrets(secrets.into_iter().collect()));
        let get = |name| ready(secrets.as_ref().map(|all| all.0.get(name)?.as_deref().cloned()));
        let keys = Keys::read(&sources.admin, get).await;
        lock(self.monitor).set_keys(sources, secrets.ok(), keys, self.clock.instant());
    }

    async fn probe_all(&self, with_restart: bool) -> Answers {
        let connections = lock(self.monitor)
            .connect(|broker, name, access| self.redpanda.connect(broker, name, access, DEADLINE));
        let probes = connections.into_iter().map(|(uid, connection)| async move {
            (uid, async { probe(self.redpanda, &connection?, with_restart).await }.await)
        });
        join_all(probes).await.into_iter().collect()
    }

    /// The connection to a Pod, for a change.
    fn connection(&self, via: &str) -> Result<R::Connection, Failure> {
        self.api.check_leading()?;
        lock(self.monitor).connections.get(via).cloned().ok_or(Failure::Outdated)
    }

    async fn configure(
        &self,
        via: &str,
        patch: &ConfigPatch,
        is_secret: impl Fn(&str) -> bool,
    ) -> Result<i64, Failure> {
        let outcome = self.redpanda.patch_cluster_config(&self.connection(via)?, patch).await;
        // Redpanda's text can quote a value, and not only that of the property that it names.
        let has_secret = patch.upsert.keys().any(|name| is_secret(name));
        match outcome.map_err(|error| if has_secret { error.without_text() } else { error }) {
            Ok(version) => {
                info!(version, "set the cluster properties");
                Ok(version)
            }
            Err(error @ Error::InvalidConfig(_)) => {
                Err(Failure::Blocked { reason: Reason::ConfigRejected, message: error.to_string() })
            }
            Err(error) => Err(Failure::failed(format!("cannot set the cluster properties: {error}"))),
        }
    }

    async fn load_license(&self, via: &str, license: &str) -> Result<(), Failure> {
        match self.redpanda.load_license(&self.connection(via)?, license).await.map_err(Error::without_text) {
            Ok(()) => {
                info!("loaded the licence");
                Ok(())
            }
            Err(Error::Other { status: 400, .. }) => {
                let message =
                    "Redpanda refused the licence in spec.licenseSecretRef as malformed, invalid or expired";
                Err(Failure::Blocked { reason: Reason::ConfigRejected, message: message.into() })
            }
            Err(error) => Err(Failure::failed(format!("cannot load the licence: {error}"))),
        }
    }
}
