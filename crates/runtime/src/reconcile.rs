//! The contract between a controller and the runtime.

use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use kube::core::object::HasStatus;
use quorate_core::{ConditionType, Notice, Reason};
use serde::Serialize;

use crate::{Cache, DeserializeGuard, Failure, Kind, Kube, Progress, Waker, resync};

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
    /// Whether a standby starts its passes as soon as the leader misses a renewal. Until it has the Lease, it takes
    /// no action, and writes only each object's first status that [is urgent](Assessment::is_urgent).
    const REPORTS_OUTAGES_ON_STANDBY: bool = false;

    /// Whether the object gets passes at all, for a controller that handles only some objects of a kind.
    fn is_concerned(&self, _object: &Self::Object) -> bool {
        true
    }

    /// Called before this replica starts its passes, each time that it does, for state that spans objects.
    fn start(&self, _objects: &Cache<DeserializeGuard<Self::Object>>) {}

    fn memory(&self, object: &Self::Object, waker: &Waker) -> Self::Memory;

    /// The object can no longer be decoded, so it gets no more passes. Withdraw any metrics of it.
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
    /// False only with [`REPORTS_OUTAGES_ON_STANDBY`](Reconciler::REPORTS_OUTAGES_ON_STANDBY).
    pub is_leading: bool,
}

#[non_exhaustive]
pub struct Assessment<S> {
    pub status: S,
    pub needs_action: bool,
    /// Recorded as Events once the status is stored.
    pub notices: Vec<Notice>,
    /// When time alone will change the outcome.
    pub again_in: Option<Duration>,
    /// The status reports an outage, so it is written before other objects' status.
    pub is_urgent: bool,
    /// Every urgent change causes a pass through a cache, a waker or `again_in`, so resyncs may be five minutes apart.
    pub is_settled: bool,
    pub(crate) owns_status: bool,
}

impl<S> Assessment<S> {
    /// The longest time that may go by before the next pass.
    pub fn resync_period(&self) -> Duration {
        if self.is_settled { resync::SETTLED_PERIOD } else { resync::PERIOD }
    }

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

    /// For a controller that does not own its objects' status. Nothing is written, and no notice is recorded.
    pub fn without_status(needs_action: bool) -> Self
    where
        S: Default,
    {
        Self { owns_status: false, ..Self::new(S::default(), needs_action) }
    }
}
