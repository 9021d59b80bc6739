//! Observes an etcd cluster.

mod cluster;
mod probe;
mod rollback;
mod values;

pub use cluster::observe as cluster;
pub use probe::{Credentials, probe_members};
pub use rollback::observe as current;
pub use values::fetch as fetch_values;
