//! What a planner returns.

use std::fmt::Display;
use std::time::Duration;

use quorate_core::{Notice, Reason, Truth, Verdict};

/// How often to plan while a deadline or a grace period runs. They are all whole seconds.
pub const TICK: Duration = Duration::from_secs(1);

pub struct Plan<Step, Status> {
    /// Independent of one another: any of them may succeed without the rest.
    pub steps: Vec<Step>,
    pub status: Status,
    pub notices: Vec<Notice>,
    /// When time alone may change the plan.
    pub again_in: Option<Duration>,
    /// The status reports a new outage, so it is written before other clusters'.
    pub is_urgent: bool,
    /// Nothing is wrong or under way, so periodic resyncs can be rare.
    pub is_settled: bool,
}

impl<Step, Status> Plan<Step, Status> {
    /// The plan during the initial sync. A new leader must disturb nothing, so the stored status stands.
    pub fn unchanged(status: Status, steps: Vec<Step>) -> Self {
        Self { steps, status, notices: Vec::new(), again_in: Some(TICK), is_urgent: false, is_settled: false }
    }
}

/// How old the probe results are.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Freshness {
    /// The controller has just started to probe, so it is too early to say that a member does not answer.
    InitialSync,
    /// From the last few seconds. That is enough for status.
    #[default]
    Recent,
    /// Taken after the objects were read. Stopping a member or changing membership needs this.
    Fresh,
}

/// A store's own type of step.
pub trait Step {
    /// Tells the driver to probe every member, and to plan again on the [`Freshness::Fresh`] results.
    const PROBE_AGAIN: Self;
}

/// What the controller is doing or waiting for: one line of status, and the steps that go with it.
#[derive(Clone, Debug)]
pub struct Activity<S> {
    pub reason: Reason,
    pub member: Option<String>,
    message: String,
    /// Waiting will not help: a person has to change something.
    pub blocked: bool,
    /// Its member must stay out of the client Service.
    pub drains: bool,
    pub steps: Vec<S>,
}

impl<S> Activity<S> {
    pub fn new(reason: Reason, message: impl Display) -> Self {
        Self {
            reason,
            member: None,
            message: message.to_string(),
            blocked: false,
            drains: false,
            steps: Vec::new(),
        }
    }

    pub fn blocked(reason: Reason, message: impl Display) -> Self {
        Self { blocked: true, ..Self::new(reason, message) }
    }

    /// Blocked if `problem` is `False`, and waiting if it is `Unknown`.
    pub fn held_up(problem: &Verdict) -> Self {
        Self { blocked: problem.truth == Truth::False, ..Self::new(problem.reason, &problem.message) }
    }

    /// The same activity, blocked for this reason.
    pub fn blocked_by(self, reason: Reason) -> Self {
        Self { reason, blocked: true, ..self }
    }

    pub fn on(self, member: &str) -> Self {
        Self { member: Some(member.into()), ..self }
    }

    pub fn draining(self) -> Self {
        Self { drains: true, ..self }
    }

    /// Appends a sentence to the message.
    pub fn adding(self, text: impl Display) -> Self {
        Self { message: format!("{} {text}", sentence(&self.message)), ..self }
    }

    pub fn doing(mut self, steps: impl IntoIterator<Item = S>) -> Self {
        self.steps.extend(steps);
        self
    }

    /// For steps that depend on what the store answered. They wait until it has been probed again.
    pub fn when_fresh(self, freshness: Freshness, steps: impl IntoIterator<Item = S>) -> Self
    where
        S: Step,
    {
        if freshness == Freshness::Fresh { self.doing(steps) } else { self.doing([S::PROBE_AGAIN]) }
    }

    /// Runs the steps of all of them. Status shows the first.
    pub fn merge(activities: impl IntoIterator<Item = Option<Self>>) -> Option<Self> {
        activities.into_iter().flatten().reduce(|first, other| first.doing(other.steps))
    }

    /// The text for status. It is opaque, so that no decision can depend on it.
    pub fn message(&self) -> impl Display {
        &self.message
    }
}

/// The text with one full stop or question mark at its end.
pub fn sentence(text: impl Display) -> String {
    let text = text.to_string();
    let text = text.trim_end();
    if text.ends_with(['.', '?']) { text.into() } else { format!("{text}.") }
}
