//! Runs the real broker controllers against a model of Kubernetes and Redpanda. `docs/simulation.md`
//! describes it.

mod check;
mod controllers;
mod describe;
mod faults;
mod manifest;
mod model;
mod safeguards;
mod schedule;
mod user;

pub use check::{Ending, Promise};
pub use faults::Fault;
pub use safeguards::Safeguard;
pub use schedule::BrokerSimulator;
