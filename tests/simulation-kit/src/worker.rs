use std::time::Duration;

use quorate_core::Reason;
use quorate_runtime::{Assessment, Attempts, Failure, Progress};

/// The first retry after a conflict comes within the same second. Longer backoffs are rounded up.
const SAME_SECOND: Duration = Duration::from_millis(10);

/// When one object gets its passes and actions. It has the backoff and resync periods of the runtime's worker.
#[derive(Clone, Default)]
pub struct Worker {
    attempts: Attempts,
    next_pass: i64,
    /// The generation for which the last pass asked for an action.
    wanted: Option<i64>,
    is_acting: bool,
    /// The backoff, and the generation that it applies to.
    not_before: (i64, i64),
}

impl Worker {
    pub fn failure(&self) -> Option<(Reason, &str)> {
        self.attempts.failure()
    }

    pub fn wake(&mut self) {
        self.next_pass = i64::MIN;
    }

    pub fn needs_pass(&self, now: i64) -> bool {
        self.next_pass <= now
    }

    pub fn may_act(&self, now: i64) -> bool {
        let (time, generation) = self.not_before;
        !self.is_acting && self.wanted.is_some_and(|wanted| time <= now || wanted != generation)
    }

    /// False after a crash, because the new process has a new worker.
    pub fn is_acting(&self) -> bool {
        self.is_acting
    }

    pub fn passed<S>(&mut self, assessment: &Assessment<S>, generation: Option<i64>, now: i64) {
        let resync = assessment.resync_period();
        self.next_pass = now + seconds(assessment.again_in.map_or(resync, |pause| pause.min(resync)));
        self.wanted = assessment.needs_action.then(|| generation.unwrap_or_default());
        if !assessment.needs_action && self.attempts.reset() {
            self.wake();
        }
    }

    pub fn start_action(&mut self) {
        (self.is_acting, self.not_before.1) = (true, self.wanted.unwrap_or_default());
    }

    pub fn finish_action(&mut self, outcome: Result<Progress, Failure>, now: i64) {
        let backoff = self.attempts.record(outcome);
        self.not_before.0 = now + if backoff <= SAME_SECOND { 0 } else { seconds(backoff) };
        // Each action answers a pass that ran after the action before it.
        (self.wanted, self.is_acting) = (None, false);
        self.wake();
    }
}

fn seconds(duration: Duration) -> i64 {
    duration.as_secs_f64().ceil() as i64
}
