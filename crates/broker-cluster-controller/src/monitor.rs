//! What is remembered between the probes of one cluster. Nothing here does I/O.
//!
//! Probes go to Pods over connections that are kept open, so they depend on neither DNS nor kube-proxy.

use std::collections::{BTreeMap, BTreeSet};
use std::{sync::Arc, time::Duration};

use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use quorate_core::broker_cluster::{BrokerCluster, BrokerClusterSpec};
use quorate_core::{Reason, broker::Admin, metadata::is_terminating, pods};
use quorate_net::Destination;
use quorate_redpanda::{Access, Error, Keys, SecretError};
use tokio::time::Instant;

use crate::defaults;
use crate::observations::{Answer, Answers, Freshness, NamedSecrets, Objects, ProbeResults, Superuser};

/// For this long, a good answer is used in place of a timeout or a leaderless one. So an election is not an
/// outage.
const WINDOW: Duration = Duration::from_secs(5);
/// How often the Secrets are read again while they work.
const KEYS_LIFETIME: Duration = Duration::from_secs(60);
/// How often they are read while a broker is down or a Secret is missing, when somebody may be correcting one.
const KEYS_RETRY: Duration = Duration::from_secs(10);
/// A broker can take 10 s to list the members while another is unreachable. Its last health data stands this long.
const HEALTH_WINDOW: Duration = Duration::from_secs(15);

/// `C` is a connection to a broker.
#[derive(Clone)]
pub struct Monitor<C> {
    pub(crate) targets: Targets,
    /// The Secrets of `sources.admin`, and when they were read.
    keys: Option<(Instant, Result<Keys, SecretError>)>,
    secrets: NamedSecrets,
    /// What `secrets` were read for.
    read_for: Sources,
    pub(crate) connections: BTreeMap<String, C>,
    last_good: BTreeMap<String, (Instant, Answer)>,
    results: ProbeResults,
}

#[derive(Clone, Default, PartialEq)]
pub(crate) struct Targets {
    pub namespace: String,
    pub sources: Sources,
    /// Each Pod's address and the name in its certificate, by UID.
    pods: BTreeMap<String, (Destination, String)>,
    /// A step is under way.
    pub is_busy: bool,
}

/// Which Secrets to read.
#[derive(Clone, Default, PartialEq)]
pub(crate) struct Sources {
    pub admin: Admin,
    pub names: BTreeSet<String>,
    /// The versions of Quorate's own Secrets, which are watched, so that a change is read at once.
    own_versions: Vec<Option<String>>,
}

impl Sources {
    fn of(spec: &BrokerClusterSpec, objects: &Objects) -> Self {
        let tls = spec.tls.clone().unwrap_or_default();
        let admin =
            tls.admin.into_iter().flat_map(|it| [Some(it.secret_ref), it.client_secret_ref]).flatten();
        let listeners = tls.kafka.into_iter().chain(tls.rpc).map(|it| it.secret_ref).chain(admin);
        let values = spec.config.cluster_secrets.values().chain(&spec.license_secret_ref);
        let names = listeners.map(|it| it.name).chain(values.map(|it| it.name.clone()));
        Self {
            admin: quorate_pods::admin(spec),
            names: names.chain(spec.superuser_secret().map(Into::into)).collect(),
            own_versions: objects.secrets.iter().map(|secret| secret.resource_version()).collect(),
        }
    }
}

