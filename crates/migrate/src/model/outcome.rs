//! The result of one command on one cluster.

use super::journal::Journal;
use super::plan::{Plan, Refusal};

pub enum Outcome {
    Planned(Box<Plan>),
    Journal(Box<Journal>),
    Refused(Vec<Refusal>),
    Failed(String),
}

impl Outcome {
    pub fn failed(error: anyhow::Error) -> Self {
        Self::Failed(format!("{error:#}"))
    }

    pub fn refusals(&self) -> &[Refusal] {
        match self {
            Self::Planned(plan) => &plan.refusals,
            Self::Refused(refusals) => refusals,
            Self::Journal(_) | Self::Failed(_) => &[],
        }
    }

    pub fn plan(&self) -> Option<&Plan> {
        match self {
            Self::Planned(plan) => Some(plan),
            Self::Journal(journal) => Some(&journal.plan),
            Self::Refused(_) | Self::Failed(_) => None,
        }
    }
}
