//! Pure functions that turn facts into steps or refusals.

pub mod command;
pub mod etcd;
pub mod helm;
mod pruning;
pub mod redpanda;
mod workload;

pub use workload::check_operator;
