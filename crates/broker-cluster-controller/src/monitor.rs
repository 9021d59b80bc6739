//! Probes one cluster's Pods in the background, and wakes its pass when what they say changes.
//!
//! It dials Pod addresses on connections that it keeps, so it depends on neither DNS nor kube-proxy.

use std::{
    collections::BTreeMap,
    net::SocketAddr,
    sync::{Arc, Mutex, OnceLock},
    time::Duration,
};

use futures::future::join_all;
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use quorate_core::{Reason, broker::Admin, broker_cluster::BrokerCluster, metadata::is_terminating, pods};
use quorate_redpanda::{Client, Error, Fault, Keys};
use quorate_runtime::{Kube, Waker, lock};
use tokio::{
    task::AbortHandle,
    time::{Instant, timeout},
};

use crate::{
    probe::{DEADLINE, probe},
    render,
    world::{Answer, Freshness, Superuser, Survey},
};

/// A good answer stands this long against slow or leaderless ones, so that an election is not an outage.
const WINDOW: Duration = Duration::from_secs(5);
const PERIOD: Duration = Duration::from_secs(2);
/// The period while a step is under way.
const HURRIED: Duration = Duration::from_secs(1);
/// How often the Secrets are read again while they work.
const KEYS_LIFETIME: Duration = Duration::from_secs(60);

pub struct Monitor {
    shared: Arc<Shared>,
    task: OnceLock<AbortHandle>,
}

struct Shared {
    state: Mutex<State>,
    /// Starts the next round early.
    nudge: Waker,
    pass: Waker,
}

#[derive(Clone, Default, PartialEq)]
struct Orders {
    namespace: String,
    admin: Admin,
    /// Each Pod's address and the name in its certificate, by UID.
    pods: BTreeMap<String, (SocketAddr, String)>,
    is_busy: bool,
}

#[derive(Default)]
struct State {
    orders: Orders,
    /// What was read for `orders.admin`, and when.
    keys: Option<(Instant, Result<Keys, Fault>)>,
    clients: BTreeMap<String, Client>,
    good: BTreeMap<String, (Instant, Answer)>,
    survey: Option<Survey>,
}

impl Monitor {
    pub fn new(pass: Waker) -> Self {
        let shared = Shared { state: Mutex::default(), nudge: Waker::default(), pass };
        Self { shared: Arc::new(shared), task: OnceLock::new() }
    }

    pub fn is_started(&self) -> bool {
        self.task.get().is_some()
    }

    pub fn start(&self, kube: &Kube) {
        self.task.get_or_init(|| tokio::spawn(self.shared.clone().run(kube.clone())).abort_handle());
    }

    /// Probes these Pods from now on, and no others.
    pub fn follow(&self, cluster: &BrokerCluster, pods: &[Arc<Pod>]) {
        let (namespace, admin) = (cluster.namespace().unwrap_or_default(), render::admin(&cluster.spec));
        let target = |pod: &Arc<Pod>| {
            let ip = pod.status.as_ref()?.pod_ip.as_ref()?.parse().ok()?;
            let name = format!("{}.{}.{namespace}.svc", pod.name_any(), cluster.name_any());
            let is_there = !is_terminating(&pod.metadata) && !pods::has_ended(pod);
            Some((pod.uid().filter(|_| is_there)?, (SocketAddr::new(ip, admin.port), name)))
        };
        let pods = pods.iter().filter_map(target).collect();
        let is_busy = cluster.status.as_ref().is_some_and(|status| status.step.is_some());
        let orders = Orders { namespace, admin, pods, is_busy };

        let state = &mut *lock(&self.shared.state);
        if state.orders.admin != orders.admin {
            *state = State::default();
        }
        if state.orders != orders {
            let stays = |uid: &String| state.orders.pods.get(uid) == orders.pods.get(uid);
            state.clients.retain(|uid, _| stays(uid));
            state.good.retain(|uid, _| stays(uid));
            state.orders = orders;
            self.shared.nudge.wake();
        }
    }

    pub fn recent(&self) -> Survey {
        let survey = lock(&self.shared.state).survey.clone();
        survey.unwrap_or(Survey { freshness: Freshness::Warming, ..Survey::default() })
    }

    /// Asks every broker now, and trusts only those answers.
    pub async fn fresh(&self) -> Survey {
        let recent = self.recent();
        if recent.freshness == Freshness::Warming {
            return recent;
        }
        Survey { answers: self.shared.ask(true).await, freshness: Freshness::Fresh, ..recent }
    }

    pub fn client(&self, uid: &str) -> Option<Client> {
        lock(&self.shared.state).clients.get(uid).cloned()
    }
}

impl Drop for Monitor {
    fn drop(&mut self) {
        self.task.get().inspect(|task| task.abort());
    }
}

