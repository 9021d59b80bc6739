//! A model of a Redpanda cluster, as far as its Admin API shows it. Nothing here does I/O or reads a clock, so
//! the stand-in's Pods and the simulation share it. Times are in milliseconds.

mod cluster;
mod properties;
mod reads;
mod refusal;
mod version;
mod view;

pub use cluster::{Cluster, Command, Member, Partition};
pub use properties::is_cluster_property;
pub use refusal::Refusal;
pub use version::Version;
pub use view::{HealthCache, Process, Report, View};
