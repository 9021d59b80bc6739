//! Pure functions that turn facts into steps or refusals.

pub mod command;
pub mod etcd;
pub mod helm;
pub mod operator;
mod pruning;
pub mod redpanda;
mod workload;
