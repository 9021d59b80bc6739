//! What keeps a thousand workers that all wake at once from swamping this process or the API server.

use std::{
    hash::{BuildHasher, RandomState},
    pin::pin,
    time::Duration,
};

use tokio::{
    sync::{Mutex, Semaphore, SemaphorePermit},
    time::{Instant, timeout},
};

use crate::Waker;

/// No object goes longer without a pass, unless it is settled.
pub const RESYNC: Duration = Duration::from_secs(60);
/// In a fleet, passes that find nothing are a large part of the idle cost.
pub const SETTLED_RESYNC: Duration = Duration::from_secs(300);
/// Work that takes longer goes on without its turn, so that a dead cluster holds up no other.
const LONGEST_TURN: Duration = Duration::from_secs(1);
const ACTIONS: usize = 8;
const STATUS_WRITES: usize = 8;

pub struct Pace {
    /// The second queue is for bad news.
    passes: [Mutex<()>; 2],
    /// The second queue is for objects whose last action was slow, so that many stuck ones hold up only each other.
    actions: [Turns; 2],
    /// The second is for bad news, which must not wait behind a whole fleet's routine.
    status_writes: [Turns; 2],
}

impl Default for Pace {
    fn default() -> Self {
        Self {
            passes: Default::default(),
            actions: [ACTIONS; 2].map(Turns::new),
            status_writes: [STATUS_WRITES; 2].map(Turns::new),
        }
    }
}

impl Pace {
    pub fn actions(&self, last_took: Duration) -> &Turns {
        &self.actions[usize::from(last_took >= LONGEST_TURN)]
    }

    pub fn status_writes(&self, is_urgent: bool) -> &Turns {
        &self.status_writes[usize::from(is_urgent)]
    }

    /// Lets timers and sockets be served between any two passes. Otherwise a burst of passes would make
    /// probes late, and healthy clusters look silent.
    pub async fn before_pass(&self, waker: &Waker) {
        let [routine, urgent] = &self.passes;
        let _next = tokio::select! {
            biased;
            () = waker.hurried() => urgent.lock().await,
            next = routine.lock() => next,
        };
        tokio::task::yield_now().await;
    }
}

/// A queue, first come, first served.
pub struct Turns(Semaphore);

pub struct Turn<'a>(Option<SemaphorePermit<'a>>);

impl Turns {
    pub fn new(at_once: usize) -> Self {
        Self(Semaphore::new(at_once))
    }

    pub async fn wait(&self) -> Turn<'_> {
        Turn(self.0.acquire().await.ok())
    }

    pub fn now(&self) -> Option<Turn<'_>> {
        Some(Turn(Some(self.0.try_acquire().ok()?)))
    }
}

impl Turn<'_> {
    pub async fn spend<T>(self, work: impl Future<Output = T>) -> T {
        let mut work = pin!(work);
        match timeout(LONGEST_TURN, &mut work).await {
            Ok(done) => done,
            Err(_) => {
                drop(self.0);
                work.await
            }
        }
    }
}

/// When one object's routine passes fall. Each has a moment of its own, so that a fleet's are spread evenly.
pub struct Rota {
    start: Instant,
    offset_millis: u64,
}

impl Default for Rota {
    fn default() -> Self {
        Self { start: Instant::now(), offset_millis: RandomState::new().hash_one(()) }
    }
}

impl Rota {
    pub fn next_in(&self, period: Duration) -> Duration {
        let into = (self.start.elapsed().as_millis() + u128::from(self.offset_millis)) % period.as_millis();
        period - Duration::from_millis(into as u64)
    }
}

#[cfg(test)]
mod tests {
    use std::{
        collections::BTreeSet,
        sync::{
            Arc,
            atomic::{AtomicUsize, Ordering::Relaxed},
        },
    };

    use futures::future::{join_all, pending};

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn actions_that_hang_keep_their_turns_for_a_second_and_no_status_waiting() {
        let (pace, start) = (Pace::default(), Instant::now());
        let hanging = join_all(
            (0..ACTIONS)
                .map(|_| async { pace.actions(Duration::ZERO).wait().await.spend(pending::<()>()).await }),
        );
        let next = async {
            assert!(
                pace.actions(Duration::ZERO).now().is_none() && pace.status_writes(false).now().is_some()
            );
            timeout(RESYNC, pace.actions(Duration::ZERO).wait()).await.unwrap();
        };
        tokio::select! { biased; _ = hanging => {}, () = next => {} }
        assert_eq!(start.elapsed(), LONGEST_TURN);
    }

    #[test]
    fn slow_actions_hold_up_no_quick_one_and_routine_no_bad_news() {
        let pace = Pace::default();
        let _slow = Vec::from_iter(std::iter::from_fn(|| pace.actions(LONGEST_TURN).now()));
        let _routine = Vec::from_iter(std::iter::from_fn(|| pace.status_writes(false).now()));
        assert!(pace.actions(LONGEST_TURN / 2).now().is_some() && pace.status_writes(true).now().is_some());
    }

    #[tokio::test]
    async fn other_tasks_run_during_a_burst_of_passes() {
        let (pace, done) = (Arc::new(Pace::default()), Arc::new(AtomicUsize::new(0)));
        for _ in 0..500 {
            let (pace, done) = (pace.clone(), done.clone());
            tokio::spawn(async move {
                pace.before_pass(&Waker::default()).await;
                done.fetch_add(1, Relaxed);
            });
        }
        assert!(tokio::spawn(async move { done.load(Relaxed) }).await.unwrap() < 20);
    }

    #[tokio::test(start_paused = true)]
    async fn bad_news_leaves_the_queue_of_passes() {
        let (pace, waker) = (Pace::default(), Waker::default());
        let (_others, mut pass) = (pace.passes[0].lock().await, pin!(pace.before_pass(&waker)));
        waker.wake();
        assert!(timeout(RESYNC, &mut pass).await.is_err());
        waker.hurry();
        assert!(timeout(RESYNC, &mut pass).await.is_ok());
    }

    #[tokio::test(start_paused = true)]
    async fn routine_passes_are_spread_and_a_minute_apart() {
        let seconds: BTreeSet<_> = (0..1000).map(|_| Rota::default().next_in(RESYNC).as_secs()).collect();
        assert!(seconds.len() > 50);
        let rota = Rota::default();
        tokio::time::sleep(rota.next_in(RESYNC)).await;
        assert_eq!(rota.next_in(RESYNC), RESYNC);
    }
}
