//! Objects for the tests.

use k8s_openapi::{api::core::v1::Pod, jiff::Timestamp};
use quorate_core::{Identity, Layout, Record};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

pub fn at(second: i64) -> Timestamp {
    Timestamp::from_second(second).unwrap()
}

pub fn decode<T: DeserializeOwned>(value: Value) -> T {
    serde_json::from_value(value).unwrap()
}

/// Three members that serve, with changed conditions such as `Available=False/QuorumLost: message`.
pub fn cluster(conditions: &[&str]) -> Value {
    let healthy = [
        "Available=True/QuorumHealthy: ",
        "Progressing=False/Reconciled: ",
        "Degraded=False/QuorumHealthy: ",
        "Ready=True/QuorumHealthy: ",
    ];
    let condition = |text: &&str| {
        let (type_, rest) = text.split_once('=').unwrap();
        let (status, rest) = rest.split_once('/').unwrap();
        let (reason, message) = rest.split_once(": ").unwrap_or((rest, ""));
        let condition = json!({"type": type_, "status": status, "reason": reason, "message": message, "lastTransitionTime": at(0)});
        (type_.to_owned(), condition)
    };
    let conditions: std::collections::BTreeMap<_, _> =
        healthy.iter().chain(conditions).map(condition).collect();
    let member = |serial| json!({"name": format!("db-{serial}"), "id": format!("a{serial}"), "voter": true, "serving": true, "version": "3.6.4"});
    json!({
        "apiVersion": "quorate.io/v1alpha1",
        "kind": "EtcdCluster",
        "metadata": {"namespace": "ns", "name": "db", "generation": 2},
        "spec": {"replicas": 3},
        "status": {
            "observedGeneration": 2,
            "conditions": conditions.values().collect::<Vec<_>>(),
            "readyMembers": 3,
            "leader": "db-1",
            "version": "3.6.4",
            "members": [member(0), member(1), member(2)],
            "database": {"sizeBytes": 100 << 20, "inUseBytes": 50 << 20, "quotaBytes": 400 << 20},
            "volume": {"usedBytes": 300 << 20, "capacityBytes": 900 << 20, "measured": true},
            "clusterID": "c1",
            "clusterToken": "token",
            "incarnation": 4,
        },
    })
}

/// With no quorum, and the controller's advice to recover from a source.
pub fn lost(reason: &str, from: &str) -> Value {
    let message = format!("{reason}: It is down.\n{}", json!({"kind": "EtcdRecovery"}));
    let conditions = ["Available=False", "Degraded=True", "Ready=False"].map(|it| format!("{it}/{message}"));
    let mut cluster = cluster(&conditions.each_ref().map(String::as_str));
    cluster["status"]["readyMembers"] = 0.into();
    cluster["status"]["suggestedRecovery"] = json!({"from": from});
    (0..3).for_each(|index| cluster["status"]["members"][index]["serving"] = false.into());
    cluster
}

/// Adds a continuous backup, which status says has reached revision 90.
pub fn backed_up(mut cluster: Value) -> Value {
    let point = |second: i64| json!({"time": at(second), "revision": second / 10});
    let ranges = json!([{"from": point(100), "to": point(200)}, {"from": point(300), "to": point(900)}]);
    cluster["metadata"]["uid"] = "0123abcd-uid".into();
    cluster["spec"]["backup"] = json!({"continuous": {}, "destination": {"pvc": {"claimName": "backups"}}});
    cluster["status"]["backup"] = json!({"folder": "pvc://backups/ns_db_0123abcd", "ranges": ranges});
    cluster
}

pub fn pod(name: &str) -> Pod {
    let mut pod: Pod = decode(json!({
        "metadata": {"namespace": "ns", "name": name, "uid": format!("uid-{name}"), "labels": {"quorate.io/member": name}},
        "status": {"phase": "Running", "containerStatuses": [
            {"name": "etcd", "image": "", "imageID": "", "ready": true, "restartCount": 0, "state": {"running": {}}},
        ]},
    }));
    Record::new(name, &Identity::default(), &Layout::native("ns", "db", name)).write(&mut pod.metadata);
    pod
}

pub fn snapshot(name: &str, second: i64, cluster_id: &str) -> Value {
    let location = json!({"pvc": {"claimName": "backups", "subPath": name}});
    json!({
        "metadata": {"namespace": "ns", "name": name},
        "spec": {"clusterRef": {"name": "db"}, "destination": location},
        "status": {"phase": "Complete", "startedAt": at(second), "artifact": {
            "uri": format!("pvc://backups/{name}"), "location": location, "sizeBytes": 2048, "checksum": "",
            "revision": second, "clusterID": cluster_id,
        }},
    })
}
