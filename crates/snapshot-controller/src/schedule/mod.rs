//! `spec.backup.schedule`: which `EtcdSnapshot`s there should be, and whether they are recent enough.

mod condition;
mod history;
pub mod plan;
mod prune;

pub use history::is_recovering;
