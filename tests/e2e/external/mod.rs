//! Externally managed members. Their ports are fixed, so parallel tests must not share a host: `static_pods` uses
//! the nodes, and `faults` the control plane.

mod faults;
mod hosts;
mod load;
mod power_loss;
mod static_pods;
mod validation;
