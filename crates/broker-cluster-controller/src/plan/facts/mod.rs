//! What follows from the observations: the state of each member and of the cluster, and the safety gates.

mod cluster;
pub mod exposure;
mod member;
pub mod pacing;
pub mod safety;
pub mod template;

pub use cluster::Facts;
pub use member::{Member, STEADY_SECONDS, problems, set_grant};
