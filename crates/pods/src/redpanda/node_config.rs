//! A broker's `redpanda.yaml`. It is written as JSON, which is valid YAML and needs no special escaping.

use serde_json::{Value, json};

use super::context::RenderContext;
use super::names::{ADMIN, DATA_PATH, KAFKA, LISTENER, RPC};
use super::{listeners, overlays::Overlays, sizing::Sizing, start_flags};
use crate::overlay::merge;

/// Properties that users may not set. They decide a broker's identity, its data directory and how it is
/// reached.
const MANAGED: [&str; 10] = [
    "admin",
    "admin_api_tls",
    "advertised_rpc_api",
    "data_directory",
    "empty_seed_starts_cluster",
    "node_id",
    "node_id_overrides",
    "rpc_server",
    "rpc_server_tls",
    "seed_servers",
];

pub fn render(
    context: &RenderContext,
    pod: &str,
    overlays: &Overlays,
    sizing: &Sizing,
) -> Result<Value, String> {
    let (host, any) = (context.host(pod), context.any_address());
    let seed = |founder: &String| json!({"host": {"address": context.host(founder), "port": RPC.1}});
    let mut node = json!({
        "data_directory": DATA_PATH,
        "empty_seed_starts_cluster": false,
        "seed_servers": context.founders.iter().map(seed).collect::<Vec<_>>(),
        "rpc_server": {"address": any, "port": RPC.1},
        "advertised_rpc_api": {"address": host, "port": RPC.1},
        "kafka_api": [{"name": LISTENER, "address": any, "port": KAFKA.1}],
        "advertised_kafka_api": [{"name": LISTENER, "address": context.client_host(pod), "port": listeners::client_port(context)}],
        "admin": [{"name": LISTENER, "address": any, "port": ADMIN.1}],
    });
    for (listener, _, is_mutual) in context.secured_listeners() {
        let mut tls = listeners::tls(listener, is_mutual);
        if listener == RPC.0 {
            node["rpc_server_tls"] = tls;
        } else {
            tls["name"] = json!(LISTENER);
            node[format!("{listener}_api_tls")] = json!([tls]);
        }
    }
    for overlay in &overlays.node {
        if let Some((property, _)) = overlay.iter().find(|(property, value)| is_managed(property, value)) {
            return Err(format!(
                "The broker property {property} is managed by Quorate; remove it from the spec"
            ));
        }
        merge(&mut node, overlay);
    }

    if overlays.sections.iter().any(|sections| sections.contains_key("redpanda")) {
        return Err("spec.config.sections.redpanda belongs in spec.config.node".into());
    }
    let mut file = json!({"redpanda": node, "rpk": {"overprovisioned": !sizing.has_dedicated_cores}});
    overlays.sections.iter().for_each(|sections| merge(&mut file, sections));
    start_flags::set(&mut file, sizing, &overlays.container(), context.edition)?;
    listeners::complete(&mut file, context, pod)?;
    file.sort_all_objects();
    Ok(file)
}

/// The Admin API may have more listeners beside Quorate's.
fn is_managed(property: &str, value: &Value) -> bool {
    let is_another = |listener: &Value| listener["name"].as_str().is_some_and(|name| name != LISTENER);
    let adds_listeners = matches!(property, "admin" | "admin_api_tls")
        && value.as_array().is_some_and(|listeners| listeners.iter().all(is_another));
    MANAGED.contains(&property) && !adds_listeners
}
