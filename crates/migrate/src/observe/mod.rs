//! Reads Kubernetes objects and probes the data stores. Nothing here changes anything.
//!
//! A failed probe is recorded as an observation, so that the planner can explain it.

mod cozystack;
pub mod discovery;
pub mod etcd;
pub mod helm;
pub mod journal;
pub mod operator;
pub mod redpanda;
pub mod workload;
