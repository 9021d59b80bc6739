//! Concurrency limits, so that a thousand workers that wake at once overload neither this process nor the API
//! server.

use std::pin::pin;
use std::time::Duration;

use tokio::sync::{Mutex, Semaphore, SemaphorePermit};
use tokio::time::timeout;

use crate::Waker;

/// Work that takes longer gives up its permit, so that a dead cluster delays no other.
const MAX_HOLD: Duration = Duration::from_secs(1);
const ACTIONS: usize = 8;
const STATUS_WRITES: usize = 8;

pub struct Limits {
    /// Normal and high priority.
    passes: [Mutex<()>; 2],
    /// The second is for objects whose last action was slow, so that stuck ones delay only each other.
    actions: [Limiter; 2],
    /// Normal and high priority.
    status_writes: [Limiter; 2],
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            passes: Default::default(),
            actions: [ACTIONS; 2].map(Limiter::new),
            status_writes: [STATUS_WRITES; 2].map(Limiter::new),
        }
    }
}

impl Limits {
    pub fn actions(&self, last_took: Duration) -> &Limiter {
        &self.actions[usize::from(last_took >= MAX_HOLD)]
    }

    pub fn status_writes(&self, is_urgent: bool) -> &Limiter {
        &self.status_writes[usize::from(is_urgent)]
    }

    /// Lets timers and sockets run between any two passes. Otherwise a burst of passes would delay the probes,
    /// and healthy clusters would look down.
    pub async fn before_pass(&self, waker: &Waker) {
        let [normal, urgent] = &self.passes;
        let _next = tokio::select! {
            biased;
            () = waker.prioritized() => urgent.lock().await,
            next = normal.lock() => next,
        };
        tokio::task::yield_now().await;
    }
}

/// Hands out permits, first come, first served.
pub struct Limiter(Semaphore);

pub struct Permit<'a>(Option<SemaphorePermit<'a>>);

impl Limiter {
    pub fn new(permits: usize) -> Self {
        Self(Semaphore::new(permits))
    }

    pub async fn acquire(&self) -> Permit<'_> {
        Permit(self.0.acquire().await.ok())
    }

    pub fn try_acquire(&self) -> Option<Permit<'_>> {
        Some(Permit(Some(self.0.try_acquire().ok()?)))
    }
}

impl Permit<'_> {
    pub async fn run<T>(self, work: impl Future<Output = T>) -> T {
        let mut work = pin!(work);
        match timeout(MAX_HOLD, &mut work).await {
            Ok(done) => done,
            Err(_) => {
                drop(self.0);
                work.await
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;
    use std::sync::atomic::AtomicUsize;
    use std::sync::atomic::Ordering::Relaxed;

    use futures::future::{join_all, pending};

    use tokio::time::Instant;

    use super::*;
    use crate::resync::PERIOD as RESYNC;

    #[tokio::test(start_paused = true)]
    async fn actions_that_hang_keep_their_permits_for_a_second_and_delay_no_status_write() {
        let (limits, start) = (Limits::default(), Instant::now());
        let hanging =
            join_all((0..ACTIONS).map(|_| async {
                limits.actions(Duration::ZERO).acquire().await.run(pending::<()>()).await
            }));
        let next = async {
            assert!(
                limits.actions(Duration::ZERO).try_acquire().is_none()
                    && limits.status_writes(false).try_acquire().is_some()
            );
            timeout(RESYNC, limits.actions(Duration::ZERO).acquire()).await.unwrap();
        };
        tokio::select! { biased; _ = hanging => {}, () = next => {} }
        assert_eq!(start.elapsed(), MAX_HOLD);
    }

    #[test]
    fn slow_actions_do_not_delay_quick_ones_nor_normal_writes_urgent_ones() {
        let limits = Limits::default();
        let _slow = Vec::from_iter(std::iter::from_fn(|| limits.actions(MAX_HOLD).try_acquire()));
        let _routine = Vec::from_iter(std::iter::from_fn(|| limits.status_writes(false).try_acquire()));
        assert!(
            limits.actions(MAX_HOLD / 2).try_acquire().is_some()
                && limits.status_writes(true).try_acquire().is_some()
        );
    }

    #[tokio::test]
    async fn other_tasks_run_during_a_burst_of_passes() {
        let (limits, done) = (Arc::new(Limits::default()), Arc::new(AtomicUsize::new(0)));
        for _ in 0..500 {
            let (limits, done) = (limits.clone(), done.clone());
            tokio::spawn(async move {
                limits.before_pass(&Waker::default()).await;
                done.fetch_add(1, Relaxed);
            });
        }
        assert!(tokio::spawn(async move { done.load(Relaxed) }).await.unwrap() < 20);
    }

    #[tokio::test(start_paused = true)]
    async fn an_outage_leaves_the_queue_of_passes() {
        let (limits, waker) = (Limits::default(), Waker::default());
        let (_others, mut pass) = (limits.passes[0].lock().await, pin!(limits.before_pass(&waker)));
        waker.wake();
        assert!(timeout(RESYNC, &mut pass).await.is_err());
        waker.wake_urgently();
        assert!(timeout(RESYNC, &mut pass).await.is_ok());
    }
}
