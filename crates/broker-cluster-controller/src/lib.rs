//! Runs `BrokerCluster`s: their Brokers, their configuration and their roll grants.
//!
//! [`plan`] makes every decision, as a pure function of the [`observations`]. [`controller`] is the driver, and
//! [`BrokerClusterController`] connects it to the runtime.
#![warn(clippy::wildcard_enum_match_arm)]

pub mod controller;
mod defaults;
mod messages;
pub mod monitor;
pub mod observations;
mod observe;
pub mod plan;
mod probe;
mod reconciler;

pub use reconciler::BrokerClusterController;
