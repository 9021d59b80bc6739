//! One line of status, and the steps that go with it.

use quorate_core::{Reason, Truth, Verdict, template::Refusal};

use super::{Step, view::View};
use crate::world::Freshness;

/// What the controller is doing, or waiting for.
#[derive(Clone, Debug)]
pub struct Activity {
    pub reason: Reason,
    pub member: Option<String>,
    pub message: String,
    /// Waiting will not help: a person has to change something.
    pub blocked: bool,
    /// It needs its member out of the client Service.
    pub drains: bool,
    pub steps: Vec<Step>,
}

impl Activity {
    pub fn new(reason: Reason, message: impl Into<String>) -> Self {
        Self {
            reason,
            member: None,
            message: message.into(),
            blocked: false,
            drains: false,
            steps: Vec::new(),
        }
    }

    pub fn blocked(reason: Reason, message: impl Into<String>) -> Self {
        Self { blocked: true, ..Self::new(reason, message) }
    }

    pub fn refused(refusal: &Refusal) -> Self {
        Self::blocked(refusal.reason, &refusal.message)
    }

    pub fn draining(self) -> Self {
        Self { drains: true, ..self }
    }

    /// Blocked by what is wrong, or waiting for what is unknown.
    pub fn held_up(problem: &Verdict) -> Self {
        Self { blocked: problem.truth == Truth::False, ..Self::new(problem.reason, &problem.message) }
    }

    pub fn on(self, member: &str) -> Self {
        Self { member: Some(member.into()), ..self }
    }

    pub fn adding(self, sentence: &str) -> Self {
        Self { message: format!("{} {sentence}", with_full_stop(self.message)), ..self }
    }

    pub fn doing(mut self, steps: impl IntoIterator<Item = Step>) -> Self {
        self.steps.extend(steps);
        self
    }

    /// For steps that rest on what etcd said: they wait until it has been asked again.
    pub fn once_confirmed(self, view: &View, steps: impl IntoIterator<Item = Step>) -> Self {
        match view.world.survey.freshness {
            Freshness::Fresh => self.doing(steps),
            _ => self.doing([Step::Confirm]),
        }
    }
}

pub fn with_full_stop(text: String) -> String {
    if text.ends_with(['.', '?']) { text } else { text + "." }
}
