//! The API server and namespace that kubectl would use. Each request has a timeout, and an error that names its
//! cause.

mod errors;
mod flags;

use std::sync::{Arc, Mutex};
use std::{fmt::Debug, time::Duration};

use anyhow::{Context, Result, anyhow};
use errors::Refusal;
pub use errors::code;
pub use flags::Flags;
use http::{Response, header::DATE};
use k8s_openapi::jiff::{SignedDuration, Timestamp, fmt::rfc2822::DateTimeParser};
use kube::api::{ListParams, Patch, PatchParams, PostParams};
use kube::{Api, Resource, ResourceExt, client::ClientBuilder, core::DeserializeGuard};
use quorate_core::{EtcdCluster, broker_cluster::BrokerCluster, names};
use quorate_runtime::{Kind, lock};
use serde::de::DeserializeOwned;
use serde_json::Value;
use tower::util::MapResponseLayer;

use crate::names::ClusterName;
use crate::text::Shell;

const PAGE: u32 = 500;
/// The reason that kube gives to an error response that is not a `Status`.
const NOT_A_STATUS: &str = "Failed to parse error data";

pub struct Client {
    pub kube: kube::Client,
    pub namespace: String,
    pub controller_namespace: String,
    pub shell: Shell,
    server: String,
    pub timeout: Duration,
    /// The API server's clock minus this machine's, from the `Date` of the last response.
    skew: Arc<Mutex<Option<SignedDuration>>>,
}

pub enum Cluster {
    Etcd(Box<EtcdCluster>),
    Brokers(Box<BrokerCluster>),
}

impl Client {
    pub async fn connect(mut flags: Flags) -> Result<Self> {
        let config = flags.config().await?;
        let (server, namespace) = (config.cluster_url.to_string(), config.default_namespace.clone());
        let builder = ClientBuilder::try_from(config).map_err(|error| {
            anyhow!("cannot set up a connection to {server}: {}", errors::of_client(error))
        })?;
        let skew = Arc::new(Mutex::new(None));
        let shared = skew.clone();
        let read_clock = MapResponseLayer::new(move |response: Response<_>| {
            let date = response.headers().get(DATE).map(|date| DateTimeParser::new().parse_timestamp(date));
            if let Some(Ok(date)) = date {
                *lock(&shared) = Some(date.duration_since(Timestamp::now()));
            }
            response
        });
        let (kube, shell) = (builder.with_layer(&read_clock).build(), flags.shell());
        let Flags { controller_namespace, request_timeout: timeout, .. } = flags;
        Ok(Self { kube, namespace, controller_namespace, shell, server, timeout, skew })
    }

    /// `None` until a response has had a `Date` header.
    pub fn server_time(&self) -> Option<Timestamp> {
        Timestamp::now().checked_add((*lock(&self.skew))?).ok()
    }

    /// The API server's time if that is known, or else this machine's.
    pub fn now(&self) -> Timestamp {
        self.server_time().unwrap_or_else(Timestamp::now)
    }

    /// As [`now`](Self::now), for a command that may not have made a request yet.
    pub async fn read_clock(&self) -> Timestamp {
        if self.server_time().is_none() {
            _ = self.call(self.kube.apiserver_version()).await;
        }
        self.now()
    }

    /// A suggested command, in the user's namespace.
    pub fn kubectl(&self, args: &str) -> String {
        self.shell.kubectl(&self.namespace, args)
    }

    /// In the user's namespace.
    pub fn api<K: Kind>(&self) -> Api<K> {
        Api::namespaced(self.kube.clone(), &self.namespace)
    }

    pub async fn get<K: Kind>(&self, name: &str) -> Result<Option<K>> {
        self.get_in(&self.namespace, name).await
    }

    pub async fn get_in<K: Kind>(&self, namespace: &str, name: &str) -> Result<Option<K>> {
        match self.call(Api::namespaced(self.kube.clone(), namespace).get(name)).await {
            Err(error) if code(&error) == Some(404) => Ok(None),
            answer => answer.map(Some).with_context(|| format!("cannot read the {} {name}", K::kind(&()))),
        }
    }

    pub async fn etcd_cluster(&self, name: &str) -> Result<EtcdCluster> {
        if let Some(cluster) = self.get(name).await? {
            return Ok(cluster);
        }
        let is_broker = matches!(self.get::<BrokerCluster>(name).await, Ok(Some(_)));
        let hint = if is_broker { "; that is a BrokerCluster, and this command is for etcd" } else { "" };
        Err(anyhow!("there is no EtcdCluster {name} in the namespace {}{hint}", self.namespace))
    }

