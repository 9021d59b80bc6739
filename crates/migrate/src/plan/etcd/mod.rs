//! Plans for etcd, in a StatefulSet or in cozystack's bare Pods.

mod adopt;
mod cozystack;
mod differences;
mod members;
mod migration;
mod other_workloads;
mod rollback;
mod security;
mod services;
mod spec;

pub use migration::plan as migration;
pub use rollback::plan as rollback;
