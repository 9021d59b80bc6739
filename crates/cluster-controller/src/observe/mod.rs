//! Reading a cluster's objects: from caches for status, and from the API server for an action.

mod caches;
mod live;

pub use caches::Caches;
pub use live::{live, placement};
