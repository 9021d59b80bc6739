use std::time::Duration;

use quorate_core::Reason;

use crate::{Failure, Progress};

/// How one object's last actions went. It decides the backoff, and which failure status shows.
#[derive(Clone, Debug, Default)]
pub struct Attempts {
    without_progress: u32,
    failure: Option<Failure>,
}

impl Attempts {
    pub fn failure(&self) -> Option<(Reason, &str)> {
        self.failure.as_ref()?.reported()
    }

    /// Call this when there is nothing left to do. Returns whether status still shows a failure.
    pub fn reset(&mut self) -> bool {
        std::mem::take(self).failure.is_some()
    }

    /// Returns how long to wait before the next action.
    pub fn record(&mut self, outcome: Result<Progress, Failure>) -> Duration {
        let (first_millis, longest_millis) = match outcome {
            Ok(Progress::Made) => (0, 0),
            Ok(Progress::None) | Err(Failure::Outdated) => (10, 1000),
            Err(Failure::NotYet(_)) => (100, 250),
            Err(Failure::Blocked { .. } | Failure::Refused { .. }) => (100, 5000),
        };
        let doublings = self.without_progress.min(16);
        self.without_progress = if outcome == Ok(Progress::Made) { 0 } else { doublings + 1 };
        if outcome != Err(Failure::Outdated) {
            self.failure = outcome.err();
        }
        Duration::from_millis(u64::min(first_millis << doublings, longest_millis))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn failures_back_off_and_stay_reported_until_an_action_succeeds() {
        let mut attempts = Attempts::default();
        let pauses = [(); 8].map(|()| attempts.record(Err(Failure::failed("no"))).as_millis());
        assert_eq!(pauses, [100, 200, 400, 800, 1600, 3200, 5000, 5000]);
        attempts.record(Err(Failure::Outdated));
        assert_eq!(attempts.failure(), Some((Reason::RequestFailed, "no")));
        assert_eq!((attempts.record(Ok(Progress::Made)), attempts.failure()), (Duration::ZERO, None));
    }
}
