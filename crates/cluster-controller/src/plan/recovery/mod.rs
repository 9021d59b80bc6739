//! Carrying out an `EtcdRecovery`.
//!
//! The old members are retired only once the new cluster's volume is ready, and the new cluster starts only once
//! they have stopped.

mod accept;
mod fence;
mod requests;
mod source;
mod stages;

pub use accept::{Request, next_request};
pub use requests::update_requests;
pub use stages::next;
