//! Serves one remote cluster, and starts afresh after any change or outage.
//!
//! A watch may not notice that its connection has died. So an instance is never used again once its API server has been
//! out of reach for long: its caches could be far behind.

use std::{future::pending, sync::Arc, time::Duration};

use axum::http::{Request, Uri};
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::{Api, Client};
use quorate_net::Network;
use serde_json::Value;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout};
use tracing::{error_span, info};

use super::board::{State, Status};
use super::secret::Remote;
use super::settings::{RemoteFlags, SUFFIX, Settings};
use crate::instance::{Instance, Program};
use crate::{Replica, ServedCluster, dns, lock};

/// How often the ConfigMap is read, which also shows that the API server answers.
const PERIOD: Duration = Duration::from_secs(3);
const DEADLINE: Duration = Duration::from_secs(3);
/// As long as a leader may act without renewing its Lease.
const MAX_SILENCE: Duration = Duration::from_secs(10);

/// Why a cluster cannot be served.
struct Problem(State, String);

impl Problem {
    fn new(state: State, error: impl Into<anyhow::Error>) -> Self {
        Self(state, format!("{:#}", error.into()))
    }
}

pub struct Session<F> {
    pub program: Arc<Program<F>>,
    pub name: String,
    pub identity: String,
    pub secret: watch::Receiver<Option<Arc<Secret>>>,
    pub status: Arc<Status>,
}

impl<F: clap::Args> Session<F> {
    /// Blocks until the Secret is gone.
    pub fn run(mut self) {
        let _span = error_span!("remote", kubernetes_cluster = self.name).entered();
        loop {
            let Some(secret) = self.secret.borrow_and_update().clone() else { return };
            match tokio::runtime::Builder::new_current_thread().enable_all().build() {
                Ok(runtime) => {
                    runtime.block_on(self.attempt(&secret));
                    // A DNS lookup that hangs must not hold this up.
                    runtime.shutdown_background();
                }
                Err(error) => {
                    self.report(Problem::new(State::Failing, error));
                    std::thread::sleep(PERIOD);
                }
            }
        }
    }

    async fn attempt(&self, secret: &Secret) {
        if let Err(problem) = self.serve(secret).await {
            self.report(problem);
            _ = timeout(PERIOD, self.secret_changes()).await;
        }
    }

    /// Returns once the Secret or the settings have changed, or the API server is lost.
    async fn serve(&self, secret: &Secret) -> Result<(), Problem> {
        let remote = &Remote::read(secret).map_err(|error| Problem::new(State::InvalidSecret, error))?;
        let client = &connect(remote.config.clone())?;
        let settings = self.read_settings(remote, client).await?;
        lock(&self.status.wanted).clone_from(&settings.controllers);
        let end = async {
            tokio::select! {
                () = self.secret_changes() => {}
                outcome = self.settings_change(remote, client, &settings) => outcome.unwrap_or_else(|it| self.report(it)),
            }
        };
        let Some(flags) = &settings.flags else {
            self.status.set_idle(State::NotEnabled, None);
            end.await;
            return Ok(());
        };
        let domain = match &settings.domain {
            Some(domain) => domain.clone(),
            None => find_domain(client).await?,
        };
        let instance = self.start(remote, flags, domain)?;
        instance.run(end, pending::<()>()).await.map_err(|panic| Problem::new(State::Failing, panic))
    }

