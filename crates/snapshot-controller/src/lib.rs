//! Takes `EtcdSnapshot`s, by request and on a schedule, and moves their files.
//!
//! The controller talks only to Kubernetes. [`snapshot`] runs a Pod of the [`agent`] for each file to be
//! written or removed, and [`schedule`] decides which snapshots there should be.

pub mod agent;
pub mod schedule;
pub mod snapshot;

use std::time::Duration;

use k8s_openapi::jiff::Timestamp;

/// The time left, if `time` has yet to come.
fn until(time: Timestamp, now: Timestamp) -> Option<Duration> {
    (time > now).then(|| time.duration_since(now).unsigned_abs())
}

fn after(time: Timestamp, pause: Duration) -> Timestamp {
    time.checked_add(pause).unwrap_or(Timestamp::MAX)
}

/// A time as it goes in names, which then sort by it.
fn stamp(time: Timestamp) -> String {
    time.strftime("%Y%m%d-%H%M%S").to_string()
}
