//! The state of each remote cluster, for the metrics and the plugin.

use std::sync::{Arc, Mutex};
use std::{collections::BTreeMap, fmt};

use prometheus_client::collector::Collector;
use prometheus_client::encoding::DescriptorEncoder;
use prometheus_client::{metrics::MetricType, registry::Registry};
use serde::{Deserialize, Serialize};
use tracing::warn;

use crate::{instance::Observer, lock, metrics::CLUSTER_LABEL};

/// How one replica of one controller serves one remote cluster.
#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
pub struct Report {
    pub name: String,
    pub state: State,
    pub message: Option<String>,
    /// All the controllers that the cluster wants, as last read.
    pub wanted: Vec<String>,
}

/// The best first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Deserialize, Serialize)]
pub enum State {
    Leading,
    /// Another replica, management cluster or local install holds the Lease.
    Standby,
    /// The remote cluster does not want this controller.
    NotEnabled,
    Connecting,
    /// Its API server answers, but the controller cannot work there.
    Failing,
    Unreachable,
    InvalidSecret,
}

impl State {
    pub fn is_up(self) -> bool {
        self <= Self::NotEnabled
    }
}

/// One remote cluster's entry, which its thread keeps up to date.
pub struct Status {
    phase: Mutex<Phase>,
    pub wanted: Mutex<Vec<String>>,
}

enum Phase {
    Idle(State, Option<String>),
    Running(Arc<Observer>),
}

impl Status {
    /// Also withdraws the cluster's metrics, which are no longer measured. A message is logged if it is new.
    pub fn set_idle(&self, state: State, message: Option<String>) {
        let mut phase = lock(&self.phase);
        let is_new = !matches!(&*phase, Phase::Idle(_, known) if *known == message);
        message.iter().filter(|_| is_new).for_each(|message| warn!("not serving this cluster: {message}"));
        *phase = Phase::Idle(state, message);
    }

    pub fn set_running(&self, observer: Observer) {
        *lock(&self.phase) = Phase::Running(observer.into());
    }

    fn state(&self) -> (State, Option<String>) {
        let observer = match &*lock(&self.phase) {
            Phase::Idle(state, message) => return (*state, message.clone()),
            Phase::Running(observer) => observer.clone(),
        };
        let (unsynced, lease_error) = (*observer.unsynced.borrow(), lock(&observer.lease_error).clone());
        match lease_error {
            _ if unsynced > 0 => {
                (State::Connecting, Some(format!("waiting for {unsynced} watches; see the log")))
            }
            Some(error) => (State::Failing, Some(format!("cannot take or renew the Lease: {error}"))),
            None if observer.metrics.leader.get() == 1 => (State::Leading, None),
            None => (State::Standby, None),
        }
    }
}

#[derive(Clone, Default)]
pub struct Board(Arc<Mutex<BTreeMap<String, Arc<Status>>>>);

impl Board {
    pub fn register(registry: &mut Registry) -> Self {
        let board = Self::default();
        registry.register_collector(Box::new(board.clone()));
        board
    }

    pub fn add(&self, name: &str) -> Arc<Status> {
        let status =
            Arc::new(Status { phase: Phase::Idle(State::Connecting, None).into(), wanted: Mutex::default() });
        lock(&self.0).insert(name.into(), status.clone());
        status
    }

    pub fn remove(&self, name: &str) {
        lock(&self.0).remove(name);
    }

    pub fn reports(&self) -> Vec<Report> {
        let report = |(name, status): (&String, &Arc<Status>)| {
            let (state, message) = status.state();
            Report { name: name.clone(), state, message, wanted: lock(&status.wanted).clone() }
        };
        lock(&self.0).iter().map(report).collect()
    }

    /// Those of the clusters that have an instance.
    pub fn observers(&self) -> Vec<Arc<Observer>> {
        let observer = |status: &Arc<Status>| match &*lock(&status.phase) {
            Phase::Running(observer) => Some(observer.clone()),
            Phase::Idle(..) => None,
        };
        lock(&self.0).values().filter_map(observer).collect()
    }
}

impl fmt::Debug for Board {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.reports().fmt(f)
    }
}

impl Collector for Board {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        let help = "Whether this replica can serve a remote Kubernetes cluster";
        let mut family = encoder.encode_descriptor("remote_cluster_up", help, None, MetricType::Gauge)?;
        for Report { name, state, .. } in self.reports() {
            family.encode_family(&[(CLUSTER_LABEL, name)])?.encode_gauge(&i64::from(state.is_up()))?;
        }
        Ok(())
    }
}
