//! A `BrokerCluster`: Redpanda brokers in pools, with their configuration, Services and budget.

mod access;
mod defaults;
mod settings;
mod spec;
mod status;

pub use access::*;
pub use defaults::*;
pub use settings::*;
pub use spec::*;
pub use status::*;
