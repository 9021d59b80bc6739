//! Adding, removing and replacing members, and stopping or starting all of them.

mod grow;
mod objects;
mod remove;
mod waits;

pub use grow::{grow, remove_abandoned_learner};
pub use objects::{recreate_deleted, retire_removed};
pub use remove::{continue_removal, decommission, decommission_despite_corruption, replace_lost, shrink};
pub use waits::{await_member_list, await_start, hibernate, wake, with_pending_checks};
