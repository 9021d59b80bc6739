//! What one cluster's background tasks share.

use std::sync::{Arc, Mutex};
use std::{collections::BTreeMap, time::Duration};

use quorate_core::EtcdCluster;
use quorate_net::Network;
use quorate_runtime::{Waker, lock};
use tokio::{sync::Semaphore, time::Instant};

use super::{member::Connection, session::Session};
use crate::{memory::Memory, observations::Probe};

/// A whole fleet's TLS handshakes at once would take hundreds of MiB, and so long that healthy members would look down.
const CONCURRENT_CONNECTS: usize = 32;

/// What the etcd clusters of one Kubernetes cluster share.
pub struct Dialer {
    pub network: Network,
    /// Permits to connect to a member that is not in doubt.
    pub permits: Semaphore,
}

impl Dialer {
    pub fn new(network: Network) -> Arc<Self> {
        Arc::new(Self { network, permits: Semaphore::new(CONCURRENT_CONNECTS) })
    }
}

pub struct Cluster {
    pub dialer: Arc<Dialer>,
    pub memory: Mutex<Memory>,
    pub members: Mutex<BTreeMap<String, Arc<Connection>>>,
    pub session: Arc<Session>,
    waker: Waker,
}

impl Cluster {
    pub fn new(object: &EtcdCluster, dialer: Arc<Dialer>, waker: &Waker) -> Self {
        let memory = Memory::new(object, Instant::now()).into();
        Self {
            dialer,
            memory,
            members: Mutex::default(),
            session: Session::new(waker.clone()),
            waker: waker.clone(),
        }
    }

    pub fn member(&self, name: &str) -> Option<Arc<Connection>> {
        lock(&self.members).get(name).cloned()
    }

    /// An outage goes ahead of the rest of the fleet's passes.
    pub fn wake(&self) {
        if lock(&self.memory).probes.is_down() { self.waker.wake_urgently() } else { self.waker.wake() }
    }

    /// Probes a member, and records the result.
    pub async fn probe(&self, name: &str, deadline: Duration) -> Probe {
        let (Some(member), asked) = (self.member(name), Instant::now()) else { return Probe::default() };
        let (probe, read_at) = member.probe(deadline).await;
        // The member may have moved to another address meanwhile.
        if self.member(name).is_some_and(|current| Arc::ptr_eq(&current, &member)) {
            let answered = read_at.unwrap_or_else(Instant::now);
            lock(&self.memory).probes.record(name, asked, answered, probe.clone());
        }
        probe
    }
}
