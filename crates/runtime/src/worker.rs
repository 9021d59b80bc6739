//! One task for each object, so that a dead cluster never delays another's pass.

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use kube::Resource;
use kube::core::error_boundary::InvalidObject;
use kube::core::object::HasStatus;
use quorate_core::{Reason, Truth, Verdict};
use serde_json::{Map, Value, json};
use tokio::sync::{RwLock, watch};
use tokio::task::{AbortHandle, JoinSet};
use tokio::time::{Instant, sleep, timeout};
use tracing::{Instrument, error_span, warn};

use crate::cache::Key;
use crate::lease::Role;
use crate::limiter::{Limits, Permit};
use crate::metrics::{Metrics, count};
use crate::resync::{self, Jitter};
use crate::{
    Attempts, Cache, DeserializeGuard, Failure, Kube, Notice, Pass, Progress, Reconciler, Waker, lock,
};

const STATUS_RETRY: Duration = Duration::from_millis(500);

type Guard<R> = DeserializeGuard<<R as Reconciler>::Object>;

pub struct Shared<R: Reconciler> {
    pub reconciler: R,
    pub kube: Kube,
    pub objects: Cache<Guard<R>>,
    pub metrics: Metrics,
    pub limits: Arc<Limits>,
    /// Read-locked by each action, so that shutdown can wait for those in flight and admit no more.
    pub acting: Arc<RwLock<()>>,
}

/// Runs a worker for each object, until it is dropped or a worker panics.
pub async fn supervise<R: Reconciler>(shared: Arc<Shared<R>>) -> anyhow::Error {
    if !R::REPORTS_OUTAGES_ON_STANDBY {
        shared.kube.fence.opened().await;
    }
    shared.reconciler.start(&shared.objects);
    let mut changes = shared.objects.follow();
    let mut tasks = JoinSet::new();
    let mut running: HashMap<Key, (Option<String>, AbortHandle)> = HashMap::new();
    loop {
        tokio::select! {
            Some(key) = changes.recv() => {
                let uid = shared.objects.uid(&key);
                if running.get(&key).and_then(|(known, _)| known.as_ref()) == uid.as_ref() {
                    continue;
                }
                if let Some((_, task)) = running.remove(&key) {
                    task.abort();
                    shared.metrics.objects.dec();
                }
                if uid.is_some() {
                    shared.kube.terminating.forget_inferred(&key.0);
                    let kubernetes_cluster = shared.kube.cluster.name.as_deref();
                    // At this level, every line that is logged names its object.
                    let span = error_span!(parent: None, "object", kubernetes_cluster, namespace = key.0, name = key.1);
                    let task = tasks.spawn(work(shared.clone(), key.clone()).instrument(span));
                    running.insert(key, (uid, task));
                    shared.metrics.objects.inc();
                }
            }
            Some(Err(error)) = tasks.join_next() => {
                if error.is_panic() {
                    return error.into();
                }
            }
        }
    }
}

async fn work<R: Reconciler>(shared: Arc<Shared<R>>, key: Key) -> Infallible {
    let worker = Worker::new(&shared, key);
    tokio::select! {
        never = worker.report() => never,
        never = worker.act() => never,
        never = shared.kube.terminating.wake_on_change(&worker.key.0, &worker.waker) => never,
    }
}

struct Worker<'a, R: Reconciler> {
    shared: &'a Shared<R>,
    key: Key,
    waker: Waker,
    memory: std::sync::OnceLock<R::Memory>,
    attempts: Mutex<Attempts>,
    /// The generation for which the last pass asked for an action.
    wanted: watch::Sender<Option<i64>>,
    jitter: Jitter,
    has_written: AtomicBool,
}

/// What follows a pass.
enum Next {
    Within(Duration),
    /// The status must be written, but only the leader may do that.
    AwaitLease,
    /// The status must be written, but no permit is free. It is computed again once there is one.
    AwaitPermit {
        is_urgent: bool,
    },
}

/// What was last reported of an object that cannot be decoded: its generation, and the error.
type DecodeError = Option<(Option<i64>, String)>;

impl<'a, R: Reconciler> Worker<'a, R> {
    fn new(shared: &'a Shared<R>, key: Key) -> Self {
        Self {
            shared,
            key,
            waker: Waker::default(),
            memory: std::sync::OnceLock::new(),
            attempts: Mutex::default(),
            wanted: watch::Sender::new(None),
            jitter: Jitter::default(),
            has_written: false.into(),
        }
    }

    fn resync(&self) -> Next {
        Next::Within(self.jitter.next_in(resync::PERIOD))
    }

