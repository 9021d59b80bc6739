//! The snapshot controller's decisions, with no API server.
#![cfg(test)]

mod attempts;
mod pods;
mod queue;
mod restored;
mod schedule;

use k8s_openapi::jiff::Timestamp;
use quorate_core::{EtcdCluster, snapshot::EtcdSnapshot};
use quorate_snapshot_controller::snapshot::record;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

fn parse<T: DeserializeOwned>(value: Value) -> T {
    serde_json::from_value(value).unwrap()
}

/// A time of day, on the day that these tests take place.
fn at(time: &str) -> Timestamp {
    format!("2030-01-01T{time}Z").parse().unwrap()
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
