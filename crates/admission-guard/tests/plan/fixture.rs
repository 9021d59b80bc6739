//! A healthy cluster as JSON, for a test to modify.

use k8s_openapi::api::core::v1::Pod;
use quorate_admission_guard::rules::{
    cluster::Cluster, pods::decide, refusal::Refusal, reservation::Reservation,
};
use quorate_core::{
    EtcdCluster,
    broker::{Broker, BrokerSpec, BrokerStorage, PodTemplate},
    broker_cluster::BrokerCluster,
};
use serde_json::{Value, json};

use crate::{at, decode};

pub struct Fixture {
    /// Null for brokers that have none.
    pub cluster: Value,
    pub pods: Vec<Value>,
    pub brokers: Vec<Value>,
}

pub fn pod(store: &str, index: usize) -> Value {
    let name = format!("db-{index}");
    json!({
        "metadata": {"name": name, "uid": format!("uid-{index}"), "creationTimestamp": at(-600), "labels": {
            "app.kubernetes.io/name": store,
            "quorate.io/cluster": "db",
            "quorate.io/member": name,
            "quorate.io/voter": "true",
        }},
        "status": {
            "phase": "Running",
            "conditions": [{"type": "Ready", "status": "True", "lastTransitionTime": at(-500)}],
            "containerStatuses": [{"name": "main", "state": {"running": {}}}],
        },
    })
}

pub fn condition(type_: &str, status: &str, reason: &str, message: &str) -> Value {
    json!([{"type": type_, "status": status, "reason": reason, "message": message, "lastTransitionTime": at(-500)}])
}

fn reports(size: usize) -> Vec<Value> {
    (0..size).map(|index| json!({"name": format!("db-{index}"), "voter": true, "serving": true})).collect()
}

impl Fixture {
    pub fn etcd(size: usize) -> Self {
        Self {
            cluster: json!({"kind": "EtcdCluster", "metadata": {}, "spec": {"replicas": size}, "status": {"members": reports(size)}}),
            pods: (0..size).map(|index| pod("etcd", index)).collect(),
            brokers: Vec::new(),
        }
    }

    pub fn redpanda(size: usize) -> Self {
        let broker = |index| {
            let storage = BrokerStorage::new(Vec::new(), Vec::new());
            let spec = BrokerSpec::new("db", index, PodTemplate::default(), storage);
            json!({"metadata": {}, "spec": spec, "status": {"conditions": condition("Ready", "True", "Ready", "")}})
        };
        Self {
            cluster: json!({"kind": "BrokerCluster", "metadata": {}, "spec": {"replicas": size}, "status": {"brokers": reports(size)}}),
            pods: (0..size).map(|index| pod("redpanda", index)).collect(),
            brokers: (0..size as u32).map(broker).collect(),
        }
    }

    pub fn report(&mut self, index: usize) -> &mut Value {
        let list = if self.brokers.is_empty() { "members" } else { "brokers" };
        &mut self.cluster["status"][list][index]
    }

    pub fn unready(&mut self, index: usize) {
        self.pods[index]["status"]["conditions"][0]["status"] = json!("False");
    }

    pub fn reserve(&mut self, index: usize, seconds_left: i64) {
        self.cluster["status"]["reservation"] = json!({"pod": format!("db-{index}"), "podUID": format!("uid-{index}"), "expires": at(seconds_left)});
    }

    pub fn decide(&self, index: usize) -> Result<Option<Reservation>, Refusal> {
        let pods: Vec<Pod> = self.pods.iter().map(decode).collect();
        let brokers: Vec<Broker> = self.brokers.iter().map(decode).collect();
        let brokers: Vec<_> = brokers.iter().collect();
        let cluster = match self.cluster["kind"].as_str() {
            Some("EtcdCluster") => Cluster::of::<EtcdCluster>(&decode(&self.cluster), &[], at(0)),
            Some(_) => Cluster::of::<BrokerCluster>(&decode(&self.cluster), &brokers, at(0)),
            None => Cluster::standalone(&brokers, None, at(0)),
        };
        cluster.map_or(Ok(None), |cluster| match self.brokers.is_empty() {
            true => decide::<EtcdCluster>(&pods[index], &cluster, &pods, at(0)),
            false => decide::<BrokerCluster>(&pods[index], &cluster, &pods, at(0)),
        })
    }

    /// Whether the Pod may be deleted, and has to reserve the slot for that.
    pub fn reserves(&self, index: usize) -> bool {
        self.decide(index).unwrap().is_some()
    }
}
