//! Tests of the planner, on hand-built observations.
#![cfg(test)]

mod bootstrap;
mod config;
mod deletion;
mod fixture;
mod readiness;
mod rolls;
mod scaling;
mod status;
mod templates;

mod prelude {
    pub use quorate_broker_cluster_controller::{observations::*, plan::Step};
    pub use quorate_core::{Reason, Reservation, broker::*};
    pub use quorate_redpanda::{Error, NodeId};
    pub use serde_json::{Value, json};

    pub use crate::fixture::*;
}
