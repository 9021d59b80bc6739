use std::fmt::Display;

use quorate_core::{Reason, Truth, Verdict};

/// The conditions `Available` and `Degraded`.
pub struct Health {
    pub available: Verdict,
    pub degraded: Verdict,
}

impl Health {
    pub fn healthy(message: impl Display) -> Self {
        Self::new(Truth::True, Truth::False, Reason::QuorumHealthy, message)
    }

    /// Clients are served, but something is wrong. `summary` is the message of `Available`.
    pub fn degraded(summary: impl Display, reason: Reason, message: impl Display) -> Self {
        Self {
            available: Verdict::new(Truth::True, Reason::QuorumAvailable, summary.to_string()),
            degraded: Verdict::new(Truth::True, reason, message.to_string()),
        }
    }

    pub fn outage(reason: Reason, message: impl Display) -> Self {
        Self::new(Truth::False, Truth::True, reason, message)
    }

    /// Clients are not served, and that is expected: the cluster is starting, stopped or being deleted.
    pub fn not_running(reason: Reason, message: impl Display) -> Self {
        Self::new(Truth::False, Truth::False, reason, message)
    }

    pub fn unknown(reason: Reason, message: impl Display) -> Self {
        Self::new(Truth::Unknown, Truth::Unknown, reason, message)
    }

    fn new(available: Truth, degraded: Truth, reason: Reason, message: impl Display) -> Self {
        let verdict = Verdict::new(available, reason, message.to_string());
        Self { degraded: Verdict { truth: degraded, ..verdict.clone() }, available: verdict }
    }

    /// The condition `Ready`. `work` is from [`Report::work`](crate::Report::work), and `last_check` gives any
    /// other reason not to be ready.
    pub fn ready(&self, work: &Verdict, last_check: impl FnOnce() -> Option<Verdict>) -> Verdict {
        let obstacles = [
            (&self.available, self.available.truth != Truth::True),
            (work, work.reason != Reason::Reconciled),
            (&self.degraded, self.degraded.truth != Truth::False),
        ];
        let first = obstacles.into_iter().find_map(|(verdict, applies)| applies.then(|| verdict.clone()));
        first
            .or_else(last_check)
            .map_or_else(|| self.available.clone(), |it| Verdict { truth: Truth::False, ..it })
    }
}
