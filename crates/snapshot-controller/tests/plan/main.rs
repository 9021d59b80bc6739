//! The snapshot controller's decisions, with no API server.
#![cfg(test)]

mod attempts;
mod continuous;
mod histories;
mod pods;
mod queue;
mod restored;
mod schedule;
mod verify;

use k8s_openapi::jiff::Timestamp;
use quorate_core::EtcdCluster;
use quorate_core::snapshot::{EtcdSnapshot, RestorePoint};
use quorate_snapshot_controller::{agent_pod::Flags, snapshot::record};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

fn parse<T: DeserializeOwned>(value: Value) -> T {
    serde_json::from_value(value).unwrap()
}

/// A time of day, on the day that these tests take place.
fn at(time: &str) -> Timestamp {
    format!("2030-01-01T{time}Z").parse().unwrap()
}

fn point(time: &str, revision: i64) -> RestorePoint {
    RestorePoint { time: at(time), revision }
}

fn agent_flags() -> Flags {
    Flags {
        agent_image: "agent:1".into(),
        agent_pull_policy: "Never".into(),
        agent_resources: Default::default(),
        max_concurrent_snapshots: std::num::NonZeroUsize::MIN,
    }
}

fn destination() -> Value {
    json!({"pvc": {"claimName": "backups", "subPath": "db"}})
}

fn cluster(spec: Value) -> EtcdCluster {
    let metadata = json!({"namespace": "ns", "name": "db", "uid": "cluster"});
    parse(json!({"metadata": metadata, "spec": spec, "status": {"clusterID": "c1"}}))
}

/// As the controller leaves it before its first attempt.
fn snapshot() -> EtcdSnapshot {
    let mut snapshot = request();
    record::update(&mut snapshot);
    snapshot
}

/// As Velero brings it back: its metadata is reset but for the labels and annotations, and it has no status.
fn restore(original: &EtcdSnapshot) -> EtcdSnapshot {
    let mut copy = EtcdSnapshot { status: None, ..original.clone() };
    copy.metadata.uid = Some(format!("f{}", copy.metadata.uid.unwrap_or_default()));
    copy.metadata.creation_timestamp = parse(json!(at("20:00:00")));
    copy
}

fn request() -> EtcdSnapshot {
    parse(json!({
        "metadata": {"namespace": "ns", "name": "one", "uid": "0123abcd-ef", "creationTimestamp": at("12:00:00")},
        "spec": {"clusterRef": {"name": "db"}, "destination": destination()},
    }))
}
