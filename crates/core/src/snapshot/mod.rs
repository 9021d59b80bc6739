//! `EtcdSnapshot`, the places that snapshots are kept in, and a cluster's schedule for taking them.

mod backup;
mod location;
mod object;

pub use backup::*;
pub use location::*;
pub use object::*;
