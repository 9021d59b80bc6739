//! Externally managed members. Their ports are fixed, so tests that run side by side share no host: `life` has the
//! nodes, and `faults` the control plane.

mod alone;
mod faults;
mod hosts;
mod life;
mod load;
mod validation;
