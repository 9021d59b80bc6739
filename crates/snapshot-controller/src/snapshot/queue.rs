//! Whose turn it is: one snapshot of a cluster at a time, and a limited number in all.
//!
//! The queue is rebuilt from the objects whenever a controller starts to lead, and it is fed from caches. So
//! [`obstacle`] checks its choice against the API server before a Pod is created.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex},
    time::Duration,
};

use k8s_openapi::{api::core::v1::Pod, jiff::Timestamp};
use kube::ResourceExt;
use quorate_core::{
    Reason,
    metadata::{is_terminating, label},
    names::CLUSTER_LABEL,
    pods,
    snapshot::{EtcdSnapshot, SCHEDULE_LABEL, SnapshotPhase as Phase},
};
use quorate_runtime::{Waker, lock};

use super::{
    names,
    plan::attempt,
    progress::{self, Progress},
    record,
};
use crate::after;

/// A Pod that takes longer to start stops counting towards the total, so that a few clusters with a missing
/// Secret or claim do not hold up all the others.
const START: Duration = Duration::from_secs(60);
/// How long a deleted Pod is waited for after its grace period. On a node that is gone, it never ends.
const STOP: Duration = Duration::from_secs(30);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Turn {
    Now,
    AfterOthersOfCluster,
    /// This many are running or about to, in all clusters.
    AtLimit(usize),
}

