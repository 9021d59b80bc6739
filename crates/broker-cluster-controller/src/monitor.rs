//! What is remembered between the probes of one cluster. Nothing here does I/O.
//!
//! Probes go to Pod IPs over connections that are kept open, so they depend on neither DNS nor kube-proxy.

use std::{collections::BTreeMap, net::SocketAddr, sync::Arc, time::Duration};

use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use quorate_core::{Reason, broker::Admin, broker_cluster::BrokerCluster, metadata::is_terminating, pods};
use quorate_redpanda::{Access, Error, Keys, SecretError};
use tokio::time::Instant;

use crate::observations::{Answer, Answers, Freshness, ProbeResults, Superuser};

/// For this long, a good answer is used in place of a timeout or a leaderless one. So an election is not an
/// outage.
const WINDOW: Duration = Duration::from_secs(5);
/// How often the Secrets are read again while they work.
const KEYS_LIFETIME: Duration = Duration::from_secs(60);

/// `C` is a connection to a broker.
#[derive(Clone)]
pub struct Monitor<C> {
    pub(crate) targets: Targets,
    /// The Secrets of `targets.admin`, and when they were read.
    keys: Option<(Instant, Result<Keys, SecretError>)>,
    pub(crate) connections: BTreeMap<String, C>,
    last_good: BTreeMap<String, (Instant, Answer)>,
    results: ProbeResults,
}

#[derive(Clone, Default, PartialEq)]
pub(crate) struct Targets {
    pub namespace: String,
    pub admin: Admin,
    /// Each Pod's address and the name in its certificate, by UID.
    pods: BTreeMap<String, (SocketAddr, String)>,
    /// A step is under way.
    pub is_busy: bool,
}

impl<C> Default for Monitor<C> {
    fn default() -> Self {
        let results = ProbeResults { freshness: Freshness::InitialSync, ..ProbeResults::default() };
        let (connections, last_good) = (BTreeMap::new(), BTreeMap::new());
        Self { targets: Targets::default(), keys: None, connections, last_good, results }
    }
}

impl<C: Clone> Monitor<C> {
    pub fn results(&self) -> &ProbeResults {
        &self.results
    }

    /// The time between rounds of probes.
    pub fn period(&self) -> Duration {
        Duration::from_secs(if self.targets.is_busy { 1 } else { 2 })
    }

    /// Sets the Pods to probe. Returns whether anything changed, in which case the next round should start at
    /// once.
    pub fn set_targets(&mut self, cluster: &BrokerCluster, pods: &[Arc<Pod>]) -> bool {
        let (namespace, admin) =
            (cluster.namespace().unwrap_or_default(), quorate_pods::admin(&cluster.spec));
        let target = |pod: &Arc<Pod>| {
            let ip = pod.status.as_ref()?.pod_ip.as_ref()?.parse().ok()?;
            let name = format!("{}.{}.{namespace}.svc", pod.name_any(), cluster.name_any());
            let may_run = !is_terminating(&pod.metadata) && !pods::has_ended(pod);
            Some((pod.uid().filter(|_| may_run)?, (SocketAddr::new(ip, admin.port), name)))
        };
        let pods = pods.iter().filter_map(target).collect();
        let is_busy = cluster.status.as_ref().is_some_and(|status| status.step.is_some());
        let targets = Targets { namespace, admin, pods, is_busy };

        if self.targets.admin != targets.admin {
            *self = Self::default();
        }
        let stays = |uid: &String| self.targets.pods.get(uid) == targets.pods.get(uid);
        self.connections.retain(|uid, _| stays(uid));
        self.last_good.retain(|uid, _| stays(uid));
        std::mem::replace(&mut self.targets, targets) != self.targets
    }

    pub(crate) fn needs_keys(&self, now: Instant) -> bool {
        let is_refused =
            self.results.answers.values().any(|it| it.as_ref().is_err_and(Error::is_about_access));
        !matches!(&self.keys, Some((at, Ok(_))) if now < *at + KEYS_LIFETIME && !is_refused)
    }

