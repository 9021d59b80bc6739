//! Many clusters at once. Each half takes a lab of its own, and leaves it unfit for anything else.

mod foreign;
mod idle;
pub mod real;
pub mod simulated;
mod simulator;
mod table;
mod tenants;
