//! Translates the chart's `redpanda.yaml`, and each broker's live settings, into BrokerCluster settings.

use quorate_pods::{KAFKA, LISTENER, is_secret};
use quorate_redpanda::REDACTED;
use serde_json::{Map, Value, json};

use crate::facts::redpanda::{Chart, Probe, Probes, list};
use crate::model::Plan;

/// Quorate generates these properties, with the same or equivalent values.
const GENERATED: [&str; 9] = [
    "advertised_kafka_api",
    "advertised_rpc_api",
    "data_directory",
    "empty_seed_starts_cluster",
    "node_id",
    "rack",
    "rpc_server",
    "rpc_server_tls",
    "seed_servers",
];
const TLS_FIELDS: [&str; 6] =
    ["name", "enabled", "cert_file", "key_file", "truststore_file", "require_client_auth"];

/// `spec.config`.
pub fn shared(chart: &Chart, live: &Probe, plan: &mut Plan) -> Value {
    let mut sections = chart.file.as_object().cloned().unwrap_or_default();
    sections.remove("config_file");
    let Some(Value::Object(mut node)) = sections.remove("redpanda") else { return json!({}) };
    node.retain(|property, _| !GENERATED.contains(&property.as_str()));
    if node.remove("node_id_overrides").is_some() {
        plan.drop_setting("redpanda.node_id_overrides", "Each broker's ID is on its volume");
    }
    let own = chart.admin().map(|listener| &listener["name"]);
    for property in ["admin", "admin_api_tls"] {
        let others: Vec<_> =
            list(&chart.node()[property]).iter().filter(|it| Some(&it["name"]) != own).collect();
        node.insert(property.into(), if others.is_empty() { Value::Null } else { json!(others) });
    }
    let generated = [
        ("admin_api_tls", chart.tls_of("admin_api_tls", chart.admin())),
        ("rpc_server_tls", chart.node().get("rpc_server_tls")),
    ];
    for (property, tls) in generated {
        let fields = tls.and_then(Value::as_object).into_iter().flat_map(Map::keys);
        for field in fields.filter(|field| !TLS_FIELDS.contains(&field.as_str())) {
            plan.drop_setting(format!("redpanda.{property}.{field}"), "spec.tls has no such field");
        }
    }
    remove_nulls_and_secrets(&mut node, "redpanda.", plan);
    remove_nulls_and_secrets(&mut sections, "", plan);
    let flags = list(&chart.file["rpk"]["additional_start_flags"]).iter().filter_map(Value::as_str);
    if flags.into_iter().any(|flag| flag.starts_with("--smp") || flag.starts_with("--memory")) {
        plan.note(
            "config.sections.rpk.additional_start_flags sets cores and memory. Remove those flags to use \
             spec.resources instead.",
        );
    }
    json!({"node": node, "sections": sections, "cluster": cluster_properties(chart, live, plan)})
}

/// Removes nulls, which would delete a generated field, and secrets, which do not belong in a spec.
fn remove_nulls_and_secrets(fields: &mut Map<String, Value>, path: &str, plan: &mut Plan) {
    fields.retain(|key, value| {
        if value.is_string() && (is_secret(key) || key == "password") {
            let why = "It is a secret. Add it to spec.config yourself, before any Pod is recreated";
            plan.drop_setting(format!("{path}{key}"), why);
            return false;
        }
        if let Value::Object(inner) = value {
            remove_nulls_and_secrets(inner, &format!("{path}{key}."), plan);
        }
        !value.is_null()
    });
}

/// The cluster properties that the release set, with their current values, so that applying them changes nothing.
fn cluster_properties(chart: &Chart, live: &Probe, plan: &mut Plan) -> Map<String, Value> {
    let mut kept = Map::new();
    if chart.properties.is_none() {
        let why = "The release has no file that names them. They stay set in Redpanda, but not in the spec";
        plan.drop_setting("the cluster properties", why);
    }
    for name in chart.properties.iter().flatten() {
        match live.properties.get(name) {
            Some(value) if is_secret(name) || value == REDACTED || name == "superusers" => {
                let why = "It stays set in Redpanda, but not in the spec. Change it with rpk, or name a Secret in config.clusterSecrets";
                plan.drop_setting(format!("the cluster property {name}"), why);
            }
            None => plan.drop_setting(
                format!("the cluster property {name}"),
                "This release of Redpanda does not have it",
            ),
            Some(Value::Null) => {
                plan.drop_setting(format!("the cluster property {name}"), "It has no value in Redpanda")
            }
            Some(value) => drop(kept.insert(name.clone(), value.clone())),
        }
    }
    kept
}

/// `spec.perBroker`: the settings that the chart's init container computes for each Pod. `host` contains `{pod}`.
pub fn per_broker(chart: &Chart, probes: &Probes, host: &str, plan: &mut Plan) -> Vec<Value> {
    let generated = json!({"name": LISTENER, "address": host, "port": KAFKA.1});
    let advertised = |(pod, probe): (&String, &Probe)| {
        let listeners = probe.node.get("advertised_kafka_api").map_or(&[][..], list).iter().map(|listener| {
            let address = listener["address"].as_str().unwrap_or_default().replacen(pod, "{pod}", 1);
            json!({"name": listener["name"], "address": address, "port": listener["port"]})
        });
        listeners.filter(|listener| *listener != generated).collect::<Vec<_>>()
    };
    let all: Vec<_> = probes.iter().map(advertised).collect();
    let is_common = |listener: &&Value| all.iter().all(|own| own.contains(listener));
    let rack = |probe: &Probe| probe.node.get("rack").filter(|rack| rack.is_string()).cloned();
    let settings = |listeners: Vec<&Value>, rack: Option<Value>| {
        let listeners = (!listeners.is_empty()).then(|| ("advertised_kafka_api".into(), json!(listeners)));
        listeners.into_iter().chain(rack.map(|rack| ("rack".into(), rack))).collect::<Map<_, _>>()
    };

    let common = settings(all.iter().take(1).flatten().filter(is_common).collect(), None);
    let mut entries = vec![json!({"nodeConfig": common, "sections": proxy(chart, host, plan)})];
    for ((pod, probe), listeners) in probes.iter().zip(&all) {
        let own = settings(listeners.iter().filter(|it| !is_common(it)).collect(), rack(probe));
        entries.extend((!own.is_empty()).then(|| json!({"name": pod, "nodeConfig": own})));
    }
    if entries.len() > 1 {
        plan.note(
            "The brokers' racks or external addresses are listed by name in spec.perBroker, and no \
             longer follow their nodes. Add an entry for each broker that you add.",
        );
    }
    entries
}

/// The Admin API does not report the HTTP Proxy's advertised addresses. Only the internal one can be derived.
fn proxy(chart: &Chart, host: &str, plan: &mut Plan) -> Value {
    let (section, mut sections) = (&chart.file["pandaproxy"], json!({}));
    let listeners = list(&section["pandaproxy_api"]);
    for listener in listeners.iter().filter(|_| section["advertised_pandaproxy_api"].is_null()) {
        match listener["name"].as_str().unwrap_or_default() {
            LISTENER => {
                let advertised = json!([{"name": LISTENER, "address": host, "port": listener["port"]}]);
                sections = json!({"pandaproxy": {"advertised_pandaproxy_api": advertised}});
            }
            name => plan.drop_setting(
                format!("pandaproxy.advertised_pandaproxy_api of the listener {name}"),
                "It cannot be read. If external consumers use the HTTP Proxy, add it to spec.perBroker",
            ),
        }
    }
    sections
}
