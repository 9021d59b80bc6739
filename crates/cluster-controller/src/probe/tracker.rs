//! What is known about one cluster's members.

use std::{collections::BTreeMap, time::Duration};

use quorate_core::{ConditionType, EtcdCluster, Truth, truth_of};
use quorate_lifecycle::{Freshness, QuorumCluster};
use tokio::time::Instant;

use super::{endpoints::Endpoint, history::History, steady::Steady};
use crate::observations::{Probe, ProbeResults, WINDOW};

pub const PERIOD: Duration = Duration::from_secs(1);
/// With the period and the check of the port that follows a failure, a probe fits in the [`WINDOW`]. So silence has
/// an explanation by the time it counts.
pub const DEADLINE: Duration = Duration::from_millis(1800);
/// The deadline for a member that was silent already, so that it does not slow down every step.
const SHORT_DEADLINE: Duration = Duration::from_millis(300);
/// The window includes the wait for the next probe, and a new leader probes at once.
const INITIAL_SYNC: Duration = WINDOW.saturating_sub(PERIOD);

#[derive(Clone)]
pub struct Tracker {
    started: Instant,
    pub(super) steady: Steady,
    /// Set while a cluster that was already running has not answered yet.
    initial_sync_until: Option<Instant>,
    pub(super) members: BTreeMap<String, Tracked>,
}

#[derive(Clone)]
pub(super) struct Tracked {
    endpoint: Endpoint,
    pub history: History,
    /// The last pass was told that it serves and has no alarm.
    pub is_healthy: bool,
}

impl Tracker {
    pub fn new(cluster: &EtcdCluster, now: Instant) -> Self {
        let status = cluster.common_status();
        // A new leader cannot afford to probe every cluster as if it had just changed.
        let is_ready = truth_of(status.conditions, ConditionType::Ready) == Truth::True;
        Self {
            started: now,
            steady: if is_ready { Steady::Always } else { Steady::Busy },
            initial_sync_until: status.is_formed.then(|| now + INITIAL_SYNC),
            members: BTreeMap::new(),
        }
    }

    pub fn follow(&mut self, endpoints: &BTreeMap<String, Endpoint>, now: Instant) {
        if !self.members.keys().eq(endpoints.keys()) {
            self.reset_backoff(now);
        }
        self.members
            .retain(|name, it| endpoints.get(name).is_some_and(|new| new.is_same_target(&it.endpoint)));
        for (name, endpoint) in endpoints {
            self.members.entry(name.clone()).or_insert_with(|| {
                let endpoint = Endpoint { expected: None, ..endpoint.clone() };
                Tracked { endpoint, history: History::default(), is_healthy: false }
            });
        }
    }

    /// Something has changed, so every member is probed in full again. Finding the first members is no change.
    pub fn reset_backoff(&mut self, now: Instant) {
        if !self.members.is_empty() {
            self.steady.reset(now);
        }
    }

    /// A busy cluster is probed in full every second, on connections that stay open.
    pub fn set_busy(&mut self, is_busy: bool, now: Instant) {
        self.steady.set_busy(is_busy, now);
    }

    pub fn record(&mut self, member: &str, asked: Instant, answered: Instant, probe: Probe) {
        if let Some(member) = self.members.get_mut(member) {
            member.history.record(asked, answered, probe);
        }
    }

    pub fn latest(&self, member: &str, now: Instant) -> Probe {
        self.members.get(member).map(|member| member.history.latest(now)).unwrap_or_default()
    }

    pub fn has_served_lately(&self, member: &str, now: Instant) -> bool {
        self.members.get(member).and_then(|it| it.history.last_read()).is_some_and(|at| now < at + WINDOW)
    }

    pub fn results(&mut self, now: Instant) -> ProbeResults {
        let probes: BTreeMap<_, _> =
            self.members.iter().map(|(name, it)| (name.clone(), it.history.latest(now))).collect();
        self.initial_sync_until
            .take_if(|until| now >= *until || probes.values().all(|probe| probe.served_lately));
        let freshness =
            if self.initial_sync_until.is_some() { Freshness::InitialSync } else { Freshness::Recent };
        ProbeResults { probes, freshness, age: now - self.started, ..ProbeResults::default() }
    }

    /// How long a fresh probe of each member may take.
    pub fn deadlines(&self, now: Instant) -> Vec<(String, Duration)> {
        let deadline = |probe: Probe| {
            if probe.status.is_none() && !probe.served_lately { SHORT_DEADLINE } else { DEADLINE }
        };
        self.members.iter().map(|(name, it)| (name.clone(), deadline(it.history.latest(now)))).collect()
    }

    /// No member is healthy, so the next pass has high priority.
    pub fn is_down(&self) -> bool {
        !self.members.values().any(|member| member.is_healthy)
    }

    /// Whether the first probes may wait for a permit to connect. They may if the cluster was ready.
    pub fn may_wait_to_connect(&self) -> bool {
        self.steady == Steady::Always
    }

    /// The wait for a permit does not count as silence. Returns false once the initial sync has ended.
    pub fn extend_initial_sync(&mut self, now: Instant) -> bool {
        self.initial_sync_until.as_mut().map(|until| *until = now + WINDOW).is_some()
    }

    /// Returns whether the initial sync has just run out. From then on, silence counts.
    pub(super) fn end_initial_sync(&mut self, now: Instant) -> bool {
        self.initial_sync_until.take_if(|until| now >= *until).is_some()
    }
}
