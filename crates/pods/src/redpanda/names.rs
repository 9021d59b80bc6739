//! The ports, names and paths inside a broker's Pod.

use quorate_core::broker::names::{ADMIN_PORT, RPC_PORT};

pub const KAFKA: (&str, u16) = ("kafka", 9093);
pub const ADMIN: (&str, u16) = ("admin", ADMIN_PORT);
pub const RPC: (&str, u16) = ("rpc", RPC_PORT);
/// The Kafka listener of `spec.expose`.
pub const EXTERNAL: (&str, u16) = ("external", 9094);
pub const SCHEMA_REGISTRY: (&str, u16) = ("schema-registry", 8081);
pub const HTTP_PROXY: (&str, u16) = ("http-proxy", 8082);

/// In the user's text, this stands for the name of a broker's Pod.
pub const POD: &str = "{pod}";
/// As an advertised host, this stands for the IP of the broker's node. The kubelet fills it in.
pub const NODE_IP: &str = "$(NODE_IP)";

pub const CONTAINER: &str = "redpanda";
pub const BOOTSTRAP_KEY: &str = "bootstrap.yaml";
/// In the ConfigMap: every broker's Admin API, for rpk.
pub const ADMIN_HOSTS_KEY: &str = "admin.hosts";
/// In the ConfigMap: a hash that changes with any Secret that a broker reads.
pub const SECRETS_KEY: &str = "secrets.version";
/// The Redpanda Helm chart's name, so that its claims are found.
pub const DATA_VOLUME: &str = "datadir";
pub const DATA_PATH: &str = "/var/lib/redpanda/data";
/// The Kafka and Admin API listeners that Quorate sets up.
pub const LISTENER: &str = "internal";

/// The key of a broker's seeds in the ConfigMap.
pub fn seeds_key(pod: &str) -> String {
    format!("{pod}.seeds")
}

pub fn tls_path(listener: &str) -> String {
    format!("/etc/tls/{listener}")
}
