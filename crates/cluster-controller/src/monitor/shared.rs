//! What the watches over one cluster's members have in common.

use std::{
    pin::pin,
    sync::{Arc, Mutex},
    time::Duration,
};

use quorate_runtime::{Waker, lock};
use tokio::{
    sync::{Semaphore, SemaphorePermit},
    time::{Instant, timeout},
};

use super::{PERIOD, WINDOW, calm::Calm};
use crate::world::Probe;

/// Members that are not in doubt take turns to be dialled. A whole fleet's handshakes at once would take hundreds
/// of MiB, and so long that healthy members would look silent.
pub static DIALS: Semaphore = Semaphore::const_new(32);

/// The window includes the wait for the next probe, and a new leader probes at once.
const WARMING: Duration = WINDOW.saturating_sub(PERIOD);

pub struct Shared {
    pub calm: Mutex<Calm>,
    /// Set while nothing has been heard yet of a cluster that was already running.
    pub warming_until: Mutex<Option<Instant>>,
    well: Well,
    waker: Waker,
}

/// Held for each member that is well, and so given up with a member that is no longer watched.
#[derive(Clone, Default)]
pub struct Well(Arc<()>);

impl Shared {
    pub fn new(calm: Calm, is_formed: bool, waker: Waker) -> Self {
        let warming_until = Mutex::new(is_formed.then(|| Instant::now() + WARMING));
        Self { calm: Mutex::new(calm), warming_until, well: Well::default(), waker }
    }

    pub fn well(&self, view: &Probe) -> Option<Well> {
        (view.served_lately && !view.has_alarm()).then(|| self.well.clone())
    }

    /// An outage does not wait behind the rest of a fleet's news.
    pub fn wake(&self) {
        if self.is_down() { self.waker.hurry() } else { self.waker.wake() }
    }

    pub fn is_down(&self) -> bool {
        Arc::strong_count(&self.well.0) == 1
    }

    /// Whether the warming has just run out. Silence is news then, though no member has changed.
    pub fn end_warming(&self, now: Instant) -> bool {
        lock(&self.warming_until).take_if(|until| now >= *until).is_some()
    }

    /// A new leader's turn to dial a member of a cluster that was ready. The wait does not count as silence.
    pub async fn first_turn<'a>(&self, dials: &'a Semaphore) -> Option<SemaphorePermit<'a>> {
        if *lock(&self.calm) != Calm::Always {
            return None;
        }
        if let Ok(turn) = dials.try_acquire() {
            return Some(turn);
        }
        let stay_warming =
            || lock(&self.warming_until).as_mut().map(|until| *until = Instant::now() + WINDOW);
        let mut wait = pin!(dials.acquire());
        loop {
            stay_warming()?;
            if let Ok(turn) = timeout(PERIOD, &mut wait).await {
                stay_warming();
                return turn.ok();
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;
    use quorate_etcd::Alarm;
    use tokio::time::sleep;

    use super::{super::calm::tests::healthy, *};

    #[tokio::test(start_paused = true)]
    async fn a_member_that_waits_to_be_dialled_has_its_whole_window_after_that() {
        let (dials, shared) = (Semaphore::new(0), Shared::new(Calm::Always, true, Waker::default()));
        let others = async {
            sleep(5 * WINDOW + PERIOD / 2).await;
            assert!(*lock(&shared.warming_until) > Some(Instant::now()));
            dials.add_permits(1);
        };
        assert!(tokio::join!(shared.first_turn(&dials), others).0.is_some());
        assert_eq!(*lock(&shared.warming_until), Some(Instant::now() + WINDOW));
    }

    #[tokio::test]
    async fn a_cluster_that_was_in_trouble_waits_for_no_turn() {
        let shared = Shared::new(Calm::Busy, true, Waker::default());
        assert!(shared.first_turn(&Semaphore::new(0)).now_or_never().is_some());
    }

    #[test]
    fn a_cluster_is_down_once_its_last_member_is_silent_gone_or_alarmed() {
        let shared = Shared::new(Calm::Always, true, Waker::default());
        let serving = Probe { served_lately: true, ..Probe::default() };
        let alarmed = Probe { served_lately: true, ..healthy(|status| status.alarms.push(Alarm::NoSpace)) };
        let [_silent, _alarmed, gone, last] =
            [&Probe::default(), &alarmed, &serving, &serving].map(|view| shared.well(view));
        drop(gone);
        assert!(!shared.is_down());
        drop(last);
        assert!(shared.is_down());
    }

    #[tokio::test(start_paused = true)]
    async fn the_warming_outlasts_an_election_and_its_end_is_news_once() {
        let (start, shared) = (Instant::now(), Shared::new(Calm::Always, true, Waker::default()));
        let times = [2500, 3000, 4000].map(Duration::from_millis);
        assert_eq!(times.map(|after| shared.end_warming(start + after)), [false, true, false]);
    }
}
