//! Facts about a Redpanda cluster.

mod chart;
mod observed;

pub use chart::*;
pub use observed::*;
