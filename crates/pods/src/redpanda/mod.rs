//! Renders a `BrokerCluster`'s spec into each broker's Pod template, `redpanda.yaml` and claim, and into the
//! cluster properties.

mod broker;
mod context;
mod listeners;
mod names;
mod node_config;
mod overlays;
mod pod;
mod properties;
mod sizing;
mod start;
mod start_flags;

pub use broker::{admin, broker_spec};
pub use context::{Advertised, Edition, FOUNDERS, RenderContext};
pub use listeners::{KafkaAccess, http_ports, kafka_port};
pub use names::{
    ADMIN, ADMIN_HOSTS_KEY, BOOTSTRAP_KEY, CONTAINER, DATA_PATH, DATA_VOLUME, EXTERNAL, HTTP_PROXY, KAFKA,
    LISTENER, NODE_IP, POD, RPC, SCHEMA_REGISTRY, SECRETS_KEY, seeds_key,
};
pub use pod::{advertised, founders, image_of};
pub use properties::{MIN_FREE, SUPERUSERS, bootstrap, is_on, is_secret, min_free_bytes, properties};
