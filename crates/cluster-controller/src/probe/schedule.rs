//! When one member is probed: in full every second while anything is changing, and with a health check otherwise.

use std::time::Duration;

use tokio::time::Instant;

use super::steady::{self, MIN_BACKOFF};
use super::tracker::{DEADLINE, PERIOD, Tracker};
use crate::observations::{Probe, WINDOW};

/// The period while a member has just appeared or just fallen silent. Requests overlap, because one may hang.
pub(super) const FAST_PERIOD: Duration = Duration::from_millis(200);
const FAST_FOR: Duration = Duration::from_secs(8);
const MAX_PROBES_IN_FLIGHT: usize = 3;
/// The probe after a failed health check is shorter by this much, so that both fit in the window.
const HEALTH_CHECK_DEADLINE: Duration = Duration::from_millis(400);
/// Health checks are aligned to this, because waking the process costs more than one check does.
const GRID_MICROS: u128 = 50_000;

/// Each has its deadline.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Request {
    Probe(Duration),
    /// Beside a probe that hangs, a read is enough. All the members in a zone may fall silent at once.
    Read(Duration),
    HealthCheck(Duration),
}

#[derive(Clone, Copy, Debug)]
pub enum Answer {
    /// The probe itself is in the tracker already. `jitter` is a random number.
    Probe {
        reads: bool,
        is_ours: bool,
        jitter: u32,
    },
    Read {
        is_served: bool,
    },
    HealthCheck {
        is_healthy: bool,
        is_new_connection: bool,
    },
}

#[derive(Clone)]
pub struct Schedule {
    member: String,
    mode: Mode,
    next: Instant,
    /// A member that answers no health check at all is probed in full until then.
    no_backoff_until: Instant,
    grid_origin: Instant,
}

#[derive(Clone)]
enum Mode {
    /// Boxed, so that an idle member takes little memory.
    Probing(Box<Probing>),
    /// `percent` of the backoff goes by before the next probe. It differs by member, so that they drift apart.
    BackedOff { probed: Instant, leads: bool, percent: u32 },
}

#[derive(Clone)]
struct Probing {
    since: Instant,
    next_probe: Instant,
    next_deadline: Duration,
    in_flight: usize,
    /// What the last pass was told.
    reported: Probe,
    is_first: bool,
}

impl Mode {
    fn probing(now: Instant, next_deadline: Duration, reported: Probe, is_first: bool) -> Self {
        let probing =
            Probing { since: now, next_probe: now, next_deadline, in_flight: 0, reported, is_first };
        Self::Probing(probing.into())
    }
}

impl Schedule {
    /// All schedules of a process should have the same `grid_origin`.
    pub fn new(member: &str, grid_origin: Instant, now: Instant) -> Self {
        let mode = Mode::probing(now, DEADLINE, Probe::default(), true);
        Self { member: member.into(), mode, next: now, no_backoff_until: now, grid_origin }
    }

    pub fn is_backed_off(&self) -> bool {
        matches!(self.mode, Mode::BackedOff { .. })
    }

    /// When to call [`update`](Self::update), even if nothing has answered.
    pub fn wake_at(&self, tracker: &Tracker, now: Instant) -> Instant {
        let expiry =
            self.last_read(tracker).map(|at| at + WINDOW).filter(|at| *at > now && !self.is_backed_off());
        expiry.map_or(self.next, |expiry| expiry.min(self.next))
    }

    /// The request that is due, if any. `may_connect` takes a permit for the probe that ends a backoff.
    pub fn next_request(
        &mut self,
        tracker: &Tracker,
        now: Instant,
        may_connect: impl FnOnce() -> bool,
    ) -> Option<Request> {
        if now < self.next {
            return None;
        }
        if let Mode::BackedOff { probed, leads, percent } = self.mode {
            let backoff = tracker.steady.backoff(probed, leads);
            let is_due = backoff.is_none_or(|backoff| now >= probed + backoff * percent / 100);
            if !(is_due && may_connect()) {
                self.next = self.next_health_check(now);
                return Some(Request::HealthCheck(HEALTH_CHECK_DEADLINE));
            }
            self.resume_probing(tracker, now);
        }
        let last_read = self.last_read(tracker);
        let was_cut_off = tracker.members.get(&self.member).is_some_and(|it| it.history.was_cut_off());
        let Mode::Probing(probing) = &mut self.mode else { return None };
        // Frequent reads catch the end of an election, and no election cuts a member off.
        let is_fast = now < last_read.unwrap_or(probing.since) + FAST_FOR && !was_cut_off;
        self.next = now + if is_fast { FAST_PERIOD } else { PERIOD };
        if probing.in_flight > 0 && now < probing.next_probe {
            return Some(Request::Read(2 * FAST_PERIOD));
        }
        (probing.in_flight, probing.next_probe) = (probing.in_flight + 1, now + PERIOD);
        Some(Request::Probe(std::mem::replace(&mut probing.next_deadline, DEADLINE)))
    }

