//! What the controllers act on.

pub mod api;
pub mod kubelet;
pub mod redpanda;
