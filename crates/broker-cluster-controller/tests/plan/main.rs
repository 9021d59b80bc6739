//! Tests of the planner, on hand-built observations.
#![cfg(test)]

mod bootstrap;
mod closed;
mod config;
mod deletion;
mod expose;
mod fixture;
mod pacing;
mod readiness;
mod rolls;
mod scaling;
mod start;
mod status;
mod templates;
mod versions;

mod prelude {
    pub use quorate_broker_cluster_controller::{observations::*, plan::Step};
    pub use quorate_core::{Reason, Reservation, broker::*};
    pub use quorate_redpanda::{Error, NodeId};
    pub use serde_json::{Value, json};

    pub use crate::fixture::*;
}