    /// Takes in an answer, or the passing of time. Returns whether the cluster needs a pass.
    pub fn update(&mut self, tracker: &mut Tracker, answer: Option<Answer>, now: Instant) -> bool {
        let Some(member) = tracker.members.get_mut(&self.member) else { return false };
        let Mode::Probing(probing) = &mut self.mode else {
            let Some(Answer::HealthCheck { is_healthy, is_new_connection }) = answer else { return false };
            if is_healthy {
                return member.history.extend(now);
            }
            // One late health check costs one probe. More would only add to a load that may be the cause.
            if is_new_connection {
                self.no_backoff_until = now + MIN_BACKOFF;
            }
            self.resume_probing(tracker, now);
            return false;
        };

        let latest = steady::rounded(member.history.latest(now));
        member.is_healthy = latest.served_lately && !latest.has_alarm();
        let has_changed = latest != probing.reported;
        if has_changed && !probing.is_first && steady::is_significant(&probing.reported, &latest) {
            tracker.steady.reset(now);
        }
        probing.reported = latest;
        match answer {
            Some(Answer::Read { is_served: true }) if probing.in_flight < MAX_PROBES_IN_FLIGHT => {
                (self.next, probing.next_probe) = (now, now);
            }
            Some(Answer::Probe { reads, is_ours, jitter }) => {
                (probing.in_flight, probing.is_first) = (probing.in_flight.saturating_sub(1), false);
                // Health checks extend the probe on record, which need not be this one.
                let may_back_off = reads
                    && is_ours
                    && now >= self.no_backoff_until
                    && steady::may_back_off(&probing.reported);
                if may_back_off && tracker.steady.backoff(now, false).is_some() {
                    let leads = probing.reported.leads();
                    // Leaders' probes are most of the cost, so they come less early.
                    let percent = if leads { 85 + jitter % 12 } else { 50 + jitter % 50 };
                    (self.mode, self.next) =
                        (Mode::BackedOff { probed: now, leads, percent }, self.next_health_check(now));
                } else if reads {
                    self.next = now + PERIOD;
                }
            }
            Some(Answer::Read { .. } | Answer::HealthCheck { .. }) | None => {}
        }
        tracker.end_initial_sync(now) || has_changed
    }

    fn resume_probing(&mut self, tracker: &Tracker, now: Instant) {
        // If this process has stalled, the last read may have expired without a pass being told.
        let reported = Probe { served_lately: true, ..steady::rounded(tracker.latest(&self.member, now)) };
        (self.mode, self.next) = (Mode::probing(now, DEADLINE - HEALTH_CHECK_DEADLINE, reported, false), now);
    }

    fn last_read(&self, tracker: &Tracker) -> Option<Instant> {
        tracker.members.get(&self.member)?.history.last_read()
    }

    fn next_health_check(&self, now: Instant) -> Instant {
        now + PERIOD - Duration::from_micros(((now - self.grid_origin).as_micros() % GRID_MICROS) as u64)
    }
}

#[cfg(test)]
mod tests {
    use quorate_etcd::Alarm;
    use quorate_lifecycle::Freshness;
    use serde_json::{from_value, json};

    use super::*;
    use crate::observations::Contact;
    use crate::probe::{Endpoint, steady::tests::healthy};

    /// A new leader's schedule for one member of a cluster that has formed.
    struct Fixture {
        tracker: Tracker,
        schedule: Schedule,
        start: Instant,
        now: Instant,
    }

    impl Fixture {
        fn new(ready: &str, members: &[&str]) -> Self {
            let condition = json!({"type": "Ready", "status": ready, "reason": "", "message": "", "lastTransitionTime": "1970-01-01T00:00:00Z"});
            let cluster =
                json!({"metadata": {}, "spec": {}, "status": {"clusterID": "c", "conditions": [condition]}});
            let now = Instant::now();
            let mut fixture = Self {
                tracker: Tracker::new(&from_value(cluster).unwrap(), now),
                schedule: Schedule::new("a", now, now),
                start: now,
                now,
            };
            fixture.follow(members);
            fixture
        }

        fn follow(&mut self, members: &[&str]) {
            let endpoint = Endpoint::new(quorate_net::Destination::host(([127, 0, 0, 1], 1).into()), None);
            self.tracker
                .follow(&members.iter().map(|name| (name.to_string(), endpoint.clone())).collect(), self.now);
        }