    fn start(&self, remote: &Remote, flags: &[String], domain: String) -> Result<Instance, Problem> {
        let RemoteFlags { namespaces, own } =
            RemoteFlags::parse(flags).map_err(|error| Problem::new(State::Failing, error))?;
        let (mut config, account) =
            (remote.config.clone(), format!("{}-{}", remote.release, self.component()));
        config.auth_info.impersonate = Some(format!("system:serviceaccount:{}:{account}", remote.namespace));
        let client = connect(config)?;
        info!(?namespaces, domain, is_routed = remote.is_routed, "serving as {}/{account}", remote.namespace);
        let cluster = ServedCluster {
            name: Some(self.name.clone()),
            domain,
            install_namespace: remote.namespace.clone(),
            network: if remote.is_routed { Network::direct() } else { Network::port_forward(client.clone()) },
        };
        let (identity, lease_namespace) = (self.identity.clone(), remote.namespace.clone());
        let replica = Replica { client, identity, namespaces, lease_namespace, lease_name: account };
        let (instance, observer) = self.program.start(own, replica, cluster);
        self.status.set_running(observer);
        Ok(instance)
    }

    fn component(&self) -> &str {
        self.program.name.strip_prefix("quorate-").unwrap_or(self.program.name)
    }

    fn report(&self, Problem(state, message): Problem) {
        self.status.set_idle(state, Some(message));
    }

    async fn secret_changes(&self) {
        _ = self.secret.clone().changed().await;
    }

    async fn settings_change(
        &self,
        remote: &Remote,
        client: &Client,
        known: &Settings,
    ) -> Result<(), Problem> {
        let mut answered = Instant::now();
        loop {
            sleep(PERIOD).await;
            match self.read_settings(remote, client).await {
                Ok(settings) if settings == *known => answered = Instant::now(),
                Ok(_) => return Ok(()),
                Err(_) if answered.elapsed() < MAX_SILENCE => {}
                Err(problem) => return Err(problem),
            }
        }
    }

    async fn read_settings(&self, remote: &Remote, client: &Client) -> Result<Settings, Problem> {
        let (namespace, name) = (&remote.namespace, format!("{}{SUFFIX}", remote.release));
        let map = match call(Api::<ConfigMap>::namespaced(client.clone(), namespace).get(&name)).await? {
            Ok(map) => map,
            Err(status) => {
                let hint = match status.code {
                    401 => ". The Secret's credentials are no longer valid",
                    403 | 404 => ". Check that the chart is installed there, with managedRemotely.enabled",
                    _ => "",
                };
                let message =
                    format!("cannot read the ConfigMap {namespace}/{name}: {}{hint}", status.message);
                return Err(Problem(State::Failing, message));
            }
        };
        Settings::read(&map, self.component()).map_err(|error| Problem::new(State::Failing, error))
    }
}

fn connect(config: kube::Config) -> Result<Client, Problem> {
    let invalid = |error| Problem(State::InvalidSecret, format!("cannot use the kubeconfig: {error}"));
    Client::try_from(config).map_err(invalid)
}

async fn find_domain(client: &Client) -> Result<String, Problem> {
    let mut request = Request::new(Vec::new());
    *request.uri_mut() = Uri::from_static("/.well-known/openid-configuration");
    match call(client.request::<Value>(request)).await? {
        Ok(discovery) => Ok(dns::from_issuer(discovery["issuer"].as_str().unwrap_or_default()).into()),
        // It is not served if the issuer is not a URL.
        Err(status) if status.code == 404 => Ok(dns::from_issuer("").into()),
        Err(status) => {
            let advice = "Set managedRemotely.clusterDomain there";
            Err(Problem(State::Failing, format!("cannot find its DNS domain: {}. {advice}", status.message)))
        }
    }
}

/// The API server's answer, which may be a refusal.
async fn call<T>(
    request: impl Future<Output = kube::Result<T>>,
) -> Result<Result<T, Box<kube::core::Status>>, Problem> {
    let cause = match timeout(DEADLINE, request).await {
        Ok(Ok(answer)) => return Ok(Ok(answer)),
        Ok(Err(kube::Error::Api(status))) => return Ok(Err(status)),
        Ok(Err(error)) => anyhow::Error::from(error).root_cause().to_string(),
        Err(_) => format!("no answer in {DEADLINE:?}"),
    };
    Err(Problem(State::Unreachable, format!("cannot reach its API server: {cause}")))
}
