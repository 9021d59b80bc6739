//! Facts about a Redpanda cluster.

mod chart;
mod login;
mod observed;
mod references;

pub use chart::*;
pub use login::*;
pub use observed::*;
pub use references::*;
