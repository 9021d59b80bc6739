//! Restarts, replaces and decommissions brokers, one at a time.
//!
//! A grant is stored in the disruption slot before it is put on a Broker. It is removed from the Broker
//! before the slot is freed.

mod advance;
mod choose;
mod grant;

pub use advance::advance;
pub use choose::{await_window, choose};