    async fn report(&self) -> Infallible {
        let limits = &self.shared.limits;
        let (mut ahead, mut decode_error, mut permit, mut queued) = (None, None, None, None);
        loop {
            if permit.is_none() {
                limits.before_pass(&self.waker).await;
            }
            // Boxed, so that an idle worker does not reserve memory for a pass.
            match Box::pin(self.pass(&mut ahead, &mut decode_error, permit.take())).await {
                Next::Within(pause) => {
                    queued = None;
                    _ = timeout(pause, self.waker.woken()).await;
                }
                Next::AwaitLease => {
                    queued = None;
                    tokio::select! { () = self.shared.kube.fence.opened() => {}, () = self.waker.woken() => {} }
                }
                Next::AwaitPermit { is_urgent } => {
                    // An outage may begin meanwhile, so a wake causes another pass. The place in the queue is kept.
                    let mut place =
                        queued.take().filter(|(was_urgent, _)| *was_urgent == is_urgent).map_or_else(
                            || Box::pin(limits.status_writes(is_urgent).acquire()),
                            |(_, place)| place,
                        );
                    tokio::select! {
                        given = &mut place => permit = Some(given),
                        () = self.waker.woken() => queued = Some((is_urgent, place)),
                    }
                }
            }
        }
    }

    /// `ahead` is our own last write, or a direct read, until the watch has caught up with it.
    async fn pass(
        &self,
        ahead: &mut Option<Arc<Guard<R>>>,
        decode_error: &mut DecodeError,
        permit: Option<Permit<'_>>,
    ) -> Next {
        let (namespace, name) = &self.key;
        let cached = self.shared.objects.read(namespace, name, &self.waker).pop();
        ahead.take_if(|ahead| !cached.as_ref().is_some_and(|cached| is_ahead(&**ahead, cached)));
        let Some(known) = ahead.clone().or(cached) else { return self.resync() };
        match self.publish(&known, ahead, decode_error, permit).await {
            Ok(next) => next,
            Err(Failure::Outdated) => self.catch_up(&known, ahead).await,
            Err(failure) => {
                failure.reported().inspect(|(_, message)| warn!("{message}"));
                Next::Within(STATUS_RETRY)
            }
        }
    }

    /// The watch may be far behind and the actions' reads queued, and status must wait for neither.
    async fn catch_up(&self, known: &Guard<R>, ahead: &mut Option<Arc<Guard<R>>>) -> Next {
        match self.shared.kube.get_now::<Guard<R>>(&self.key.0, &self.key.1).await {
            Ok(Some(live)) if is_ahead(&live, known) => {
                *ahead = Some(Arc::new(live));
                Next::Within(Duration::ZERO)
            }
            _ => Next::Within(STATUS_RETRY),
        }
    }

    async fn publish(
        &self,
        guard: &Guard<R>,
        ahead: &mut Option<Arc<Guard<R>>>,
        decode_error: &mut DecodeError,
        permit: Option<Permit<'_>>,
    ) -> Result<Next, Failure> {
        let Shared { reconciler, kube, metrics, limits, .. } = self.shared;
        let object = match &guard.0 {
            Ok(object) => object,
            Err(_) if !kube.fence.is_open() => return Ok(Next::AwaitLease),
            Err(invalid) => {
                return self.publish_invalid(guard, invalid, decode_error).await.map(|()| self.resync());
            }
        };
        *decode_error = None;
        if !reconciler.is_concerned(object) {
            self.wanted.send_replace(None);
            return Ok(self.resync());
        }
        let attempts = lock(&self.attempts).clone();
        let assessment = reconciler.assess(Pass {
            object,
            memory: self.memory(object),
            waker: &self.waker,
            failure: attempts.failure(),
            now: Timestamp::now(),
            is_namespace_terminating: kube.terminating.contains(&self.key.0),
            is_leading: kube.fence.is_open(),
        });
        metrics.passes.inc();
        self.wanted
            .send_replace(assessment.needs_action.then(|| object.meta().generation.unwrap_or_default()));
        if !assessment.needs_action && lock(&self.attempts).reset() {
            self.waker.wake();
        }
        let resync = self.jitter.next_in(assessment.resync_period());
        if assessment.owns_status && object.status() != Some(&assessment.status) {
            let is_urgent = assessment.is_urgent;
            // If the leader is alive and disagrees, the two must not take turns.
            let may_report = is_urgent && !self.has_written.load(Relaxed);
            if !kube.fence.role().is_some_and(|role| role == Role::Leader || may_report) {
                return Ok(Next::AwaitLease);
            }
            if is_urgent {
                // The write may have to wait, or be made again.
                self.waker.prioritize();
            }
            let Some(permit) = permit.or_else(|| limits.status_writes(is_urgent).try_acquire()) else {
                return Ok(Next::AwaitPermit { is_urgent });
            };
            let write = kube.write_status_unfenced(object, object.status(), &assessment.status);
            let written = permit.run(write).await;
            count(&metrics.status_writes, label(&written));
            *ahead = Some(Arc::new(DeserializeGuard(Ok(written?))));
            self.has_written.store(true, Relaxed);
            assessment.notices.into_iter().for_each(|notice| kube.announce(object, notice));
        }
        Ok(Next::Within(assessment.again_in.map_or(resync, |due| due.min(resync))))
    }

