//! Whether the controller that serves a namespace is running. If it is not, status is out of date.

mod liveness;
mod read;

pub use liveness::*;
pub use read::read;
