//! What the driver can be told to do.

use std::time::Duration;

use k8s_openapi::api::core::v1::{PersistentVolume, PersistentVolumeClaim, Pod};
use quorate_core::broker::{Broker, BrokerStatus, Need, NodeId, Phase};
use quorate_core::{Notice, Reason, Truth, Verdict, Write, metadata::is_terminating};

#[derive(Clone, Debug, PartialEq)]
pub enum Step {
    Broker(Write<Broker>),
    /// Stores a decision in status, unless the Broker has changed since it was read.
    SaveStatus(Box<BrokerStatus>),
    Pod(Write<Pod>),
    /// Checks that the API server would accept this Pod.
    DryRun(Box<Pod>),
    Claim(Write<PersistentVolumeClaim>),
    /// Sets the volume's reclaim policy to `Retain`.
    Retain(Box<PersistentVolume>),
    /// Sent to the broker that gave the member list.
    Admin(Call, NodeId),
    Announce(Notice),
}

/// It displays as what follows "asked Redpanda to".
#[derive(Clone, Copy, Debug, derive_more::Display, PartialEq, Eq)]
pub enum Call {
    #[display("turn on maintenance mode for")]
    EnterMaintenance,
    #[display("turn off maintenance mode for")]
    LeaveMaintenance,
    #[display("decommission")]
    Decommission,
    #[display("recommission")]
    Recommission,
}

impl Call {
    /// Whether a refusal only says that there was nothing left to do.
    pub fn tolerates(self, error: &quorate_redpanda::Error) -> bool {
        use quorate_redpanda::Error::{InvalidTransition, NoSuchBroker};
        matches!(
            (self, error),
            (Self::LeaveMaintenance | Self::Decommission, NoSuchBroker)
                | (Self::Decommission | Self::Recommission, InvalidTransition)
        )
    }
}

#[derive(Debug)]
pub struct Plan {
    pub status: BrokerStatus,
    /// The steps of a chain run in order, until one fails. Chains do not depend on one another.
    pub chains: Vec<Vec<Step>>,
    /// To be recorded once the status is stored.
    pub notice: Option<Notice>,
    /// How soon to probe Redpanda again.
    pub probe_period: Duration,
}

/// What is under way. It becomes the condition `Quiesced`.
pub struct Work {
    pub verdict: Verdict,
    pub chains: Vec<Vec<Step>>,
    /// Unset, the phase follows from the state of the Pod.
    pub phase: Option<Phase>,
    pub need: Option<Need>,
}

impl Work {
    pub fn new(reason: Reason, message: impl Into<String>) -> Self {
        Self { verdict: no(reason, message), chains: Vec::new(), phase: None, need: None }
    }

    pub fn stuck(reason: Reason, message: impl Into<String>) -> Self {
        Self::new(reason, message).phase(Phase::Stuck)
    }

    pub fn done(reason: Reason, message: impl Into<String>) -> Self {
        Self { verdict: yes(reason, message), ..Self::new(reason, "") }
    }

    pub fn chain(mut self, steps: impl IntoIterator<Item = Step>) -> Self {
        self.chains.extend(Some(Vec::from_iter(steps)).filter(|steps| !steps.is_empty()));
        self
    }

    /// Adds the steps of other work. Status still shows this work.
    pub fn beside(mut self, other: Option<Self>) -> Self {
        self.chains.extend(other.into_iter().flat_map(|other| other.chains));
        self
    }

    pub fn phase(self, phase: Phase) -> Self {
        Self { phase: Some(phase), ..self }
    }

    pub fn need(self, need: Need) -> Self {
        Self { need: Some(need), ..self }
    }
}

pub fn yes(reason: Reason, message: impl Into<String>) -> Verdict {
    Verdict::new(Truth::True, reason, message)
}

pub fn no(reason: Reason, message: impl Into<String>) -> Verdict {
    Verdict::new(Truth::False, reason, message)
}

pub fn unknown(reason: Reason, message: impl Into<String>) -> Verdict {
    Verdict::new(Truth::Unknown, reason, message)
}

/// Deletes an object, unless it is terminating already.
pub fn remove<K: kube::Resource + Clone + PartialEq>(object: &K) -> Option<Write<K>> {
    (!is_terminating(object.meta())).then(|| Write::delete(object))
}
