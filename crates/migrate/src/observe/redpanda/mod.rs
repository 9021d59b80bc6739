//! Observes a Redpanda cluster.

mod cluster;
mod probe;
mod rollback;

pub use cluster::observe as cluster;
pub use probe::{fetch_access, fetch_secrets, probe_broker};
pub use rollback::observe as current;
