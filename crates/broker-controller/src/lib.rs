//! Keeps one Pod and its claims for each `Broker`. It acts on roll grants, and never issues one.
//!
//! [`plan`] makes every decision, as a pure function of the [`observations`]. [`controller`] is the driver, and
//! [`BrokerController`] connects it to the runtime.
#![warn(clippy::wildcard_enum_match_arm)]

mod address;
pub mod controller;
pub mod observations;
mod observe;
pub mod plan;
mod probe;
mod reconciler;
mod render;

pub use reconciler::{BrokerController, Flags};
