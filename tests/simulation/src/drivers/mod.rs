//! The controllers' drivers, step for step as the real ones, around the real planners.

pub mod cluster;
pub mod member;
mod monitor;

/// What the runtime's worker keeps between reporting and acting.
#[derive(Clone, Default)]
pub struct Worker {
    /// The last pass asked for an action.
    wanted: bool,
    is_acting: bool,
    setbacks: u32,
    not_before: i64,
}

impl Worker {
    fn may_act(&self, now: i64) -> bool {
        self.wanted && !self.is_acting && self.not_before <= now
    }

    /// The real backoff starts at milliseconds, so the first retries come within the same second.
    fn finish(&mut self, made_progress: bool, now: i64) {
        self.setbacks = if made_progress { 0 } else { self.setbacks + 1 };
        (self.wanted, self.is_acting, self.not_before) = (false, false, now + i64::from(self.setbacks > 1));
    }
}
