//! Whom to probe and when, and what the answers add up to. Nothing here does I/O.

mod comparison;
mod endpoints;
mod history;
mod schedule;
mod steady;
mod tracker;

pub use comparison::{Comparison, are_comparable};
pub use endpoints::{Endpoint, endpoints};
pub use schedule::{Answer, Request, Schedule};
pub use tracker::{DEADLINE, PERIOD, Tracker};
