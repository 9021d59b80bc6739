//! Limits concurrent snapshots: one for each cluster, and a configured number in total.
//!
//! The queue is rebuilt from the objects whenever a controller starts to lead, and it is fed from caches. So
//! [`obstacle`] checks its choice against the API server before a Pod is created.

use std::sync::{Arc, Mutex};
use std::{collections::BTreeMap, time::Duration};

use k8s_openapi::{api::core::v1::Pod, jiff::Timestamp};
use kube::ResourceExt;
use quorate_core::metadata::{is_terminating, label};
use quorate_core::snapshot::{EtcdSnapshot, SCHEDULE_LABEL, SnapshotPhase as Phase};
use quorate_core::{Reason, names::CLUSTER_LABEL, pods};
use quorate_runtime::{Waker, lock};

use super::{names, record};
use crate::progress::{self, Progress, attempt};
use crate::time::after;

/// A Pod that takes longer to start stops counting towards the total, so that a few clusters with a missing
/// Secret or claim do not block all the others.
const START_GRACE: Duration = Duration::from_secs(60);
/// How long a deleted Pod is waited for after its grace period. On a node that is gone, it never ends.
const STOP_GRACE: Duration = Duration::from_secs(30);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Permit {
    Granted,
    ClusterBusy,
    /// This many are running or about to, in all clusters.
    AtLimit(usize),
}

