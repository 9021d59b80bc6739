//! Takes `EtcdSnapshot`s, by request and on a schedule, and moves their files.
//!
//! The controller talks only to Kubernetes. [`snapshot`] runs a Pod of the [`agent`] for each file to be
//! written or removed, and [`schedule`] decides which snapshots there should be.

pub mod agent;
pub mod schedule;
pub mod snapshot;
mod time;

/// Parses an argument that is given as JSON.
fn json<T: serde::de::DeserializeOwned>(text: &str) -> serde_json::Result<T> {
    serde_json::from_str(text)
}
