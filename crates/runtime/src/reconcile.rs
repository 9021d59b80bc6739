//! The contract between a controller and the runtime.

use std::{fmt, time::Duration};

use k8s_openapi::jiff::Timestamp;
use kube::core::object::HasStatus;
use quorate_core::{ConditionType, Reason};
use serde::Serialize;

use crate::{Kind, Kube, Waker};

/// A controller of one kind.
///
/// Reporting and acting are separate loops. [`assess`](Self::assess) can neither fail nor wait, and the
/// runtime publishes whatever it returns. So no error, and no slow call in [`act`](Self::act), can keep
/// an object's status from being written.
pub trait Reconciler: Send + Sync + 'static {
    type Object: Kind + HasStatus<Status = Self::Status>;
    type Status: Serialize + PartialEq + Send + Sync;
    /// What is kept for each object while it exists and this replica leads, such as connections.
    type Memory: Send + Sync;

    /// The conditions to set to `Unknown` on an object that cannot be decoded. With none, such an object is
    /// left to the controller that owns its status.
    const CONDITIONS: &'static [ConditionType] = &[];
    /// The status fields to clear on such an object, because they are no longer measured.
    const MEASURED: &'static [&'static str] = &[];

    /// Whether the object gets passes at all, for a controller that has a part in only some of a kind.
    fn is_concerned(&self, _object: &Self::Object) -> bool {
        true
    }

    fn memory(&self, object: &Self::Object, waker: &Waker) -> Self::Memory;

    /// The object can no longer be decoded, so it gets no passes, and what `memory` shows of it is stale.
    fn unreadable(&self, _memory: &Self::Memory) {}

    /// Computes status from caches and memory, and says whether anything needs doing.
    fn assess(&self, pass: Pass<'_, Self::Object, Self::Memory>) -> Assessment<Self::Status>;

    /// Does the next thing. It should decide again from uncached reads: `object` may be out of date.
    fn act(
        &self,
        kube: &Kube,
        object: &Self::Object,
        memory: &Self::Memory,
    ) -> impl Future<Output = Result<Progress, Failure>> + Send;
}

#[non_exhaustive]
pub struct Pass<'a, K, M> {
    pub object: &'a K,
    pub memory: &'a M,
    pub waker: &'a Waker,
    /// Why the last attempt to act failed, if it did.
    pub failure: Option<(Reason, &'a str)>,
    pub now: Timestamp,
    /// The object's namespace is being deleted, so its Pods are about to go and nothing can be created in it.
    pub is_namespace_terminating: bool,
}

#[non_exhaustive]
pub struct Assessment<S> {
    pub status: S,
    pub needs_action: bool,
    /// Recorded as Events once the status is stored.
    pub notices: Vec<Notice>,
    /// When time alone will change the outcome.
    pub again_in: Option<Duration>,
    /// The status is bad news, and is written ahead of other objects' routine.
    pub is_urgent: bool,
    /// Whatever cannot wait comes by a cache, a wake or `again_in`, so routine passes may be five minutes apart.
    pub is_settled: bool,
    pub(crate) owns_status: bool,
}

impl<S> Assessment<S> {
    pub fn new(status: S, needs_action: bool) -> Self {
        Self {
            status,
            needs_action,
            notices: Vec::new(),
            again_in: None,
            is_urgent: false,
            is_settled: false,
            owns_status: true,
        }
    }

    /// For a controller that has no part in its objects' status. Nothing is written, and so no notice is recorded.
    pub fn without_status(needs_action: bool) -> Self
    where
        S: Default,
    {
        Self { owns_status: false, ..Self::new(S::default(), needs_action) }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Notice {
    pub warning: bool,
    pub reason: Reason,
    pub note: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Progress {
    Made,
    /// A closer look found nothing to do.
    None,
}

#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Failure {
    /// The decision rested on something that has since changed. It is made again, and not reported.
    Outdated,
    /// A refusal that passes by itself. It is reported, and retried quickly.
    NotYet(String),
    /// It is reported, and retried less and less often.
    Blocked { reason: Reason, message: String },
}

impl Failure {
    pub fn failed(message: impl Into<String>) -> Self {
        Self::Blocked { reason: Reason::RequestFailed, message: message.into() }
    }

    pub(crate) fn reported(&self) -> Option<(Reason, &str)> {
        match self {
            Self::Outdated => None,
            Self::NotYet(message) => Some((Reason::RequestFailed, message)),
            Self::Blocked { reason, message } => Some((*reason, message)),
        }
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.reported().map_or("something changed meanwhile", |(_, message)| message))
    }
}

impl Progress {
    /// Sums up independent steps. A failure that can be reported outranks one that cannot.
    pub fn of(results: Vec<Result<(), Failure>>) -> Result<Self, Failure> {
        let progress = if results.is_empty() { Self::None } else { Self::Made };
        let worst =
            results.into_iter().filter_map(Result::err).min_by_key(|failure| *failure == Failure::Outdated);
        worst.map_or(Ok(progress), Err)
    }
}
