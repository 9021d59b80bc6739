//! When one member is asked: in full every second while anything is going on, and for its pulse otherwise.

use std::{
    hash::{BuildHasher, RandomState},
    sync::{Arc, LazyLock},
    time::Duration,
};

use futures::{StreamExt, stream::FuturesUnordered};
use quorate_etcd::Pulse;
use quorate_runtime::lock;
use tokio::{
    sync::SemaphorePermit,
    time::{Instant, sleep_until, timeout},
};

use super::{
    HURRIED, PERIOD, WINDOW, calm,
    shared::{DIALS, Shared, Well},
    target::Target,
};
use crate::{probe, world::Contact};

const HURRY_FOR: Duration = Duration::from_secs(8);
/// The probe that follows a rest is shorter by this much, so that silence is still explained within the window.
const PULSE_DEADLINE: Duration = Duration::from_millis(400);
/// Pulses that fall close together are taken together, because waking the process costs more than one does.
const GRID_MILLIS: u128 = 50;

struct Watch {
    target: Arc<Target>,
    shared: Arc<Shared>,
    pulse: Option<Pulse>,
    well: Option<Well>,
    /// A member that gives no pulse at all does not rest until then.
    restless_until: Instant,
}

type Turn = Option<SemaphorePermit<'static>>;

pub async fn run(target: Arc<Target>, shared: Arc<Shared>) {
    let mut turn = Box::pin(shared.first_turn(&DIALS)).await;
    let mut watch = Watch { target, shared, pulse: None, well: None, restless_until: Instant::now() };
    let mut deadline = probe::DEADLINE;
    loop {
        // Boxed, so that a member at rest does not carry the room for its probes.
        let leads = Box::pin(watch.probe_until_calm(deadline, turn)).await;
        watch.target.hang_up();
        turn = watch.rest(leads).await;
        deadline = probe::DEADLINE - PULSE_DEADLINE;
    }
}

impl Watch {
    /// Returns whether the member leads.
    async fn probe_until_calm(&mut self, mut deadline: Duration, mut turn: Turn) -> bool {
        let (target, began) = (&*self.target, Instant::now());
        let gist = || lock(&target.history).view(Instant::now()).gist();
        let (mut shown, mut is_first) = (gist(), lock(&target.history).is_blank());
        // If this process has stalled, its last read may have expired without a pass being told.
        shown.served_lately |= self.well.is_some();
        let (mut probes, mut reads) = (FuturesUnordered::new(), FuturesUnordered::new());
        let (mut next, mut next_probe) = (began, began);
        loop {
            let last_read = lock(&target.history).last_read();
            let expiry = last_read.map(|at| at + WINDOW).filter(|expiry| *expiry > Instant::now());
            let answer = tokio::select! {
                () = sleep_until(next) => {
                    let now = Instant::now();
                    // Beside a probe that hangs, a bare read does: a zone's members may all fall silent at once.
                    if probes.is_empty() || now >= next_probe {
                        probes.push(target.probe(std::mem::replace(&mut deadline, probe::DEADLINE)));
                        next_probe = now + PERIOD;
                    } else {
                        reads.extend(target.client().map(|it| async move { it.within(2 * HURRIED).read().await }));
                    }
                    next = now + if last_read.unwrap_or(began).elapsed() < HURRY_FOR { HURRIED } else { PERIOD };
                    None
                }
                Some(read) = reads.next() => {
                    if read.is_ok() && probes.len() < 3 {
                        (next, next_probe) = (Instant::now(), Instant::now());
                    }
                    None
                }
                Some(probe) = probes.next() => Some(probe),
                () = sleep_until(expiry.unwrap_or(next)), if expiry.is_some() => None,
            };
            let (now, view) = (Instant::now(), gist());
            // A member that is slow to answer goes on without its turn.
            turn.take_if(|_| answer.is_some() || now >= began + HURRIED);
            self.well = self.shared.well(&view);
            if self.shared.end_warming(now) {
                self.shared.wake();
            }
            if view != shown {
                if !is_first && calm::is_news(&shown, &view) {
                    lock(&self.shared.calm).stir(now);
                }
                shown = view;
                self.shared.wake();
            }
            let Some(answer) = answer else { continue };
            is_first = false;
            if !matches!(answer.contact, Contact::Reads(_)) {
                self.pulse = None;
                continue;
            }
            next = now + PERIOD;
            // Pulses prolong what is on record, which need not be this very answer.
            let may_rest = calm::may_rest(&shown) && target.is_ours() && now >= self.restless_until;
            if may_rest && lock(&self.shared.calm).rest(now, false).is_some() {
                return shown.status.is_some_and(|status| status.leader == Some(status.member));
            }
            // Whatever is going on may outdate its connection.
            self.pulse = None;
        }
    }

