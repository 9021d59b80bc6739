//! What follows from the observations: the state of each member and of the cluster, and the safety gates.

mod cluster;
mod member;
pub mod safety;

pub use cluster::Facts;
pub use member::{Member, STEADY_SECONDS, problems, set_grant};
