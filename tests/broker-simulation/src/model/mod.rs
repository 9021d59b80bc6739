//! What the controllers act on. Time is in whole seconds.

pub mod api;
pub mod kubelet;
pub mod redpanda;

use k8s_openapi::jiff::Timestamp;

pub fn timestamp(now: i64) -> Timestamp {
    Timestamp::from_second(now).unwrap_or_default()
}