    /// Takes pulses until one is missed, or a probe is due and has its turn.
    async fn rest(&mut self, leads: bool) -> Turn {
        // Members rest for different times, so that they drift apart. Leaders' probes are most of the cost.
        let shares = if leads { 85..97 } else { 50..100 };
        let (probed, dice) = (Instant::now(), RandomState::new().hash_one(()) as u32);
        let share = shares.start + dice % (shares.end - shares.start);
        loop {
            sleep_until(on_grid(Instant::now() + PERIOD)).await;
            let rest = lock(&self.shared.calm).rest(probed, leads);
            if rest.is_none_or(|rest| probed.elapsed() >= rest * share / 100)
                && let Ok(turn) = DIALS.try_acquire()
            {
                return Some(turn);
            }
            let (open, target) = (self.pulse.take(), &self.target);
            let is_first = open.is_none();
            let pulse = async {
                match open {
                    Some(pulse) => pulse.take().await,
                    None => Box::pin(target.open_pulse()).await?.take().await,
                }
            };
            self.pulse = timeout(PULSE_DEADLINE, pulse).await.ok().flatten();
            if self.pulse.is_none() {
                // One late pulse costs one probe. More would only add to a load that may be the cause.
                if is_first {
                    self.restless_until = Instant::now() + calm::SETTLE;
                }
                return None;
            }
            if lock(&target.history).prolong(Instant::now()) {
                self.shared.wake();
            }
        }
    }
}

fn on_grid(time: Instant) -> Instant {
    static ORIGIN: LazyLock<Instant> = LazyLock::new(Instant::now);
    time - Duration::from_micros((time.duration_since(*ORIGIN).as_micros() % (GRID_MILLIS * 1000)) as u64)
}

#[cfg(test)]
mod tests {
    use std::net::SocketAddr;

    use quorate_runtime::Waker;
    use tokio::net::TcpListener;

    use super::{
        super::calm::{Calm, tests::healthy},
        *,
    };
    use crate::{endpoint::Endpoint, probe::tests::member, session::Session};

    /// A new leader's watch over a cluster of one.
    fn watch(address: SocketAddr) -> (Arc<Shared>, Waker) {
        let waker = Waker::default();
        let shared = Arc::new(Shared::new(Calm::Busy, true, waker.clone()));
        let endpoint = Endpoint::new(address, None);
        tokio::spawn(run(Arc::new(Target::new(endpoint, None, Session::new(waker.clone()))), shared.clone()));
        (shared, waker)
    }

    /// Looks only when a pass would.
    async fn woken_with(waker: &Waker, holds: impl Fn() -> bool) {
        let passes = async {
            waker.woken().await;
            while !holds() {
                waker.woken().await;
            }
        };
        timeout(Duration::from_secs(60), passes).await.unwrap();
    }

    #[tokio::test]
    async fn a_pass_follows_the_warming_though_the_member_never_answers() {
        let silent = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (shared, waker) = watch(silent.local_addr().unwrap());
        woken_with(&waker, || lock(&shared.warming_until).is_none()).await;
    }

    #[tokio::test(start_paused = true)]
    async fn a_read_that_expires_during_a_stall_is_news() {
        let waker = Waker::default();
        let shared = Arc::new(Shared::new(Calm::Always, false, waker.clone()));
        // With no certificates it is never dialled, and each probe finds nothing at all.
        let endpoint = Endpoint::new(([127, 0, 0, 1], 1).into(), Some("db".into()));
        let target = Arc::new(Target::new(endpoint, None, Session::new(waker.clone())));
        let start = Instant::now();
        lock(&target.history).record(start, start, healthy(|_| {}));
        let well = shared.well(&lock(&target.history).view(start));
        let mut watch = Watch { target, shared: shared.clone(), pulse: None, well, restless_until: start };
        sleep_until(start + WINDOW).await;
        tokio::spawn(async move { watch.probe_until_calm(probe::DEADLINE, None).await });
        woken_with(&waker, || shared.is_down()).await;
    }

    #[tokio::test]
    async fn the_cluster_is_down_by_the_pass_that_follows_its_last_members_end() {
        let (address, member) = member().await;
        let (shared, waker) = watch(address);
        woken_with(&waker, || !shared.is_down()).await;
        member.abort();
        woken_with(&waker, || shared.is_down()).await;
    }
}
