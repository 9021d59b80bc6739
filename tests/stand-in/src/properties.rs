//! Cluster properties: a few of Redpanda's, and the stand-in's own.

use serde_json::{Value, json};

use self::Kind::*;

/// A type, with its default.
#[derive(Clone, Copy)]
pub(crate) enum Kind {
    Flag(bool),
    OptionalFlag,
    Number(i64),
    Text(&'static str),
    Secret,
    List,
}

pub(crate) const NEED_RESTART: [(&str, Kind); 6] = [
    ("cloud_storage_access_key", Text("")),
    ("cloud_storage_secret_key", Secret),
    ("kafka_qdc_enable", Flag(false)),
    ("kafka_qdc_max_latency_ms", Number(80)),
    ("rpc_server_listen_backlog", Number(100)),
    ("storage_read_buffer_size", Number(131_072)),
];

pub(crate) const LIVE: [(&str, Kind); 19] = [
    ("admin_api_require_auth", Flag(false)),
    ("alive_timeout_ms", Number(5000)),
    ("auto_create_topics_enabled", Flag(false)),
    ("default_topic_partitions", Number(1)),
    ("default_topic_replications", Number(1)),
    ("enable_rack_awareness", Flag(false)),
    ("enable_sasl", Flag(false)),
    ("health_monitor_max_metadata_age", Number(10_000)),
    ("kafka_batch_max_bytes", Number(1_048_576)),
    ("kafka_enable_authorization", OptionalFlag),
    ("log_compression_type", Text("producer")),
    ("log_retention_ms", Number(604_800_000)),
    ("log_segment_size", Number(134_217_728)),
    ("raft_learner_recovery_rate", Number(104_857_600)),
    ("storage_min_free_bytes", Number(5_368_709_120)),
    ("superusers", List),
    ("stand_in_drain_ms", Number(500)),
    ("stand_in_move_ms", Number(1000)),
    ("stand_in_recovery_ms", Number(1000)),
];

pub(crate) fn kind(name: &str) -> Option<Kind> {
    LIVE.iter().chain(&NEED_RESTART).find(|(known, _)| *known == name).map(|(_, kind)| *kind)
}

pub fn is_cluster_property(name: &str) -> bool {
    kind(name).is_some()
}

/// Redpanda reads values as YAML, which does not tell `"5"` from `5`.
fn parse(kind: Kind, value: &Value) -> Result<Value, &'static str> {
    let text = value.as_str().map_or_else(|| value.to_string(), Into::into);
    match kind {
        OptionalFlag if value.is_null() => Ok(Value::Null),
        Flag(_) | OptionalFlag => text.parse::<bool>().map(Value::from).map_err(|_| "expected type boolean"),
        Number(_) => text.parse::<i64>().map(Value::from).map_err(|_| "expected type integer"),
        Secret if value.is_null() => Ok(Value::Null),
        Text(_) | Secret if value.is_array() || value.is_object() => Err("expected type string"),
        Text(_) | Secret => Ok(text.into()),
        List if value.is_array() => Ok(value.clone()),
        List if value.is_string() => Ok(json!([text])),
        List => Err("expected type array"),
    }
}

/// Checks a name, and puts the value, if there is one, in its stored form.
pub(crate) fn check(name: &str, value: Option<&mut Value>) -> Result<(), &'static str> {
    let kind = kind(name).ok_or("Unknown property")?;
    if let Some(value) = value {
        *value = parse(kind, value)?;
    }
    Ok(())
}