    pub async fn cluster(
        &self,
        ClusterName { name, may_be_etcd, may_be_brokers }: &ClusterName,
    ) -> Result<Cluster> {
        if *may_be_etcd && let Some(cluster) = self.get(name).await? {
            return Ok(Cluster::Etcd(Box::new(cluster)));
        }
        if *may_be_brokers && let Some(cluster) = self.get(name).await? {
            return Ok(Cluster::Brokers(Box::new(cluster)));
        }
        let kinds = [may_be_etcd.then_some("EtcdCluster"), may_be_brokers.then_some("BrokerCluster")];
        let kinds = kinds.into_iter().flatten().collect::<Vec<_>>().join(" or ");
        Err(anyhow!("there is no {kinds} {name} in the namespace {}", self.namespace))
    }

    /// The objects of a kind that belong to an etcd cluster.
    pub async fn list_of_cluster<K: Kind>(&self, cluster: &str) -> Result<Vec<K>> {
        self.list(Some(&self.namespace), &names::selector_string(cluster)).await
    }

    /// Leaves out the objects that cannot be decoded. With no namespace, it lists them all.
    pub async fn list<K: Kind>(&self, namespace: Option<&str>, labels: &str) -> Result<Vec<K>> {
        let api: Api<DeserializeGuard<K>> = match namespace {
            Some(namespace) => Api::namespaced(self.kube.clone(), namespace),
            None => Api::all(self.kube.clone()),
        };
        let objects = self.list_pages(&api, ListParams::default().labels(labels)).await;
        let objects = objects.with_context(|| format!("cannot list {}", K::plural(&())))?;
        Ok(objects.into_iter().filter_map(|object| object.0.ok()).collect())
    }

    pub async fn list_pages<K>(&self, api: &Api<K>, params: ListParams) -> Result<Vec<K>>
    where
        K: Clone + Debug + DeserializeOwned,
    {
        let (mut objects, mut params) = (Vec::new(), params.limit(PAGE));
        loop {
            let page = self.call(api.list(&params)).await?;
            objects.extend(page.items);
            params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
            if params.continue_token.is_none() {
                return Ok(objects);
            }
        }
    }

    /// The plurals of Quorate's installed kinds. A list cannot tell, because RBAC forbids it either way.
    pub async fn installed_kinds(&self) -> Result<Vec<String>> {
        match self.call(self.kube.list_api_group_resources(&EtcdCluster::api_version(&()))).await {
            Ok(list) => Ok(list.resources.into_iter().map(|resource| resource.name).collect()),
            Err(error) if code(&error) == Some(404) => Ok(Vec::new()),
            Err(error) => Err(error.context("cannot discover Quorate's kinds")),
        }
    }

    /// Returns the new object's name.
    pub async fn create<K: Kind + serde::Serialize>(&self, manifest: Value) -> Result<String> {
        let object: K = serde_json::from_value(manifest)?;
        let created = self.call(self.api().create(&PostParams::default(), &object)).await;
        Ok(created.with_context(|| format!("cannot create the {}", K::kind(&())))?.name_any())
    }

    /// Fails if another object has taken this one's name.
    pub async fn patch<K: Kind>(&self, object: &K, mut patch: Value) -> Result<()> {
        let name = object.name_any();
        patch["metadata"]["uid"] = object.uid().into();
        let patched =
            self.call(self.api::<K>().patch(&name, &PatchParams::default(), &Patch::Merge(patch))).await;
        patched.map(drop).with_context(|| format!("cannot change the {} {name}", K::kind(&())))
    }

    /// Applies `--request-timeout`.
    pub async fn call<T>(&self, request: impl Future<Output = kube::Result<T>>) -> Result<T> {
        let late = |_| anyhow!("{} did not answer in {:?}", self.server, self.timeout);
        tokio::time::timeout(self.timeout, request).await.map_err(late)?.map_err(|error| self.explain(error))
    }

    pub fn explain(&self, error: kube::Error) -> anyhow::Error {
        match error {
            // A gateway in front of the API server may answer with other JSON, or with a page of HTML.
            kube::Error::Api(status) if status.code == 0 => anyhow!("{} answered with an error", self.server),
            kube::Error::Api(status) if status.message.is_empty() || status.reason == NOT_A_STATUS => {
                Refusal(status.code, format!("{} answered {}", self.server, status.code)).into()
            }
            kube::Error::Api(status) => Refusal(status.code, status.message).into(),
            error => anyhow!("{}: {}", self.server, errors::of_client(error)),
        }
    }
}
