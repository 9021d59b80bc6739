//! Probes one cluster's members in the background, and wakes its pass when what they say changes.
//!
//! It dials Pod addresses on connections that it keeps, so it depends on neither DNS nor kube-proxy.

mod calm;
mod hashes;
mod history;
mod shared;
mod target;
mod watch;

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex},
    time::Duration,
};

use calm::Calm;
pub use calm::is_busy;
use futures::future::join_all;
use quorate_core::{ConditionType, EtcdClusterStatus, find_condition};
use quorate_etcd::Client;
use quorate_runtime::{Waker, lock};
use shared::Shared;
use target::Target;
use tokio::{task::AbortHandle, time::Instant};

use crate::{
    endpoint::Endpoint,
    probe,
    secure::Access,
    session::Session,
    world::{Chores, Freshness, Probe, Survey},
};

/// A member that has served no read for this long is not serving. An election stops reads for up to 2.3 s.
pub const WINDOW: Duration = Duration::from_secs(4);
const PERIOD: Duration = Duration::from_secs(1);
/// The period while a member has just appeared or just fallen silent. Probes overlap, as one may hang.
const HURRIED: Duration = Duration::from_millis(200);
/// How long a fresh survey waits for a member that was silent already, so that it does not slow every step.
const BRIEF: Duration = Duration::from_millis(300);

pub struct Monitor {
    targets: Mutex<BTreeMap<String, (Arc<Target>, AbortHandle)>>,
    access: Mutex<Option<Arc<Access>>>,
    shared: Arc<Shared>,
    pub session: Arc<Session>,
    pub chores: Mutex<Chores>,
    comparing: AbortHandle,
}

impl Monitor {
    pub fn start(waker: Waker, stored: Option<&EtcdClusterStatus>) -> Arc<Self> {
        let is_formed = stored.is_some_and(|status| status.cluster_id.is_some());
        let ready = stored.and_then(|status| find_condition(&status.conditions, ConditionType::Ready));
        // A new leader could not afford to start on every cluster as if it had just changed.
        let calm = if ready.is_some_and(|it| it.status == "True") { Calm::Always } else { Calm::Busy };
        Arc::new_cyclic(|monitor| Self {
            comparing: tokio::spawn(hashes::run(monitor.clone())).abort_handle(),
            targets: Mutex::default(),
            access: Mutex::default(),
            shared: Arc::new(Shared::new(calm, is_formed, waker.clone())),
            session: Session::new(waker),
            chores: Mutex::default(),
        })
    }

    pub fn wake(&self) {
        self.shared.wake();
    }

    /// Probes these from now on, and no others.
    pub fn follow(&self, wanted: BTreeMap<String, Endpoint>, access: Option<Access>) {
        let (mut targets, mut known) = (lock(&self.targets), lock(&self.access));
        let mut has_changed = !targets.keys().eq(wanted.keys());
        let is_first = targets.is_empty();
        // Connections outlive certificates, so new ones are made to see that the new certificates work.
        if access.is_some() && access.as_ref() != known.as_deref() {
            *known = access.map(Arc::new);
            targets.values().for_each(|(target, _)| target.rekey(known.clone()));
            has_changed = true;
        }
        targets.retain(|uid, (target, task)| {
            let is_wanted = wanted.get(uid).is_some_and(|endpoint| target.stays_at(endpoint));
            if !is_wanted {
                task.abort();
            }
            is_wanted
        });
        lock(&self.chores).refused.retain(|uid, _| wanted.contains_key(uid));
        for (uid, endpoint) in wanted {
            targets.entry(uid).or_insert_with(|| {
                let target = Arc::new(Target::new(endpoint, known.clone(), self.session.clone()));
                let task = watch::run(target.clone(), self.shared.clone());
                (target, tokio::spawn(task).abort_handle())
            });
        }
        if has_changed && !is_first {
            lock(&self.shared.calm).stir(Instant::now());
        }
    }

    /// A cluster that is being worked on is probed in full every second, on connections that stay open.
    pub fn set_busy(&self, is_busy: bool) {
        lock(&self.shared.calm).set_busy(is_busy, Instant::now());
    }

    pub fn recent(&self) -> Survey {
        let now = Instant::now();
        let targets = lock(&self.targets);
        let probes: BTreeMap<_, _> =
            targets.iter().map(|(uid, (target, _))| (uid.clone(), lock(&target.history).view(now))).collect();
        self.shared.end_warming(now);
        let mut warming_until = lock(&self.shared.warming_until);
        warming_until.take_if(|_| probes.values().all(|probe| probe.served_lately));
        Survey {
            probes,
            freshness: if warming_until.is_some() { Freshness::Warming } else { Freshness::Recent },
            login: self.session.login(),
            chores: lock(&self.chores).clone(),
        }
    }

    /// Asks every member now, and trusts only those answers.
    pub async fn fresh(&self) -> Survey {
        let targets: Vec<_> =
            lock(&self.targets).iter().map(|(uid, (target, _))| (uid.clone(), target.clone())).collect();
        let ask = |(uid, target): (String, Arc<Target>)| async move {
            let known = lock(&target.history).view(Instant::now());
            let is_silent = known.status.is_none() && !known.served_lately;
            let probe = target.probe(if is_silent { BRIEF } else { probe::DEADLINE }).await;
            let served_lately = lock(&target.history).view(Instant::now()).served_lately;
            (uid, Probe { served_lately, ..probe })
        };
        Survey {
            probes: join_all(targets.into_iter().map(ask)).await.into_iter().collect(),
            freshness: Freshness::Fresh,
            login: self.session.login(),
            chores: lock(&self.chores).clone(),
        }
    }

    pub fn database_bytes(&self, uid: &str) -> Option<i64> {
        let target = lock(&self.targets).get(uid)?.0.clone();
        Some(lock(&target.history).view(Instant::now()).status?.store.size)
    }

    pub async fn is_streaming_snapshot(&self, uid: &str) -> bool {
        let Some(target) = lock(&self.targets).get(uid).map(|(target, _)| target.clone()) else {
            return false;
        };
        target.is_streaming_snapshot().await
    }

    /// A connection that root's credentials may be sent on.
    pub fn client(&self, uid: &str) -> Option<Client> {
        let targets = lock(&self.targets);
        targets.get(uid).filter(|(target, _)| target.is_ours())?.0.client()
    }
}

impl Drop for Monitor {
    fn drop(&mut self) {
        self.comparing.abort();
        self.follow(BTreeMap::new(), None);
    }
}
