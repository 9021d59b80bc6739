//! A controller's process: what a crash takes away.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex},
};

use quorate_runtime::lock;
use quorate_simulation_kit::{Caches, Server, Worker};

#[derive(Clone)]
pub struct Process<M> {
    pub caches: Caches,
    pub stalled_until: i64,
    pub starts_at: i64,
    /// Tells this process from earlier ones.
    pub restarts: u64,
    /// By the UID of the object.
    pub tasks: BTreeMap<String, Task<M>>,
}

/// What the runtime keeps for one object.
pub struct Task<M> {
    pub worker: Worker,
    pub memory: Arc<Mutex<M>>,
    /// Identifies the versions of the objects that the last pass read.
    seen: Vec<Option<String>>,
}

impl<M> Process<M> {
    pub fn new(api: &Server) -> Self {
        Self { caches: Caches::new(api), stalled_until: 0, starts_at: 0, restarts: 0, tasks: BTreeMap::new() }
    }

    pub fn restart(&mut self, api: &Server, starts_at: i64) {
        *self = Self { starts_at, restarts: self.restarts + 1, ..Self::new(api) };
    }

    /// It runs, and its watches are current.
    pub fn is_healthy(&self, now: i64) -> bool {
        self.starts_at < now && self.stalled_until <= now
    }

    pub fn task(&mut self, uid: &str, memory: impl FnOnce() -> M) -> &mut Task<M> {
        let new = || Task { worker: Worker::default(), memory: Arc::new(memory().into()), seen: Vec::new() };
        self.tasks.entry(uid.into()).or_insert_with(new)
    }
}

impl<M> Task<M> {
    /// Wakes the worker if an object has changed since the last call.
    pub fn watch(&mut self, versions: Vec<Option<String>>) {
        if std::mem::replace(&mut self.seen, versions) != self.seen {
            self.worker.wake();
        }
    }
}

impl<M: Clone> Clone for Task<M> {
    /// Copies the memory, because schedules that start from the same state must not share it.
    fn clone(&self) -> Self {
        let memory = Arc::new(lock(&self.memory).clone().into());
        Self { worker: self.worker.clone(), memory, seen: self.seen.clone() }
    }
}
