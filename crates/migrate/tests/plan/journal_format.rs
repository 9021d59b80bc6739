//! Journals written by released versions must stay readable. Do not change the JSON in these tests.

use quorate_migrate::model::{Journal, etcd, redpanda};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};

use crate::typed;

#[track_caller]
fn assert_round_trip<T: Serialize + DeserializeOwned>(stored: Value) {
    assert_eq!(json!(typed::<T>(&stored)), stored);
}

#[test]
fn format_1_is_read_and_a_later_format_is_refused() {
    let object = json!({"apiVersion": "apps/v1", "kind": "StatefulSet", "name": "db", "uid": "u"});
    let steps = json!([
        {"title": "", "action": "create", "manifest": {}},
        {"title": "", "action": "patch", "object": object, "patch": {}, "optional": false},
        {"title": "", "action": "patchStatus", "object": object, "patch": {}},
        {"title": "", "action": "own", "object": object, "remove": [], "add": [], "optional": true},
        {"title": "", "action": "orphan", "object": object},
        {"title": "", "action": "staysGone", "object": object},
        {"title": "", "action": "awaitCondition", "object": object, "condition": "Ready"},
        {"title": "", "action": "awaitField", "object": object, "pointer": "/a", "value": null},
        {"title": "", "action": "task", "task": {}},
        {"title": "", "action": "verify"},
    ]);
    let read = |version: u8| {
        let journal = json!({
            "version": version, "subject": {"kind": "StatefulSet", "name": "db"}, "store": "etcd", "phase": "Applying",
            "plan": {"steps": steps}, "done": [{"at": "2030-01-01T00:00:00Z"}],
        });
        let data = json!({"journal.json": k8s_openapi::ByteString(journal.to_string().into())});
        Journal::decode(&typed(
            &json!({"metadata": {"name": "j"}, "type": "quorate.io/migration", "data": data}),
        ))
    };
    assert_eq!(json!(read(1).unwrap().plan.steps), steps);
    assert!(read(2).unwrap_err().to_string().contains("has format 2"));
}

#[test]
fn a_journal_is_written_back_with_the_same_fields() {
    let pod = json!({"apiVersion": "v1", "kind": "Pod", "name": "db-0", "uid": "u"});
    let (step, entry) =
        (json!({"title": "t", "action": "verify"}), json!({"at": "2030-01-01T00:00:00Z", "result": "r"}));
    let plan = json!({
        "origin": "o", "steps": [step], "manifests": [{}], "dropped": [{"setting": "s", "why": "w"}], "notes": ["n"],
        "release": "old", "originals": [{}], "pods": [pod], "baseline": {},
    });
    assert_round_trip::<Journal>(json!({
        "version": 1, "subject": {"kind": "EtcdCluster", "name": "db"}, "store": "redpanda", "phase": "RollingBack",
        "plan": plan, "done": [entry], "reversal": [step, step], "undone": [entry], "error": "e",
    }));
}

#[test]
fn etcd_baselines_and_tasks_keep_their_format() {
    let secret = json!({"in": "secret", "name": "s", "key": "k"});
    let config_map = json!({"in": "configMap", "name": "c", "key": "k"});
    let variable = json!({"in": "variable", "pod": "db-0", "name": "V"});
    let copy = json!({"name": "db-adopted-root", "keys": {"password": [variable]}});
    let access =
        json!({"server": ["db.ns.svc", config_map], "identity": [secret, secret], "password": variable});
    assert_round_trip::<etcd::Baseline>(json!({
        "cluster": "c1", "members": {"db-0": "a1"}, "hasAuth": true, "access": access, "copies": [copy],
    }));
    assert_round_trip::<Vec<etcd::Task>>(json!([{"snapshot": {"pod": "db-0"}}, {"copy": copy}]));
}

#[test]
fn redpanda_baselines_and_tasks_keep_their_format() {
    let (key, copy) =
        (json!({"secret": "s", "key": "k"}), json!({"apiVersion": "v1", "kind": "Secret", "name": "s"}));
    let user = json!({"name": "admin", "password": key});
    assert_round_trip::<redpanda::Baseline>(json!({
        "clusterUuid": "u", "nodes": {"rp-0": 0}, "copies": [copy],
        "oldLogin": {"ca": "ca", "client": null, "user": user},
        "newLogin": {"ca": null, "client": "c", "user": {"name": key, "password": key}},
    }));
    assert_round_trip::<Vec<redpanda::Task>>(json!([{"copy": copy}, {"saveUser": user}, "awaitShadows"]));
}
