//! Cluster properties: a few of Redpanda's, and the stand-in's own.

use std::collections::BTreeMap;

use quorate_redpanda::{ConfigPatch, Properties, REDACTED};
use serde_json::{Value, json};

use self::Kind::*;
use crate::{Cluster, Refusal};

/// A type, with its default.
#[derive(Clone, Copy)]
enum Kind {
    Flag(bool),
    Number(i64),
    Text(&'static str),
    Secret,
    List,
}

const NEED_RESTART: [(&str, Kind); 5] = [
    ("cloud_storage_secret_key", Secret),
    ("kafka_qdc_enable", Flag(false)),
    ("kafka_qdc_max_latency_ms", Number(80)),
    ("rpc_server_listen_backlog", Number(100)),
    ("storage_read_buffer_size", Number(131_072)),
];

const LIVE: [(&str, Kind); 19] = [
    ("admin_api_require_auth", Flag(false)),
    ("alive_timeout_ms", Number(5000)),
    ("auto_create_topics_enabled", Flag(false)),
    ("default_topic_partitions", Number(1)),
    ("default_topic_replications", Number(1)),
    ("enable_rack_awareness", Flag(false)),
    ("enable_sasl", Flag(false)),
    ("health_monitor_max_metadata_age", Number(10_000)),
    ("kafka_batch_max_bytes", Number(1_048_576)),
    ("log_compression_type", Text("producer")),
    ("log_retention_ms", Number(604_800_000)),
    ("log_segment_size", Number(134_217_728)),
    ("raft_learner_recovery_rate", Number(104_857_600)),
    ("storage_min_free_bytes", Number(5_368_709_120)),
    ("superusers", List),
    ("stand_in_drain_ms", Number(500)),
    ("stand_in_move_ms", Number(1000)),
    ("stand_in_recovery_ms", Number(1000)),
    ("stand_in_restart_probes", Flag(true)),
];

fn kind(name: &str) -> Option<Kind> {
    LIVE.iter().chain(&NEED_RESTART).find(|(known, _)| *known == name).map(|(_, kind)| *kind)
}

/// Redpanda reads values as YAML, which does not tell `"5"` from `5`.
fn parse(kind: Kind, value: &Value) -> Result<Value, &'static str> {
    let text = value.as_str().map_or_else(|| value.to_string(), Into::into);
    match kind {
        Flag(_) => text.parse::<bool>().map(Value::from).map_err(|_| "expected type boolean"),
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

impl Cluster {
    pub fn property(&self, name: &str) -> Value {
        self.config.get(name).cloned().unwrap_or_else(|| match kind(name) {
            Some(Flag(default)) => default.into(),
            Some(Number(default)) => default.into(),
            Some(Text(default)) => default.into(),
            Some(List) => json!([]),
            Some(Secret) | None => Value::Null,
        })
    }

    pub fn number(&self, name: &str) -> i64 {
        self.property(name).as_i64().unwrap_or_default()
    }

    pub fn flag(&self, name: &str) -> bool {
        self.property(name) == true
    }

    /// What `GET /v1/cluster_config` shows.
    pub fn properties(&self, include_defaults: bool) -> Properties {
        let shown = LIVE.iter().chain(&NEED_RESTART);
        let shown = shown.filter(|(name, _)| include_defaults || self.config.contains_key(*name));
        let value = |name, kind| match (kind, self.property(name)) {
            (Secret, Value::String(_)) => REDACTED.into(),
            (_, value) => value,
        };
        shown.map(|&(name, kind)| (name.to_owned(), value(name, kind))).collect()
    }

    pub(crate) fn configure(&mut self, mut patch: ConfigPatch) -> Result<(), Refusal> {
        let upserts = patch.upsert.iter_mut().map(|(name, value)| (name, check(name, Some(value))));
        let removals = patch.remove.iter().map(|name| (name, check(name, None)));
        let faults: BTreeMap<_, _> =
            upserts.chain(removals).filter_map(|(name, checked)| Some((name, checked.err()?))).collect();
        if !faults.is_empty() {
            return Err(Refusal { status: 400, body: json!(faults).to_string() });
        }
        if patch.remove.is_empty() && patch.upsert.iter().all(|(name, value)| self.property(name) == *value) {
            return Ok(());
        }
        let before = NEED_RESTART.map(|(name, _)| self.property(name));
        self.config.append(&mut patch.upsert);
        self.config.retain(|name, _| !patch.remove.contains(name));
        self.config_version += 1;
        if NEED_RESTART.map(|(name, _)| self.property(name)) != before {
            self.restart_version = self.config_version;
        }
        Ok(())
    }
}
