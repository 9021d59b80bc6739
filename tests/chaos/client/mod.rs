//! A cluster under test, as its clients see it. They connect to its Pods, so that they choose which member answers.

mod probes;
mod registers;
mod watches;
mod writes;

use std::{
    collections::BTreeMap,
    net::SocketAddr,
    sync::atomic::{AtomicI64, Ordering::Relaxed},
    sync::{Arc, Mutex},
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use kube_runtime::reflector::ObjectRef;
use quorate_core::{EtcdCluster, PodTls, Record, names};
use quorate_etcd::{Client, Error, Password, Peer, Refusal, Token};
use quorate_net::Address;
use quorate_tests::{Cluster, address, lock, tls::Files};
use serde_json::json;
use tokio::sync::watch;

pub use self::{registers::CLIENTS, watches::WATCHERS};
use crate::history::{Recorder, Time};
use crate::observe::Watches;

const DEADLINE: Duration = Duration::from_secs(1);
/// etcd takes 100 ms of CPU to check a password, so every client at once would overload the lab.
const SIGN_IN_PAUSE: Time = 1000;
/// More connections to one member would only go stale.
const SPARE_CONNECTIONS: usize = 4;

/// A Pod's UID and address.
type Destination = (Option<String>, SocketAddr);

pub struct ClusterClient {
    pub db: Cluster,
    /// These answer even while the API server is down.
    caches: Watches,
    pub recorder: Arc<Recorder>,
    token: Mutex<Option<Token>>,
    /// When the last attempt to get one began.
    signed_in: AtomicI64,
    /// Connections whose last call went through.
    idle: Mutex<BTreeMap<Destination, Vec<Client>>>,
    /// etcd's latest member list, and when it came.
    member_list: Mutex<(Time, Vec<Peer>)>,
    /// When each member was last asked for a read that it served.
    pub served: Mutex<BTreeMap<String, Time>>,
    /// The revision that each watcher has reached.
    watched: watch::Sender<[i64; WATCHERS]>,
}

impl ClusterClient {
    pub fn new(db: Cluster, caches: Watches, recorder: Arc<Recorder>) -> Self {
        let (token, idle, member_list, served, watched) = Default::default();
        Self {
            db,
            caches,
            recorder,
            token,
            signed_in: (-SIGN_IN_PAUSE).into(),
            idle,
            member_list,
            served,
            watched,
        }
    }

    /// After a restart of the API server, our watch can see this edit seconds later than the controller does.
    pub async fn scale(&self, replicas: u8) -> Result<()> {
        self.recorder.record_replicas(&self.db.patch(json!({"spec": {"replicas": replicas}})).await?);
        Ok(())
    }

    pub async fn cluster(&self) -> Result<EtcdCluster> {
        Ok(self.db.ns.api().get(&self.db.name).await?)
    }

    pub fn cached_cluster(&self) -> Option<Arc<EtcdCluster>> {
        self.caches.clusters.get(&ObjectRef::new(&self.db.name).within(&self.db.ns.name))
    }

    /// The members' Pods, in order of name.
    pub fn pods(&self) -> Vec<Arc<Pod>> {
        let mut pods = self.caches.pods.state();
        pods.retain(|pod| crate::observe::is_member_of(pod, &self.db.name));
        pods.sort_by_key(|pod| pod.name_any());
        pods
    }

    /// Each member's name, and whether it votes, if etcd has listed them within the last second.
    pub fn members(&self) -> Result<BTreeMap<String, bool>> {
        let (at, peers) = &*lock(&self.member_list);
        ensure!(self.recorder.now() - at < 1000, "etcd gives no member list");
        Ok(peers.iter().map(|peer| (probes::name(peer), !peer.learner)).collect())
    }

    /// Any voter, whether or not it answers.
    fn voter(&self) -> Result<Arc<Pod>> {
        let voters = self.pods().into_iter().filter(|pod| pod.labels().contains_key(names::VOTER_LABEL));
        fastrand::choice(Vec::from_iter(voters)).context("there is no voter")
    }

    /// Makes a call as root to any voter. The outer error means that nothing was sent.
    pub async fn call<T, F>(&self, call: impl FnOnce(Client) -> F) -> Result<Result<T, Error>>
    where
        F: Future<Output = Result<T, Error>>,
    {
        self.call_on(&*self.voter()?, call).await
    }

    async fn call_on<T, F>(&self, pod: &Pod, call: impl FnOnce(Client) -> F) -> Result<Result<T, Error>>
    where
        F: Future<Output = Result<T, Error>>,
    {
        let client = self.connect(pod).await?;
        self.sign_in(&client).await?;
        let answer = call(self.as_root(&client)).await;
        match &answer {
            Ok(_) => self.keep(pod, client),
            Err(error) if error.is(Refusal::InvalidToken) => *lock(&self.token) = None,
            Err(_) => {}
        }
        Ok(answer)
    }

    async fn sign_in(&self, client: &Client) -> Result<()> {
        let password = self.secret(&names::root_secret(&self.db.name), "password");
        let Some(password) = password.ok().filter(|_| lock(&self.token).is_none()) else { return Ok(()) };
        let now = self.recorder.now();
        let is_due = |last| Some(now).filter(|now| now - last >= SIGN_IN_PAUSE);
        ensure!(self.signed_in.fetch_update(Relaxed, Relaxed, is_due).is_ok(), "another client signs in");
        let token = client.sign_in(&Password::new(&password)).await?;
        *lock(&self.token) = Some(token);
        Ok(())
    }

    fn as_root(&self, client: &Client) -> Client {
        client.with(lock(&self.token).clone())
    }

    fn secret(&self, name: &str, key: &str) -> Result<String> {
        let secret = self.caches.secrets.get(&ObjectRef::new(name).within(&self.db.ns.name));
        let bytes = secret.and_then(|secret| Some(secret.data.as_ref()?.get(key)?.0.clone()));
        Ok(String::from_utf8(bytes.with_context(|| format!("{name} has no {key}"))?)?)
    }

    /// Opens a new connection after any failure, because an old one is slow to notice that a partition has ended.
    async fn connect(&self, pod: &Pod) -> Result<Client> {
        let address = SocketAddr::new(address(pod)?, names::CLIENT_PORT);
        if let Some(client) = lock(&self.idle).get_mut(&(pod.uid(), address)).and_then(Vec::pop) {
            return Ok(client);
        }
        if PodTls::read(&pod.metadata).server_secret.is_some() {
            let read = |key| self.secret(&names::client_tls_secret(&self.db.name), key);
            let files = Files { ca: read("ca.crt")?, certificate: read("tls.crt")?, key: read("tls.key")? };
            return Ok(files.dial(pod)?.within(DEADLINE));
        }
        // It cannot connect again, so it never reaches another cluster's Pod that has the address later.
        let stream = tokio::time::timeout(DEADLINE, Address::direct(address).connect()).await??;
        let client = Client::over(stream, false, DEADLINE);
        let recorded = Record::read(&pod.metadata).and_then(|record| record.identity.cluster_id);
        let expected = recorded.or_else(|| self.cached_cluster()?.status.as_ref()?.cluster_id);
        ensure!(Some(client.status().await?.cluster) == expected, "another cluster has the address now");
        Ok(client)
    }

    fn keep(&self, pod: &Pod, client: Client) {
        if let Ok(address) = address(pod) {
            let mut idle = lock(&self.idle);
            let spare = idle.entry((pod.uid(), SocketAddr::new(address, names::CLIENT_PORT))).or_default();
            spare.truncate(SPARE_CONNECTIONS - 1);
            spare.push(client);
        }
    }
}
