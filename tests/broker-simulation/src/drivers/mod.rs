//! The controllers' drivers, step for step as the real ones, around the real planners.

pub mod broker;
pub mod cluster;

use quorate_core::Reason;

use crate::{model::api::Failure, schedule::Sim};

/// What the runtime's worker keeps between reporting and acting.
#[derive(Clone, Default)]
pub struct Worker {
    /// The resourceVersions that the last pass read.
    seen: Vec<Option<String>>,
    /// When time alone may change the outcome.
    due: i64,
    is_wanted: bool,
    is_acting: bool,
    /// It has made no progress in this second.
    tried_at: Option<i64>,
    failure: Option<String>,
}

impl Worker {
    /// Whether any of the objects has changed. The worker's own comes last.
    fn sees_news(&mut self, seen: Vec<Option<String>>) -> bool {
        std::mem::replace(&mut self.seen, seen) != self.seen
    }

    /// Plans are dear, so the pass that its own status would wake waits for the next second.
    fn wrote_status(&mut self, version: u64, now: i64) {
        self.seen.pop();
        self.seen.push(Some(version.to_string()));
        self.due = self.due.min(now + 1);
    }

    fn begin(&mut self, now: i64) -> bool {
        let may = self.is_wanted && !self.is_acting && self.tried_at != Some(now);
        self.is_acting |= may;
        may
    }

    fn finish(&mut self, outcome: Result<bool, Failure>, now: i64) {
        self.tried_at = matches!(outcome, Ok(false) | Err(Failure::Reported(_))).then_some(now);
        match outcome {
            Ok(_) => self.failure = None,
            Err(Failure::Reported(message)) => self.failure = Some(message),
            Err(Failure::Outdated) => {}
        }
        (self.is_wanted, self.is_acting, self.due) = (false, false, now);
    }

    fn failure(&self) -> Option<(Reason, &str)> {
        self.failure.as_deref().map(|message| (Reason::RequestFailed, message))
    }
}

impl Sim {
    /// A step can land and its answer be lost.
    fn reply(&mut self, result: Result<(), Failure>) -> Result<(), Failure> {
        if self.is_unlucky(25) { Err(Failure::Reported("the answer was lost".into())) } else { result }
    }
}
