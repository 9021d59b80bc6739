//! Backs up etcd clusters.
//!
//! The controller reads no Secret, and reaches neither etcd nor a store. It runs Pods of the [`agent`], which do.
//! [`snapshot`] runs one for each `EtcdSnapshot`'s file, and [`cluster`] carries out each cluster's `spec.backup`.

pub mod agent;
pub mod agent_pod;
pub mod cluster;
mod progress;
mod retention;
pub mod schedule;
pub mod snapshot;
mod time;

/// Parses an argument that is given as JSON.
fn json<T: serde::de::DeserializeOwned>(text: &str) -> serde_json::Result<T> {
    serde_json::from_str(text)
}