impl Shared {
    async fn run(self: Arc<Self>, kube: Kube) {
        loop {
            let (orders, wants_keys) = {
                let state = lock(&self.state);
                (state.orders.clone(), state.wants_keys())
            };
            if wants_keys {
                let keys = Keys::read(&orders.admin, |name| kube.get(&orders.namespace, name)).await;
                let mut state = lock(&self.state);
                if state.orders.admin == orders.admin {
                    state.take_keys(keys);
                }
            }
            let answers = self.ask(orders.is_busy).await;
            if lock(&self.state).record(answers, Instant::now()) {
                self.pass.wake();
            }
            _ = timeout(if orders.is_busy { HURRIED } else { PERIOD }, self.nudge.woken()).await;
        }
    }

    async fn ask(&self, with_restart: bool) -> BTreeMap<String, Result<Answer, Error>> {
        let clients = lock(&self.state).connect();
        let ask = |(uid, client): (String, Result<Client, Error>)| async move {
            match client {
                Ok(client) => (uid, probe(&client, with_restart).await),
                Err(error) => (uid, Err(error)),
            }
        };
        join_all(clients.into_iter().map(ask)).await.into_iter().collect()
    }
}

impl State {
    fn wants_keys(&self) -> bool {
        let mut answers = self.survey.iter().flat_map(|survey| survey.answers.values());
        let is_refused = answers.any(|answer| answer.as_ref().is_err_and(Error::is_about_access));
        !matches!(&self.keys, Some((at, Ok(_))) if at.elapsed() < KEYS_LIFETIME && !is_refused)
    }

    fn take_keys(&mut self, keys: Result<Keys, Fault>) {
        let keys = keys.and_then(|keys| keys.access().map(|_| keys));
        match (&mut self.keys, &keys) {
            // The API server's trouble is no reason to stop watching Redpanda.
            (Some((at, Ok(_))), Err((Reason::RequestFailed, _))) => *at = Instant::now(),
            (Some((at, known)), _) if *known == keys => *at = Instant::now(),
            _ => (self.keys, self.clients) = (Some((Instant::now(), keys)), BTreeMap::new()),
        }
    }

    fn connect(&mut self) -> Vec<(String, Result<Client, Error>)> {
        let Some((_, Ok(keys))) = &self.keys else { return Vec::new() };
        let connect = |(uid, (address, name)): (&String, &(SocketAddr, String))| {
            let client = match self.clients.get(uid) {
                Some(client) => Ok(client.clone()),
                None => Client::new(*address, name, &keys.access().ok()?, DEADLINE),
            };
            self.clients.extend(client.iter().map(|client| (uid.clone(), client.clone())));
            Some((uid.clone(), client))
        };
        self.orders.pods.iter().filter_map(connect).collect()
    }

    /// Returns whether the survey has changed.
    fn record(&mut self, mut answers: BTreeMap<String, Result<Answer, Error>>, now: Instant) -> bool {
        let Some((_, keys)) = &self.keys else { return false };
        answers.retain(|uid, _| self.orders.pods.contains_key(uid));
        for (uid, answer) in &mut answers {
            match answer {
                Ok(good) if good.members.is_some() && good.health.is_some() => {
                    self.good.insert(uid.clone(), (now, good.clone()));
                }
                Ok(Answer { is_ready: true, .. }) | Err(Error::Timeout) => {
                    if let Some((_, good)) = self.good.get(uid).filter(|(at, _)| now < *at + WINDOW) {
                        *answer = Ok(good.clone());
                    }
                }
                // No election closes the port, so there is no window to wait out.
                _ => drop(self.good.remove(uid)),
            }
        }
        let survey = Some(Survey {
            answers,
            superuser: keys.as_ref().ok().and_then(Keys::user).map(|[name, password]| Superuser {
                name: String::from_utf8_lossy(name).into(),
                password_has_colon: password.contains(&b':'),
            }),
            fault: keys
                .as_ref()
                .err()
                .map(|(reason, why)| (*reason, format!("Cannot call the Admin API: {why}"))),
            freshness: Freshness::Recent,
        });
        std::mem::replace(&mut self.survey, survey) != self.survey
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_election_is_not_an_outage_but_a_longer_silence_or_a_closed_port_is() {
        let start = Instant::now();
        let mut state = State { keys: Some((start, Ok(Keys::default()))), ..State::default() };
        state.orders.pods.insert("a".into(), (([127, 0, 0, 1], 9644).into(), String::new()));
        let mut hear = |second, answer| {
            state.record([("a".into(), answer)].into(), start + Duration::from_secs(second));
            state.survey.clone().unwrap().answers.remove("a").unwrap()
        };
        let leaderless = Answer { is_ready: true, ..Answer::default() };
        let good =
            Answer { members: Some(Vec::new()), health: Some(Default::default()), ..leaderless.clone() };
        assert_eq!(hear(0, Ok(good.clone())), Ok(good.clone()));
        assert_eq!(hear(2, Ok(leaderless.clone())), Ok(good.clone()));
        assert_eq!(hear(4, Err(Error::Timeout)), Ok(good.clone()));
        assert_eq!(hear(6, Ok(leaderless.clone())), Ok(leaderless));
        assert_eq!(hear(7, Ok(good.clone())), Ok(good));
        assert!(hear(8, Err(Error::Unreachable("refused".into()))).is_err());
    }
}
