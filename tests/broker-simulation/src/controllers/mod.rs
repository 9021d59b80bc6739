//! Runs the controllers' real drivers on the model, with faults between their reads and writes.

pub mod broker;
mod client;
pub mod cluster;
mod process;
