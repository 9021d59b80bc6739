//! A `BrokerCluster`: Redpanda brokers in pools, with their configuration, Services and budget.

mod settings;
mod spec;
mod status;

pub use settings::*;
pub use spec::*;
pub use status::*;
