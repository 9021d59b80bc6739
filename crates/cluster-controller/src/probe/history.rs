//! One member's most recent answers.

use tokio::time::Instant;

use crate::observations::{Probe, WINDOW};

#[derive(Clone, Default)]
pub struct History {
    /// The last read that went through: when it was asked, when it was answered, and what came with it.
    success: Option<(Instant, Instant, Probe)>,
    /// The last probe without one, and when it was asked.
    failure: Option<(Instant, Probe)>,
}

impl History {
    pub fn record(&mut self, asked: Instant, answered: Instant, probe: Probe) {
        if !probe.reads() {
            // No election closes the port, so there is no window to wait out.
            self.success.take_if(|(_, answered, _)| probe.is_closed && *answered < asked);
            if self.failure.as_ref().is_none_or(|(last, _)| *last <= asked) {
                self.failure = Some((asked, probe));
            }
        } else if self.success.as_ref().is_none_or(|(last, ..)| *last <= asked) {
            self.success = Some((asked, answered.max(self.last_read().unwrap_or(answered)), probe));
        }
    }

    /// A health check has shown that the member still serves. Returns whether its last read had expired.
    pub fn extend(&mut self, now: Instant) -> bool {
        let last = self.success.as_mut().map(|(_, answered, _)| std::mem::replace(answered, now));
        last.is_some_and(|last| last + WINDOW <= now)
    }

    pub fn last_read(&self) -> Option<Instant> {
        self.success.as_ref().map(|(_, answered, _)| *answered)
    }

    /// It has served before, and since then a probe has found it cut off.
    pub fn was_cut_off(&self) -> bool {
        let failure = self.failure.as_ref().zip(self.last_read());
        failure.is_some_and(|((asked, probe), read)| *asked > read && probe.is_cut_off())
    }

    pub fn latest(&self, now: Instant) -> Probe {
        match (&self.success, &self.failure) {
            (Some((_, answered, probe)), _) if now < *answered + WINDOW => {
                Probe { served_lately: true, ..probe.clone() }
            }
            (Some((succeeded, ..)), Some((failed, _))) if failed < succeeded => Probe::default(),
            (_, failure) => failure.as_ref().map(|(_, probe)| probe.clone()).unwrap_or_default(),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use quorate_etcd::Read;

    use super::*;
    use crate::{
        observations::Contact,
        probe::{PERIOD, schedule::FAST_PERIOD},
    };

    fn with(contact: Contact) -> Probe {
        Probe { contact, ..Probe::default() }
    }

    #[test]
    fn an_election_is_not_an_outage_but_five_seconds_of_silence_are() {
        let (start, mut history) = (Instant::now(), History::default());
        let at = |millis| start + Duration::from_millis(millis);
        history.record(at(0), at(0), with(Contact::Reads(Read::Served)));
        history.record(at(1000), at(2800), with(Contact::Stalled));
        // The leader died just before the next probe, and the longest election followed.
        let longest_gap = PERIOD + Duration::from_millis(2300) + FAST_PERIOD;
        assert_eq!(history.latest(start + longest_gap).contact, Contact::Reads(Read::Served));
        assert_eq!(history.latest(at(4500)).contact, Contact::Stalled);
    }

    #[test]
    fn a_health_check_extends_a_success_but_makes_none() {
        let (start, mut history) = (Instant::now(), History::default());
        history.extend(start);
        assert!(!history.latest(start).served_lately);
        history.record(start, start, with(Contact::Reads(Read::Served)));
        assert!(!history.extend(start + PERIOD));
        assert!(history.latest(start + WINDOW).served_lately);
        assert!(!history.latest(start + PERIOD + WINDOW).served_lately);
        assert!(history.extend(start + PERIOD + WINDOW));
    }

    #[test]
    fn an_old_success_expires_even_if_no_probe_ever_returns() {
        let (start, mut history) = (Instant::now(), History::default());
        history.record(start, start, with(Contact::Stalled));
        history.record(start + PERIOD, start + PERIOD, with(Contact::Reads(Read::Served)));
        assert_eq!(history.latest(start + PERIOD + WINDOW), Probe::default());
    }
}
