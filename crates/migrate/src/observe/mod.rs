//! Reads Kubernetes objects and probes the data stores. Nothing here changes anything.
//!
//! A failed probe is recorded as an observation, so that the planner can explain it.

pub mod discovery;
pub mod etcd;
pub mod redpanda;
pub mod source;