    /// `admin` is what the keys were read for. The spec may have changed since.
    pub(crate) fn set_keys(&mut self, admin: &Admin, keys: Result<Keys, SecretError>, now: Instant) {
        let keys = keys.and_then(|keys| keys.access().map(|_| keys));
        match (&mut self.keys, &keys) {
            _ if self.targets.admin != *admin => {}
            // Keep probing with the old keys while the API server is unavailable.
            (Some((at, Ok(_))), Err((Reason::RequestFailed, _))) => *at = now,
            (Some((at, known)), _) if *known == keys => *at = now,
            _ => (self.keys, self.connections) = (Some((now, keys)), BTreeMap::new()),
        }
    }

    /// A connection to each target, by Pod UID. `open` is called for those that have none yet.
    pub(crate) fn connect(
        &mut self,
        open: impl Fn(SocketAddr, &str, &Access) -> Result<C, Error>,
    ) -> Vec<(String, Result<C, Error>)> {
        let Some((_, Ok(keys))) = &self.keys else { return Vec::new() };
        let connect = |(uid, (address, name)): (&String, &(SocketAddr, String))| {
            let connection = match self.connections.get(uid) {
                Some(connection) => Ok(connection.clone()),
                None => open(*address, name, &keys.access().ok()?),
            };
            self.connections.extend(connection.iter().map(|it| (uid.clone(), it.clone())));
            Some((uid.clone(), connection))
        };
        self.targets.pods.iter().filter_map(connect).collect()
    }

    /// Stores a round's answers. Returns whether the results have changed.
    pub(crate) fn record(&mut self, mut answers: Answers, now: Instant) -> bool {
        let Some((_, keys)) = &self.keys else { return false };
        answers.retain(|uid, _| self.targets.pods.contains_key(uid));
        for (uid, answer) in &mut answers {
            match answer {
                Ok(good) if good.members.is_some() && good.health.is_some() => {
                    self.last_good.insert(uid.clone(), (now, good.clone()));
                }
                Ok(Answer { is_ready: true, .. }) | Err(Error::Timeout) => {
                    if let Some((_, good)) = self.last_good.get(uid).filter(|(at, _)| now < *at + WINDOW) {
                        *answer = Ok(good.clone());
                    }
                }
                // An election does not close the port, so this counts at once.
                _ => drop(self.last_good.remove(uid)),
            }
        }
        let superuser = keys.as_ref().ok().and_then(Keys::user).map(|[name, password]| Superuser {
            name: String::from_utf8_lossy(name).into(),
            password_has_colon: password.contains(&b':'),
        });
        let secret_error = keys.as_ref().err().cloned();
        let results = ProbeResults { answers, superuser, secret_error, freshness: Freshness::Recent };
        std::mem::replace(&mut self.results, results) != self.results
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_election_is_not_an_outage_but_a_long_timeout_or_a_closed_port_is() {
        let start = Instant::now();
        let mut monitor = Monitor::<()> { keys: Some((start, Ok(Keys::default()))), ..Monitor::default() };
        monitor.targets.pods.insert("a".into(), (([127, 0, 0, 1], 9644).into(), String::new()));
        let mut record = |second, answer| {
            monitor.record([("a".into(), answer)].into(), start + Duration::from_secs(second));
            monitor.results.answers["a"].clone()
        };
        let leaderless = Answer { is_ready: true, ..Answer::default() };
        let good =
            Answer { members: Some(Vec::new()), health: Some(Default::default()), ..leaderless.clone() };
        assert_eq!(record(0, Ok(good.clone())), Ok(good.clone()));
        assert_eq!(record(2, Ok(leaderless.clone())), Ok(good.clone()));
        assert_eq!(record(4, Err(Error::Timeout)), Ok(good.clone()));
        assert_eq!(record(6, Ok(leaderless.clone())), Ok(leaderless));
        assert_eq!(record(7, Ok(good.clone())), Ok(good));
        assert!(record(8, Err(Error::Unreachable("refused".into()))).is_err());
    }
}
