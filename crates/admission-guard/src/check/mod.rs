//! Reads what the rules need, and stores the reservations that they ask for.

pub mod client;
pub mod crds;
mod lease;
pub mod pods;
pub mod pools;
mod store;
