//! Runs the cluster and member controllers against a model of Kubernetes and etcd. `docs/simulation.md` describes it.

mod check;
mod controllers;
mod describe;
mod faults;
mod model;
mod person;
mod safeguards;
mod schedule;

pub use check::{Ending, Promise};
pub use safeguards::Safeguard;
pub use schedule::EtcdSimulator;
