//! The planner's choices, in worlds made by hand.
#![cfg(test)]

mod adopted;
mod config;
mod data;
mod making;
mod readiness;
mod rig;
mod rolls;
mod scaling;
mod status;

mod prelude {
    pub use quorate_broker_cluster_controller::{plan::Step, world::*};
    pub use quorate_core::{Reason, Reservation, broker::*};
    pub use quorate_redpanda::{Error, NodeId};
    pub use serde_json::{Value, json};

    pub use crate::rig::*;
}
