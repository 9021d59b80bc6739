//! BrokerClusters, with both broker controllers and the stand-in for Redpanda.

mod closed;
mod ipv6;
mod operations;
mod roll;
mod scale;
mod secure;
mod start;
pub mod support;
mod validation;

pub use support::Demo;