impl<C> Default for Monitor<C> {
    fn default() -> Self {
        let results = ProbeResults { freshness: Freshness::InitialSync, ..ProbeResults::default() };
        let (connections, last_good) = (BTreeMap::new(), BTreeMap::new());
        let (targets, secrets, read_for) = Default::default();
        Self { targets, keys: None, secrets, read_for, connections, last_good, results }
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
    pub fn set_targets(&mut self, cluster: &BrokerCluster, objects: &Objects) -> bool {
        let namespace = cluster.namespace().unwrap_or_default();
        let sources = Sources::of(&defaults::effective(cluster, objects).spec, objects);
        let target = |pod: &Arc<Pod>| {
            let name = format!("{}.{}.{namespace}.svc", pod.name_any(), cluster.name_any());
            let may_run = !is_terminating(&pod.metadata) && !pods::has_ended(pod);
            Some((pod.uid().filter(|_| may_run)?, (Destination::pod(pod, sources.admin.port)?, name)))
        };
        let pods = objects.pods.iter().filter_map(target).collect();
        let is_busy = cluster.status.as_ref().is_some_and(|status| status.step.is_some());
        let targets = Targets { namespace, sources, pods, is_busy };

        // A Secret that was missing a moment ago may be one that Quorate has just created.
        let has_stale_error =
            self.targets.sources != targets.sources && matches!(self.keys, Some((_, Err(_))));
        if self.targets.sources.admin != targets.sources.admin || has_stale_error {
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
        let is_broken =
            self.results.answers.values().any(Result::is_err) || self.secrets.0.values().any(Option::is_none);
        let lifetime = if is_broken { KEYS_RETRY } else { KEYS_LIFETIME };
        let is_current = !is_refused && self.read_for == self.targets.sources;
        !matches!(&self.keys, Some((at, Ok(_))) if now < *at + lifetime && is_current)
    }

    /// `sources` is what the Secrets were read for. That may have changed since. `secrets` is `None` if a read failed.
    pub(crate) fn set_keys(
        &mut self,
        sources: &Sources,
        secrets: Option<NamedSecrets>,
        keys: Result<Keys, SecretError>,
        now: Instant,
    ) {
        if self.targets.sources != *sources {
            return;
        }
        if let Some(secrets) = secrets {
            (self.secrets, self.read_for) = (secrets, sources.clone());
        }
        let keys = keys.and_then(|keys| keys.access().map(|_| keys));
        match (&mut self.keys, &keys) {
            // Keep probing with the old keys while the API server is unavailable.
            (Some((at, Ok(_))), Err((Reason::RequestFailed, _))) => *at = now,
            (Some((at, known)), _) if *known == keys => *at = now,
            _ => (self.keys, self.connections) = (Some((now, keys)), BTreeMap::new()),
        }
    }

    /// A connection to each target, by Pod UID. `open` is called for those that have none yet.
    pub(crate) fn connect(
        &mut self,
        open: impl Fn(Destination, &str, &Access) -> Result<C, Error>,
    ) -> Vec<(String, Result<C, Error>)> {
        let Some((_, Ok(keys))) = &self.keys else { return Vec::new() };
        let connect = |(uid, (destination, name)): (&String, &(Destination, String))| {
            let connection = match self.connections.get(uid) {
                Some(connection) => Ok(connection.clone()),
                None => open(destination.clone(), name, &keys.access().ok()?),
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
                    if let Some((at, good)) = self.last_good.get(uid) {
                        fill_in(answer, good, now - *at);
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
        let secrets = self.secrets.clone();
        let results =
            ProbeResults { answers, superuser, secret_error, secrets, freshness: Freshness::Recent };
        std::mem::replace(&mut self.results, results) != self.results
    }
}

/// Completes a slow or leaderless answer from the broker's last good one, which is `age` old.
fn fill_in(answer: &mut Result<Answer, Error>, good: &Answer, age: Duration) {
    match answer {
        _ if age < WINDOW => *answer = Ok(good.clone()),
        // A broker that still names a leader has not lost the quorum.
        Ok(slow @ Answer { leader: Some(_), .. }) if slow.cluster_uuid == good.cluster_uuid => {
            slow.members = slow.members.take().or_else(|| good.members.clone());
            if age < HEALTH_WINDOW && slow.health.is_none() {
                (slow.health, slow.config, slow.settings) =
                    (good.health.clone(), good.config.clone(), good.settings.clone());
            }
        }
        Ok(_) | Err(_) => {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Records one broker's answer at a given second, and returns what the planner then sees.
    fn recorder() -> impl FnMut(u64, Result<Answer, Error>) -> Result<Answer, Error> {
        let start = Instant::now();
        let mut monitor = Monitor::<()> { keys: Some((start, Ok(Keys::default()))), ..Monitor::default() };
        monitor
            .targets
            .pods
            .insert("a".into(), (Destination::host(([127, 0, 0, 1], 9644).into()), String::new()));
        move |second, answer| {
            monitor.record([("a".into(), answer)].into(), start + Duration::from_secs(second));
            monitor.results.answers["a"].clone()
        }
    }

    #[test]
    fn a_slow_member_list_is_not_a_lost_quorum_but_old_health_data_expires() {
        let (mut record, leader) = (recorder(), Some(Default::default()));
        let slow = Answer { is_ready: true, leader, ..Answer::default() };
        let listed = Answer { members: Some(Vec::new()), ..slow.clone() };
        let good = Answer { health: Some(Default::default()), ..listed.clone() };
        assert_eq!(record(0, Ok(good.clone())), Ok(good.clone()));
        assert_eq!(record(12, Ok(slow.clone())), Ok(good));
        assert_eq!(record(16, Ok(slow)), Ok(listed));
    }

    #[test]
    fn an_election_is_not_an_outage_but_a_long_timeout_or_a_closed_port_is() {
        let mut record = recorder();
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