        /// Waits for the next wake. Returns whether that causes a pass, and the request that is due.
        fn wait(&mut self) -> (bool, Option<Request>) {
            self.now = self.schedule.wake_at(&self.tracker, self.now).max(self.now);
            let needs_pass = self.schedule.update(&mut self.tracker, None, self.now);
            (needs_pass, self.schedule.next_request(&self.tracker, self.now, || true))
        }

        fn answer(&mut self, probe: Probe) -> bool {
            let answer = Answer::Probe { reads: probe.reads(), is_ours: true, jitter: 0 };
            self.tracker.record("a", self.now, self.now, probe);
            self.schedule.update(&mut self.tracker, Some(answer), self.now)
        }

        fn health_check(&mut self, is_healthy: bool) -> bool {
            self.schedule.update(
                &mut self.tracker,
                Some(Answer::HealthCheck { is_healthy, is_new_connection: false }),
                self.now,
            )
        }

        fn backed_off() -> Self {
            let mut fixture = Self::new("True", &["a"]);
            assert_eq!(fixture.wait().1, Some(Request::Probe(DEADLINE)));
            assert!(fixture.answer(healthy(|_| {})) && fixture.schedule.is_backed_off());
            // The pass that follows ends the initial sync.
            fixture.tracker.results(fixture.now);
            fixture
        }
    }

    #[test]
    fn the_initial_sync_outlasts_an_election_and_its_end_causes_one_pass() {
        let mut fixture = Fixture::new("False", &["a"]);
        while !fixture.wait().0 {
            assert_eq!(fixture.tracker.clone().results(fixture.now).freshness, Freshness::InitialSync);
        }
        assert_eq!(fixture.now - fixture.start, Duration::from_secs(3));
        assert!(!fixture.wait().0);
    }

    #[test]
    fn reads_go_beside_a_probe_that_hangs_and_one_that_succeeds_starts_another_probe() {
        let mut fixture = Fixture::new("False", &["a"]);
        assert!(matches!(
            [fixture.wait().1, fixture.wait().1],
            [Some(Request::Probe(_)), Some(Request::Read(_))]
        ));
        fixture.schedule.update(&mut fixture.tracker, Some(Answer::Read { is_served: true }), fixture.now);
        assert!(matches!(fixture.wait().1, Some(Request::Probe(_))));
        assert_eq!(fixture.now - fixture.start, FAST_PERIOD);
    }

    #[test]
    fn a_steady_leader_gets_health_checks_and_a_probe_within_half_a_minute() {
        let mut fixture = Fixture::backed_off();
        while let (false, Some(Request::HealthCheck(_))) = fixture.wait() {
            assert!(!fixture.health_check(true));
        }
        assert_eq!(((fixture.now - fixture.start).as_secs(), fixture.schedule.is_backed_off()), (26, false));
    }

    #[test]
    fn an_outage_causes_a_pass_when_the_last_read_expires() {
        let mut fixture = Fixture::backed_off();
        fixture.wait();
        fixture.health_check(false);
        while !fixture.wait().0 {
            assert!(!fixture.tracker.is_down());
        }
        assert_eq!((fixture.now - fixture.start, fixture.tracker.is_down()), (WINDOW, true));
    }

    #[test]
    fn a_member_that_is_cut_off_is_asked_once_a_second_and_a_stalled_one_more_often() {
        for (contact, period) in [(Contact::Unreachable, PERIOD), (Contact::Stalled, FAST_PERIOD)] {
            let mut fixture = Fixture::backed_off();
            fixture.wait();
            fixture.health_check(false);
            fixture.wait();
            fixture.answer(Probe { contact, ..Probe::default() });
            fixture.wait();
            assert_eq!(fixture.schedule.next - fixture.now, period);
        }
    }

    #[test]
    fn a_read_that_expires_while_this_process_is_stalled_causes_a_pass() {
        let mut fixture = Fixture::backed_off();
        fixture.now += WINDOW;
        fixture.health_check(false);
        assert!(fixture.wait().0 && fixture.tracker.is_down());
    }

    #[test]
    fn a_cluster_is_down_once_its_last_healthy_member_is_closed_alarmed_or_gone() {
        let alarmed = healthy(|status| status.alarms.push(Alarm::NoSpace));
        for probe in [Some(Probe { is_closed: true, ..Probe::default() }), Some(alarmed), None] {
            let mut fixture = Fixture::new("False", &["a", "silent"]);
            assert!(fixture.answer(healthy(|_| {})) && !fixture.tracker.is_down());
            fixture.now += PERIOD;
            match probe {
                Some(probe) => assert!(fixture.answer(probe)),
                None => fixture.follow(&["silent"]),
            }
            assert!(fixture.tracker.is_down());
        }
    }
}
