//! `EtcdSnapshot`, the places that snapshots are kept in, and a cluster's backup.

mod backup;
mod location;
mod object;
mod point;

pub use backup::*;
pub use location::*;
pub use object::*;
pub use point::*;