impl Permit {
    /// It names no position, which would mean a write to every waiting object whenever one ends.
    pub fn wait_message(self, snapshot: &EtcdSnapshot) -> Option<String> {
        match self {
            Self::Granted => None,
            Self::ClusterBusy => Some(format!(
                "Waiting for other snapshots of {}, which are taken one at a time",
                snapshot.spec.cluster_ref.name
            )),
            Self::AtLimit(limit) => {
                Some(format!("Waiting for snapshots of other clusters: at most {limit} are taken at a time"))
            }
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Stage {
    Ready,
    /// It keeps its position in its cluster's queue, but cannot start now.
    Blocked,
    HasPod {
        counts: bool,
    },
}

/// What the queue needs to know about an unfinished snapshot.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Request {
    /// Sorts the oldest first.
    age: (Option<Timestamp>, String),
    is_scheduled: bool,
    has_started: bool,
    attempt: u32,
    stage: Stage,
}

impl Request {
    /// `failure` is why its last step could not be taken.
    pub fn of(
        snapshot: &EtcdSnapshot,
        agents: &[Arc<Pod>],
        failure: Option<Reason>,
        now: Timestamp,
    ) -> Option<Self> {
        let status = snapshot.status.clone().unwrap_or_default();
        if !matches!(status.phase, Phase::Pending | Phase::Started)
            || is_terminating(&snapshot.metadata)
            || record::is_restored(snapshot)
        {
            return None;
        }
        let attempt = attempt(&status);
        let stage = match agents.iter().find(|pod| pod.name_any() == names::save_pod(snapshot, attempt)) {
            Some(pod) => Stage::HasPod { counts: counts_towards_limit(pod, now) },
            None if failure.is_some_and(|reason| reason != Reason::Queued) => Stage::Blocked,
            None if status.retry_at.is_some_and(|time| time.0 > now) => Stage::Blocked,
            None => Stage::Ready,
        };
        Some(Self {
            age: (snapshot.creation_timestamp().map(|time| time.0), snapshot.name_any()),
            is_scheduled: label(&snapshot.metadata, SCHEDULE_LABEL).is_some(),
            has_started: status.phase == Phase::Started,
            attempt,
            stage,
        })
    }
}

/// Whether an agent is reading from a member, or may begin to.
fn may_stream(pod: &Pod, now: Timestamp) -> bool {
    let has_exited = pods::containers(pod).any(|it| {
        it.name == crate::agent_pod::CONTAINER && it.state.iter().any(|state| state.terminated.is_some())
    });
    match &pod.metadata.deletion_timestamp {
        _ if names::is_prune_pod(pod) || has_exited || pods::has_ended(pod) => false,
        Some(end) => now < after(end.0, STOP_GRACE),
        None => matches!(progress::of(pod, now), Progress::Starting(..) | Progress::Running),
    }
}

/// Whether an agent counts towards the total.
pub fn counts_towards_limit(pod: &Pod, now: Timestamp) -> bool {
    let is_new = pod.creation_timestamp().is_none_or(|created| now < after(created.0, START_GRACE));
    may_stream(pod, now) && (is_new || matches!(progress::of(pod, now), Progress::Running))
}

/// Why a snapshot may not start despite its permit, given all the snapshots and agents in its namespace.
pub fn obstacle(
    snapshot: &EtcdSnapshot,
    snapshots: &[EtcdSnapshot],
    agents: &[Pod],
    now: Timestamp,
) -> Option<String> {
    let cluster = &snapshot.spec.cluster_ref.name;
    let is_busy = |pod: &&Pod| label(&pod.metadata, CLUSTER_LABEL) == Some(cluster) && may_stream(pod, now);
    if let Some(pod) = agents.iter().find(is_busy) {
        let name = pod.name_any();
        return Some(format!("Waiting for the Pod {name} to end, which takes a snapshot of {cluster}"));
    }
    let own = Request::of(snapshot, &[], None, now).filter(|own| !own.has_started)?;
    let others = snapshots.iter().filter(|other| other.spec.cluster_ref.name == *cluster);
    let mut others = others.filter_map(|other| Request::of(other, &[], None, now));
    let is_behind = others.any(|other| other.is_scheduled == own.is_scheduled && other.age < own.age);
    Permit::ClusterBusy.wait_message(snapshot).filter(|_| is_behind)
}

struct Entry {
    request: Request,
    /// Its Pod is being created, or has been and is not in the cache yet.
    is_claimed: bool,
    permit: Permit,
    waker: Waker,
}

impl Entry {
    fn is_running(&self) -> bool {
        self.is_claimed || matches!(self.request.stage, Stage::HasPod { .. })
    }
}

/// One cluster's snapshots, by UID.
#[derive(Default)]
struct ClusterQueue {
    entries: BTreeMap<String, Entry>,
    /// For fairness, the cluster that was served longest ago goes first.
    served: u64,
    /// Scheduled snapshots go first, but not twice in a row, so neither kind starves the other.
    last_was_scheduled: bool,
}

impl ClusterQueue {
    fn next(&self) -> Option<(&String, &Request)> {
        if self.entries.values().any(Entry::is_running) {
            return None;
        }
        let requests = self.entries.iter().map(|(uid, entry)| (uid, &entry.request));
        requests.min_by_key(|(_, it)| (!it.has_started, it.is_scheduled == self.last_was_scheduled, &it.age))
    }
}

struct State {
    limit: usize,
    /// By namespace and cluster.
    clusters: BTreeMap<(String, String), ClusterQueue>,
    clock: u64,
}

impl State {
    /// Recomputes every permit, and wakes the snapshots whose permit has changed.
    fn assign(&mut self) {
        self.clusters.retain(|_, cluster| !cluster.entries.is_empty());
        let counts = |it: &&Entry| it.is_claimed || it.request.stage == Stage::HasPod { counts: true };
        let running =
            self.clusters.values().flat_map(|cluster| cluster.entries.values()).filter(counts).count();
        let mut free = self.limit.saturating_sub(running);
        let mut clusters: Vec<_> = self.clusters.values_mut().collect();
        clusters.sort_by_cached_key(|cluster| {
            (!cluster.next().is_some_and(|(_, it)| it.has_started), cluster.served)
        });
        for cluster in clusters {
            let next = cluster.next().map(|(uid, _)| uid.clone());
            for (uid, entry) in &mut cluster.entries {
                let permit = match entry.request.stage {
                    _ if entry.is_running() => Permit::Granted,
                    _ if next.as_ref() != Some(uid) => Permit::ClusterBusy,
                    // It keeps trying, and competes for a permit once it could use one.
                    Stage::Blocked => Permit::Granted,
                    _ if free == 0 => Permit::AtLimit(self.limit),
                    _ => {
                        free -= 1;
                        Permit::Granted
                    }
                };
                if std::mem::replace(&mut entry.permit, permit) != permit {
                    entry.waker.wake();
                }
            }
        }
    }
}

pub struct Queue(Arc<Mutex<State>>);

impl Queue {
    pub fn new(limit: usize) -> Self {
        Self(Arc::new(Mutex::new(State { limit, clusters: BTreeMap::new(), clock: 0 })))
    }

    pub fn handle(&self, snapshot: &EtcdSnapshot, waker: &Waker) -> QueueHandle {
        QueueHandle {
            state: self.0.clone(),
            cluster: (snapshot.namespace().unwrap_or_default(), snapshot.spec.cluster_ref.name.clone()),
            uid: snapshot.uid().unwrap_or_default(),
            waker: waker.clone(),
        }
    }
}

/// One snapshot's entry in the queue. Dropping this removes it.
pub struct QueueHandle {
    state: Arc<Mutex<State>>,
    cluster: (String, String),
    uid: String,
    waker: Waker,
}

impl QueueHandle {
    /// Adds or updates the entry. `None` removes it.
    pub fn update(&self, request: Option<Request>) -> Permit {
        let state = &mut *lock(&self.state);
        if self.entry(state).map(|entry| &entry.request) != request.as_ref() {
            state.clock += 1;
            let new = ClusterQueue { served: state.clock, ..ClusterQueue::default() };
            let entries = &mut state.clusters.entry(self.cluster.clone()).or_insert(new).entries;
            let old = entries.remove(&self.uid);
            if let Some(request) = request {
                let was_claimed = |old: &Entry| old.is_claimed && old.request.attempt == request.attempt;
                let has_pod = matches!(request.stage, Stage::HasPod { .. });
                let is_claimed = !has_pod && old.as_ref().is_some_and(was_claimed);
                let (permit, waker) = (old.map_or(Permit::Granted, |old| old.permit), self.waker.clone());
                entries.insert(self.uid.clone(), Entry { request, is_claimed, permit, waker });
            }
            state.assign();
        }
        self.entry(state).map_or(Permit::Granted, |entry| entry.permit)
    }

    /// Claims a granted permit, so that no other snapshot gets it while the Pod is created.
    pub fn claim(&self) -> bool {
        let state = &mut *lock(&self.state);
        if let Some(entry) = self.entry(state).filter(|entry| entry.request.stage == Stage::Blocked) {
            entry.request.stage = Stage::Ready;
            state.assign();
        }
        let Some(entry) = self.entry(state).filter(|entry| entry.permit == Permit::Granted) else {
            return false;
        };
        entry.is_claimed = true;
        true
    }

    /// Call this after a [`claim`](Self::claim).
    pub fn finish_claim(&self, has_created_pod: bool) {
        let state = &mut *lock(&self.state);
        let Some(cluster) = state.clusters.get_mut(&self.cluster) else { return };
        let Some(entry) = cluster.entries.get_mut(&self.uid) else { return };
        if has_created_pod {
            state.clock += 1;
            (cluster.served, cluster.last_was_scheduled) = (state.clock, entry.request.is_scheduled);
        } else {
            entry.is_claimed = false;
        }
        state.assign();
    }

    fn entry<'a>(&self, state: &'a mut State) -> Option<&'a mut Entry> {
        state.clusters.get_mut(&self.cluster)?.entries.get_mut(&self.uid)
    }
}

impl Drop for QueueHandle {
    fn drop(&mut self) {
        self.update(None);
    }
}
