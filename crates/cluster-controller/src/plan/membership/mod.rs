//! Adding, removing and replacing members, and stopping or starting all of them.

mod choose;
mod grow;
mod hibernation;
mod objects;
mod remove;
mod waits;

pub use choose::{decommission, decommission_despite_corruption, replace_lost, shrink};
pub use grow::{grow, remove_abandoned_learner};
pub use hibernation::{await_start, hibernate, wake};
pub use objects::{recreate_deleted, retire_removed};
pub use remove::continue_removal;
pub use waits::{await_member_list, with_pending_checks};
