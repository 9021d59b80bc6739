//! Restarting members for a new template, one at a time.

mod choose;
mod restart;

pub use choose::{adopted_pods_first, next};
pub use restart::continue_restart;
