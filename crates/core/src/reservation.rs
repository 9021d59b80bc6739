//! The admission guard's half of a cluster's disruption slot.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use k8s_openapi::jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The one Pod that a user or another tool may delete or evict. Only the admission guard writes this, and no
/// controller starts a disruption while it lasts. The guard and the controller compare-and-swap the same object, so
/// only one of them succeeds.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Reservation {
    /// The Pod's name.
    pub pod: String,
    /// The Pod's UID, which tells it from a later Pod of the same name.
    #[serde(rename = "podUID")]
    pub pod_uid: String,
    /// When the reservation ends. By then, the cluster's health shows whether the Pod was deleted.
    pub expires: Time,
}

impl Reservation {
    pub fn new(pod: &str, pod_uid: &str, expires: Timestamp) -> Self {
        Self { pod: pod.into(), pod_uid: pod_uid.into(), expires: Time(expires) }
    }

    pub fn lasts(&self, now: Timestamp) -> bool {
        now < self.expires.0
    }
}