    /// An object that cannot be decoded is not being managed, so its old conditions must not stand.
    async fn publish_invalid(
        &self,
        object: &Guard<R>,
        invalid: &InvalidObject,
        decode_error: &mut DecodeError,
    ) -> Result<(), Failure> {
        self.wanted.send_replace(None);
        self.memory.get().inspect(|memory| self.shared.reconciler.unreadable(memory));
        let generation = invalid.metadata.generation;
        let current = Some((generation, invalid.error.clone()));
        if *decode_error != current && !R::CONDITIONS.is_empty() {
            let note =
                format!("The controller cannot read this object and leaves it alone: {}", invalid.error);
            let verdict = Verdict::new(Truth::Unknown, Reason::InvalidObject, &note);
            let stamp = |type_: &_| verdict.clone().stamp(*type_, &[], generation, Timestamp::now());
            let after = json!({"conditions": R::CONDITIONS.iter().map(stamp).collect::<Vec<_>>()});
            let before: Map<_, _> = R::MEASURED.iter().map(|field| ((*field).into(), Value::Null)).collect();
            self.shared.kube.write_status(object, Some(&before.into()), &after).await?;
            self.shared.kube.announce(object, Notice { warning: true, reason: Reason::InvalidObject, note });
            *decode_error = current;
        }
        Ok(())
    }

    async fn act(&self) -> Infallible {
        let Shared { reconciler, kube, objects, metrics, limits, acting } = self.shared;
        kube.fence.opened().await;
        let mut wanted = self.wanted.subscribe();
        // The first pass may have asked before this subscribed.
        wanted.mark_changed();
        let mut took = Duration::ZERO;
        loop {
            // Each action answers a pass that ran after the one before it.
            _ = wanted.changed().await;
            if wanted.borrow().is_none() {
                continue;
            }
            // The permit comes before any read, so that no decision gets stale in a queue.
            let permit = limits.actions(took).acquire().await;
            let (generation, cached) = (*wanted.borrow_and_update(), objects.find(&self.key.0, &self.key.1));
            let (Some(_), Some(DeserializeGuard(Ok(object)))) = (generation, cached.as_deref()) else {
                continue;
            };
            let (in_flight, started) = (acting.read().await, Instant::now());
            // Boxed, so that an idle worker does not reserve memory for an action.
            let outcome = permit.run(Box::pin(reconciler.act(kube, object, self.memory(object)))).await;
            drop((in_flight, cached));
            took = started.elapsed();
            metrics.action_seconds.observe(took.as_secs_f64());
            count(&metrics.actions, label(&outcome));

            let pause = self.record(outcome);
            self.waker.wake();
            // A corrected spec does not wait out the old one's backoff.
            let mut edits = self.wanted.subscribe();
            tokio::select! { () = sleep(pause) => {}, _ = edits.wait_for(|now| *now != generation) => {} }
        }
    }

    /// Logs a failure only when it differs from the last. Returns the backoff.
    fn record(&self, outcome: Result<Progress, Failure>) -> Duration {
        let mut attempts = lock(&self.attempts);
        let failure = outcome.as_ref().err().and_then(Failure::reported);
        failure.filter(|_| failure != attempts.failure()).inspect(|(_, message)| warn!("{message}"));
        attempts.record(outcome)
    }

    fn memory(&self, object: &R::Object) -> &R::Memory {
        self.memory.get_or_init(|| self.shared.reconciler.memory(object, &self.waker))
    }
}

/// Whether `this` is a later version of the very same object.
fn is_ahead<K: Resource>(this: &K, other: &K) -> bool {
    let version = |object: &K| object.meta().resource_version.as_ref()?.parse::<u128>().ok();
    this.meta().uid == other.meta().uid
        && version(this).zip(version(other)).is_some_and(|(this, other)| this > other)
}

