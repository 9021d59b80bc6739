//! A cluster under test, as its clients see it: probes, a writer, and the reading back at the end.

use std::{
    collections::{BTreeMap, BTreeSet},
    net::SocketAddr,
    sync::{Arc, Mutex},
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use futures::future::join_all;
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use kube_runtime::reflector::Store;
use quorate_core::{ClusterId, names};
use quorate_etcd::{Client, Error, Password, Peer, Refusal, Tls, Token};
use quorate_net::Address;
use quorate_tests::{Cluster, address, lock};
use serde_json::json;
use tokio::{
    task::JoinSet,
    time::{Instant, MissedTickBehavior, interval},
};

use crate::history::{Answer, Event, Recorder, Time};

const PROBE_PERIOD: Duration = Duration::from_millis(250);
const WRITE_PERIOD: Duration = Duration::from_millis(100);
const DEADLINE: Duration = Duration::from_secs(1);
/// The controller waits 1.8 s for a read. A shorter timeout could count an outage where it saw a read succeed.
const LATE: Duration = Duration::from_secs(2);
/// Keys per read, which keeps a response under gRPC's size limit.
const PAGE: u64 = 10_000;

/// A Pod's UID and address.
type Destination = (Option<String>, SocketAddr);

pub struct ClusterClient {
    pub db: Cluster,
    /// The Pods of the whole namespace. The cache answers even while the API server is down.
    store: Store<Pod>,
    recorder: Arc<Recorder>,
    id: ClusterId,
    secrets: Option<(Tls, Password)>,
    token: Mutex<Option<Token>>,
    /// Connections whose last call went through.
    idle: Mutex<BTreeMap<Destination, Vec<Client>>>,
    /// etcd's latest member list, and when it came.
    member_list: Mutex<(Time, Vec<Peer>)>,
}

impl ClusterClient {
    pub async fn new(db: Cluster, store: Store<Pod>, recorder: Arc<Recorder>) -> Result<Self> {
        let status = db.ready().await?;
        let mut secrets = None;
        if status.auth_enabled == Some(true) {
            let files = db.ns.files(&names::client_tls_secret(&db.name)).await?;
            let root = db.ns.secret(&names::root_secret(&db.name)).await?;
            let password = Password::new(root.get("password").context("root has no password")?);
            secrets = Some((files.tls(&format!("any.{}.{}.svc", db.name, db.ns.name))?, password));
        }
        let id = status.cluster_id.context("the cluster has no ID")?;
        let (token, idle, member_list) = Default::default();
        Ok(Self { db, store, recorder, id, secrets, token, idle, member_list })
    }

    /// After a restart of the API server, our watch can see this edit seconds later than the controller does.
    pub async fn scale(&self, replicas: u8) -> Result<()> {
        self.recorder.record_replicas(&self.db.patch(json!({"spec": {"replicas": replicas}})).await?);
        Ok(())
    }

    /// In order of name.
    pub fn pods(&self) -> Vec<Arc<Pod>> {
        let mut pods = self.store.state();
        pods.retain(|pod| pod.labels().get(names::CLUSTER_LABEL) == Some(&self.db.name));
        pods.sort_by_key(|pod| pod.name_any());
        pods
    }

    /// Each member's name, and whether it votes, if etcd has listed them within the last second.
    pub fn members(&self) -> Result<BTreeMap<String, bool>> {
        let (at, peers) = &*lock(&self.member_list);
        ensure!(self.recorder.now() - at < 1000, "etcd gives no member list");
        Ok(peers.iter().map(|peer| (name(peer), !peer.learner)).collect())
    }

    /// Rounds overlap, so that one member that hangs does not delay the reads from the others.
    pub async fn probe(self: Arc<Self>) {
        let (mut ticks, mut rounds) = (interval(PROBE_PERIOD), JoinSet::new());
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            ticks.tick().await;
            while rounds.try_join_next().is_some() {}
            rounds.spawn(self.clone().round());
        }
    }

    async fn round(self: Arc<Self>) {
        let (asked, pods, voters) = (self.recorder.now(), self.pods(), Mutex::new(None));
        lock(&self.idle).retain(|(uid, _), _| pods.iter().any(|pod| pod.metadata.uid == *uid));
        let ask = |pod| {
            let (this, voters) = (&self, &voters);
            async move {
                let client = this.connect(pod).await.ok()?;
                let began = Instant::now();
                client.within(LATE).read().await.ok()?;
                if began.elapsed() > DEADLINE {
                    this.recorder.record(&this.db.name, Event::ReadLate);
                    return None;
                }
                let answer = Answer { member: pod.name_any(), pod: pod.uid()?, at: this.recorder.now() };
                if let Some(listed) = this.list(&client, asked).await {
                    *lock(voters) = Some(listed);
                }
                this.keep(pod, client);
                Some(answer)
            }
        };
        let served = join_all(pods.iter().map(|pod| ask(pod))).await.into_iter().flatten().collect();
        let voters = lock(&voters).take();
        self.recorder.record_at(asked, &self.db.name, Event::Round { served, voters });
    }

    /// Accepts a member list only if its round began after the last list arrived, so that lists never go back in time.
    async fn list(&self, client: &Client, asked: Time) -> Option<BTreeSet<String>> {
        if lock(&self.member_list).0 >= asked {
            return None;
        }
        let peers = self.as_root(client).members().await.ok()?;
        let mut member_list = lock(&self.member_list);
        // A member that hung may answer for a much later time than it was asked at.
        (member_list.0 < asked && self.recorder.now() - asked < PROBE_PERIOD.as_millis() as Time).then(|| {
            *member_list = (self.recorder.now(), peers);
            member_list.1.iter().filter(|peer| !peer.learner).map(name).collect()
        })
    }

    /// Writes to each voter in turn.
    pub async fn write(self: Arc<Self>) {
        let (mut ticks, mut puts) = (interval(WRITE_PERIOD), JoinSet::new());
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        for serial in 0_u64.. {
            ticks.tick().await;
            while puts.try_join_next().is_some() {}
            let mut voters = self.pods();
            voters.retain(|pod| pod.labels().contains_key(names::VOTER_LABEL));
            let Some(pod) = voters.get(serial as usize % voters.len().max(1)) else { continue };
            if self.sign_in(pod).await.is_ok() {
                puts.spawn(self.clone().put(pod.clone(), serial));
            }
        }
    }

    async fn put(self: Arc<Self>, pod: Arc<Pod>, serial: u64) {
        let Ok(client) = self.connect(&pod).await else { return };
        if self.drop_expired_token(self.as_root(&client).put(&key(serial), &key(serial)).await).is_ok() {
            self.recorder.record(&self.db.name, Event::Wrote(serial));
            self.keep(&pod, client);
        }
    }

    /// The serials of the writes that a member has.
    pub async fn read_back(&self, pod: &Pod) -> Result<BTreeSet<u64>> {
        self.sign_in(pod).await?;
        let client = self.as_root(&self.connect(pod).await?).within(Duration::from_secs(10));
        let mut serials = BTreeSet::new();
        for first in (0..=self.recorder.now() as u64 / WRITE_PERIOD.as_millis() as u64).step_by(PAGE as usize)
        {
            let pairs = self.drop_expired_token(client.range(&key(first), &key(first + PAGE)).await)?;
            for (_, value) in pairs.into_iter().filter(|(key, value)| key == value) {
                serials.insert(String::from_utf8(value)?.parse()?);
            }
        }
        Ok(serials)
    }

    async fn sign_in(&self, pod: &Pod) -> Result<()> {
        let is_due = lock(&self.token).is_none();
        if let Some((_, password)) = self.secrets.as_ref().filter(|_| is_due) {
            let token = self.connect(pod).await?.sign_in(password).await?;
            *lock(&self.token) = Some(token);
        }
        Ok(())
    }

    fn as_root(&self, client: &Client) -> Client {
        client.with(lock(&self.token).clone())
    }

    fn drop_expired_token<T>(&self, answer: Result<T, Error>) -> Result<T, Error> {
        lock(&self.token).take_if(|_| answer.as_ref().is_err_and(|error| error.is(Refusal::InvalidToken)));
        answer
    }

    /// Opens a new connection after any failure, because an old one is slow to notice that a partition has ended.
    async fn connect(&self, pod: &Pod) -> Result<Client> {
        let address = SocketAddr::new(address(pod)?, names::CLIENT_PORT);
        if let Some(client) = lock(&self.idle).get_mut(&(pod.uid(), address)).and_then(Vec::pop) {
            return Ok(client);
        }
        if let Some((tls, _)) = &self.secrets {
            return Ok(Client::secure(Address::direct(address), tls, DEADLINE)?);
        }
        let client = Client::new(Address::direct(address), DEADLINE)?;
        ensure!(client.status().await?.cluster == self.id, "another cluster has the address now");
        Ok(client)
    }

    fn keep(&self, pod: &Pod, client: Client) {
        if let Ok(address) = address(pod) {
            let mut idle = lock(&self.idle);
            let spare = idle.entry((pod.uid(), SocketAddr::new(address, names::CLIENT_PORT))).or_default();
            // One for the probes and one for the writer. More would only go stale.
            spare.truncate(1);
            spare.push(client);
        }
    }
}

fn key(serial: u64) -> Vec<u8> {
    format!("{serial:010}").into_bytes()
}

/// From its URL, because a member has no name until it has started.
fn name(peer: &Peer) -> String {
    let host = peer.urls.first().and_then(|url| url.split_once("//")).unwrap_or_default().1;
    host.split(['.', ':']).next().unwrap_or_default().into()
}
