//! Commands that store a request for a controller, and follow it. The request continues if the plugin exits.

pub mod brokers;
pub mod checks;
pub mod inventory;
pub mod location;
pub mod maintain;
pub mod recover;
pub mod replace;
pub mod restart;
pub mod snapshot;
pub mod wait;