fn label<T>(outcome: &Result<T, Failure>) -> &'static str {
    match outcome {
        Ok(_) => "ok",
        Err(Failure::Outdated) => "outdated",
        Err(_) => "failed",
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;
    use kube::CustomResource;

    use super::*;
    use crate::Assessment;
    use crate::lease::Fence;
    use crate::resync::{PERIOD, SETTLED_PERIOD};

    #[derive(CustomResource, Clone, Debug, serde::Serialize, serde::Deserialize)]
    #[kube(
        group = "example.com",
        version = "v1",
        kind = "Thing",
        namespaced,
        status = "u8",
        schema = "disabled"
    )]
    struct ThingSpec {}

    #[derive(Default)]
    struct Fake {
        is_urgent: bool,
        is_settled: bool,
        again_in: Option<Duration>,
    }

    impl Reconciler for Fake {
        type Object = Thing;
        type Status = u8;
        type Memory = ();

        fn memory(&self, _: &Thing, _: &Waker) {}

        fn assess(&self, _: Pass<'_, Thing, ()>) -> Assessment<u8> {
            let Self { is_urgent, is_settled, again_in } = *self;
            Assessment { is_urgent, is_settled, again_in, ..Assessment::new(0, false) }
        }

        async fn act(&self, _: &Kube, _: &Thing, (): &()) -> Result<Progress, Failure> {
            Ok(Progress::None)
        }
    }

    /// Nothing listens at its API server's address.
    fn shared(reconciler: Fake) -> Shared<Fake> {
        let client = kube::Config::new("http://127.0.0.1:1".parse().unwrap()).try_into().unwrap();
        let fence = Fence::default();
        fence.set(Some(Role::Leader), Instant::now());
        Shared {
            reconciler,
            kube: Kube::new(client, crate::ServedCluster::local(), "test", "test", fence),
            objects: Cache::new(|_| {}),
            metrics: Metrics::new(None).0,
            limits: Arc::default(),
            acting: Arc::default(),
        }
    }

    fn object() -> Guard<Fake> {
        DeserializeGuard(Ok(serde_json::from_value(json!({"metadata": {"name": "db"}, "spec": {}})).unwrap()))
    }

    #[tokio::test]
    async fn an_outage_that_has_to_wait_keeps_its_next_pass_ahead() {
        for is_urgent in [true, false] {
            let shared = shared(Fake { is_urgent, ..Fake::default() });
            let _others =
                Vec::from_iter(std::iter::from_fn(|| shared.limits.status_writes(is_urgent).try_acquire()));
            let worker = Worker::new(&shared, Key::default());
            let next = worker.publish(&object(), &mut None, &mut None, None).await;
            assert!(matches!(next, Ok(Next::AwaitPermit { .. })));
            assert_eq!(worker.waker.prioritized().now_or_never().is_some(), is_urgent);
        }
    }

    #[tokio::test]
    async fn a_standby_writes_only_one_outage_and_only_while_the_leader_is_overdue() {
        let reporter = Some(Role::Reporter);
        for (role, is_urgent, has_written, writes) in [
            (reporter, true, false, true),
            (reporter, false, false, false),
            (reporter, true, true, false),
            (None, true, false, false),
        ] {
            let shared = shared(Fake { is_urgent, ..Fake::default() });
            shared.kube.fence.set(role, Instant::now());
            let worker = Worker { has_written: has_written.into(), ..Worker::new(&shared, Key::default()) };
            let next = worker.publish(&object(), &mut None, &mut None, None).await;
            // Nothing listens, so a write fails.
            assert_eq!((next.is_err(), matches!(next, Ok(Next::AwaitLease))), (writes, !writes));
            assert_eq!(shared.kube.check_leading(), Err(Failure::Outdated));
        }
    }

    #[tokio::test(start_paused = true)]
    async fn only_a_settled_object_goes_over_a_minute_without_a_pass() {
        let (soon, late) = (Duration::from_secs(90), Duration::from_secs(3600));
        for (is_settled, again_in, expected) in [
            (false, None, PERIOD),
            (false, Some(late), PERIOD),
            (true, None, SETTLED_PERIOD),
            (true, Some(late), SETTLED_PERIOD),
            (true, Some(soon), soon),
        ] {
            let shared = shared(Fake { is_settled, again_in, ..Fake::default() });
            let worker = Worker::new(&shared, Key::default());
            tokio::time::sleep(worker.jitter.next_in(SETTLED_PERIOD)).await;
            let mut unchanged = object();
            unchanged.0.as_mut().unwrap().status = Some(0);
            let next = worker.publish(&unchanged, &mut None, &mut None, None).await;
            assert!(
                matches!(next, Ok(Next::Within(pause)) if pause == expected),
                "{is_settled} {again_in:?}"
            );
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_status_that_met_a_conflict_waits_for_no_actions_reads() {
        let shared = shared(Fake::default());
        let _actions = Vec::from_iter(std::iter::from_fn(|| shared.kube.reads.try_acquire()));
        let worker = Worker::new(&shared, ("ns".into(), "db".into()));
        assert!(timeout(PERIOD, worker.catch_up(&object(), &mut None)).await.is_ok());
    }
}