impl Turn {
    /// It names no position, which would mean a write to every waiting object whenever one ends.
    pub fn why_not(self, snapshot: &EtcdSnapshot) -> Option<String> {
        match self {
            Self::Now => None,
            Self::AfterOthersOfCluster => Some(format!(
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
    /// It keeps its place in its cluster's line, but cannot start just now.
    Blocked,
    HasPod {
        counts: bool,
    },
}

/// A snapshot that has yet to end.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Ticket {
    /// The oldest is least.
    age: (Option<Timestamp>, String),
    is_scheduled: bool,
    has_started: bool,
    attempt: u32,
    stage: Stage,
}

impl Ticket {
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
        let stage = match agents.iter().find(|pod| pod.name_any() == names::saver(snapshot, attempt)) {
            Some(pod) => Stage::HasPod { counts: counts(pod, now) },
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
    let has_exited = pods::containers(pod)
        .any(|it| it.name == names::CONTAINER && it.state.iter().any(|state| state.terminated.is_some()));
    match &pod.metadata.deletion_timestamp {
        _ if names::is_remover(pod) || has_exited || pods::has_ended(pod) => false,
        Some(end) => now < after(end.0, STOP),
        None => matches!(progress::of(pod, now), Progress::Starting(..) | Progress::Running),
    }
}

/// Whether an agent counts towards the total.
pub fn counts(pod: &Pod, now: Timestamp) -> bool {
    let is_new = pod.creation_timestamp().is_none_or(|made| now < after(made.0, START));
    may_stream(pod, now) && (is_new || matches!(progress::of(pod, now), Progress::Running))
}

/// Why a snapshot may not start after all, given all the snapshots and agents in its namespace.
pub fn obstacle(
    snapshot: &EtcdSnapshot,
    snapshots: &[EtcdSnapshot],
    agents: &[Pod],
    now: Timestamp,
) -> Option<String> {
    let cluster = &snapshot.spec.cluster_ref.name;
    let is_busy = |pod: &&Pod| label(&pod.metadata, CLUSTER_LABEL) == Some(cluster) && may_stream(pod, now);
    if let Some(pod) = agents.iter().find(is_busy) {
        return Some(format!(
            "Waiting for the Pod {} to end, which takes a snapshot of {cluster}",
            pod.name_any()
        ));
    }
    let own = Ticket::of(snapshot, &[], None, now).filter(|own| !own.has_started)?;
    let others = snapshots.iter().filter(|other| other.spec.cluster_ref.name == *cluster);
    let mut others = others.filter_map(|other| Ticket::of(other, &[], None, now));
    let is_behind = others.any(|other| other.is_scheduled == own.is_scheduled && other.age < own.age);
    Turn::AfterOthersOfCluster.why_not(snapshot).filter(|_| is_behind)
}

struct Entry {
    ticket: Ticket,
    /// Its Pod is being created, or has been and is not in the cache yet.
    is_claimed: bool,
    turn: Turn,
    waker: Waker,
}

impl Entry {
    fn is_running(&self) -> bool {
        self.is_claimed || matches!(self.ticket.stage, Stage::HasPod { .. })
    }
}

/// One cluster's snapshots, by UID.
#[derive(Default)]
struct Line {
    entries: BTreeMap<String, Entry>,
    /// Clusters take turns: the line that was served longest ago goes first.
    served: u64,
    /// Scheduled snapshots go first, but not twice in a row, so neither kind starves the other.
    last_was_scheduled: bool,
}

impl Line {
    fn next(&self) -> Option<(&String, &Ticket)> {
        if self.entries.values().any(Entry::is_running) {
            return None;
        }
        let tickets = self.entries.iter().map(|(uid, entry)| (uid, &entry.ticket));
        tickets.min_by_key(|(_, it)| (!it.has_started, it.is_scheduled == self.last_was_scheduled, &it.age))
    }
}

struct State {
    limit: usize,
    /// By namespace and cluster.
    lines: BTreeMap<(String, String), Line>,
    clock: u64,
}

impl State {
    /// Gives every entry its turn, and wakes those whose turn has changed.
    fn assign(&mut self) {
        self.lines.retain(|_, line| !line.entries.is_empty());
        let counts = |it: &&Entry| it.is_claimed || it.ticket.stage == Stage::HasPod { counts: true };
        let running = self.lines.values().flat_map(|line| line.entries.values()).filter(counts).count();
        let mut free = self.limit.saturating_sub(running);
        let mut lines: Vec<_> = self.lines.values_mut().collect();
        lines.sort_by_cached_key(|line| (!line.next().is_some_and(|(_, it)| it.has_started), line.served));
        for line in lines {
            let next = line.next().map(|(uid, _)| uid.clone());
            for (uid, entry) in &mut line.entries {
                let turn = match entry.ticket.stage {
                    _ if entry.is_running() => Turn::Now,
                    _ if next.as_ref() != Some(uid) => Turn::AfterOthersOfCluster,
                    // It keeps trying, and competes for a place once it could use one.
                    Stage::Blocked => Turn::Now,
                    _ if free == 0 => Turn::AtLimit(self.limit),
                    _ => {
                        free -= 1;
                        Turn::Now
                    }
                };
                if std::mem::replace(&mut entry.turn, turn) != turn {
                    entry.waker.wake();
                }
            }
        }
    }
}

pub struct Queue(Arc<Mutex<State>>);

impl Queue {
    pub fn new(limit: usize) -> Self {
        Self(Arc::new(Mutex::new(State { limit, lines: BTreeMap::new(), clock: 0 })))
    }

    pub fn place(&self, snapshot: &EtcdSnapshot, waker: &Waker) -> Place {
        Place {
            state: self.0.clone(),
            line: (snapshot.namespace().unwrap_or_default(), snapshot.spec.cluster_ref.name.clone()),
            uid: snapshot.uid().unwrap_or_default(),
            waker: waker.clone(),
        }
    }
}

/// One snapshot's place in the queue, which it leaves when this is dropped.
pub struct Place {
    state: Arc<Mutex<State>>,
    line: (String, String),
    uid: String,
    waker: Waker,
}

impl Place {
    /// Joins the queue or stays in it, or with no ticket leaves it.
    pub fn update(&self, ticket: Option<Ticket>) -> Turn {
        let state = &mut *lock(&self.state);
        if self.entry(state).map(|entry| &entry.ticket) != ticket.as_ref() {
            state.clock += 1;
            let new = Line { served: state.clock, ..Line::default() };
            let entries = &mut state.lines.entry(self.line.clone()).or_insert(new).entries;
            let old = entries.remove(&self.uid);
            if let Some(ticket) = ticket {
                let is_claimed = !matches!(ticket.stage, Stage::HasPod { .. })
                    && old.as_ref().is_some_and(|old| old.is_claimed && old.ticket.attempt == ticket.attempt);
                let turn = old.map_or(Turn::Now, |old| old.turn);
                entries
                    .insert(self.uid.clone(), Entry { ticket, is_claimed, turn, waker: self.waker.clone() });
            }
            state.assign();
        }
        self.entry(state).map_or(Turn::Now, |entry| entry.turn)
    }

    /// Takes the turn, if it is this snapshot's, so that nobody is given it while the Pod is created.
    pub fn claim(&self) -> bool {
        let state = &mut *lock(&self.state);
        if let Some(entry) = self.entry(state).filter(|entry| entry.ticket.stage == Stage::Blocked) {
            entry.ticket.stage = Stage::Ready;
            state.assign();
        }
        let Some(entry) = self.entry(state).filter(|entry| entry.turn == Turn::Now) else { return false };
        entry.is_claimed = true;
        true
    }

    /// Follows a [`claim`](Self::claim).
    pub fn settle(&self, has_created_pod: bool) {
        let state = &mut *lock(&self.state);
        let Some(line) = state.lines.get_mut(&self.line) else { return };
        let Some(entry) = line.entries.get_mut(&self.uid) else { return };
        if has_created_pod {
            state.clock += 1;
            (line.served, line.last_was_scheduled) = (state.clock, entry.ticket.is_scheduled);
        } else {
            entry.is_claimed = false;
        }
        state.assign();
    }

    fn entry<'a>(&self, state: &'a mut State) -> Option<&'a mut Entry> {
        state.lines.get_mut(&self.line)?.entries.get_mut(&self.uid)
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        self.update(None);
    }
}
