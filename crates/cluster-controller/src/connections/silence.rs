//! Tells a member that does not answer from a port-forward that lost the request.
//!
//! One port-forward can die unnoticed while new ones work. And a probe checks the port only after its calls have timed
//! out, when the network may just have come back. So a member counts as stalled only if it was silent on a
//! new connection, and its Pod could be reached both at the start of that probe and at the end.

use std::time::Duration;

use tokio::time::Instant;

use crate::observations::{Contact, Probe};

/// A little under the time between two probes.
const PATIENCE: Duration = Duration::from_millis(900);

#[derive(Default)]
pub struct Silence {
    /// When the first probe since the last answer began.
    since: Option<Instant>,
    is_confirmed: bool,
}

impl Silence {
    /// Call this as a probe begins.
    pub fn needs_new_connection(&mut self, now: Instant) -> bool {
        now >= *self.since.get_or_insert(now) + PATIENCE
    }

    /// What a probe shows. `was_reached` is true if it had a new connection, and the Pod was reached at its start.
    pub fn judge(&mut self, probe: &Probe, was_reached: bool) -> Contact {
        self.since.take_if(|_| probe.reads() || probe.status.is_some());
        self.is_confirmed = probe.is_silent() && (self.is_confirmed || was_reached);
        if probe.is_silent() && !self.is_confirmed { Contact::Unreachable } else { probe.contact }
    }
}

#[cfg(test)]
mod tests {
    use quorate_etcd::Read;

    use super::*;

    fn with(contact: Contact) -> Probe {
        Probe { contact, ..Probe::default() }
    }

    #[test]
    fn silence_counts_only_while_the_pod_has_been_within_reach() {
        let mut silence = Silence::default();
        assert_eq!(silence.judge(&with(Contact::Stalled), false), Contact::Unreachable);
        assert_eq!(silence.judge(&with(Contact::Stalled), true), Contact::Stalled);
        assert_eq!(silence.judge(&with(Contact::Stalled), false), Contact::Stalled);
        assert_eq!(silence.judge(&with(Contact::Unreachable), true), Contact::Unreachable);
        assert_eq!(silence.judge(&with(Contact::Stalled), false), Contact::Unreachable);
    }

    #[test]
    fn a_connection_is_kept_until_a_probe_hangs_on_it() {
        let (start, mut silence) = (Instant::now(), Silence::default());
        assert!(!silence.needs_new_connection(start));
        silence.judge(&with(Contact::Reads(Read::Served)), false);
        assert!(!silence.needs_new_connection(start + PATIENCE));
        assert!(silence.needs_new_connection(start + 2 * PATIENCE));
    }
}
