//! A migration's journal.

use anyhow::Result;
use k8s_openapi::ByteString;
use quorate_migrate::facts::{competing_owner, etcd::Current};
use quorate_migrate::{model::Journal, plan::etcd::rollback};
use serde_json::{from_value, json};

pub fn seeds() -> Result<Vec<Vec<u8>>> {
    let object = |kind| json!({"apiVersion": "v1", "kind": kind, "name": "db-0", "uid": "u"});
    let (pod, entry) = (object("Pod"), json!({"at": "2030-01-01T00:00:00Z", "result": "r"}));
    let steps = json!([
        {"title": "a", "action": "create", "manifest": {"apiVersion": "v1", "kind": "Service", "metadata": {"name": "db"}}},
        {"title": "b", "action": "patch", "object": pod, "patch": {"metadata": {"labels": {"a": "b"}}}, "optional": false},
        {"title": "c", "action": "own", "object": pod, "remove": [], "add": [], "optional": true},
        {"title": "d", "action": "orphan", "object": object("StatefulSet")},
        {"title": "e", "action": "awaitField", "object": pod, "pointer": "/a", "value": 1.5},
    ]);
    let metadata =
        json!({"name": "db", "uid": "u", "labels": {"a": "b"}, "ownerReferences": [object("Etcd")]});
    let originals = ["Pod", "Service"]
        .map(|kind| json!({"apiVersion": "v1", "kind": kind, "metadata": metadata, "spec": {}}));
    let baseline =
        json!({"cluster": "c1", "members": {"db-0": "a1"}, "hasAuth": true, "access": {}, "copies": []});
    let journal = |phase, done: usize| {
        json!({
            "version": 1, "subject": {"kind": "StatefulSet", "name": "db"}, "store": "etcd", "phase": phase,
            "plan": {"origin": "o", "steps": steps, "originals": originals, "pods": [pod], "baseline": baseline},
            "done": vec![&entry; done], "reversal": [steps[1]], "undone": [], "error": "e",
        })
    };
    let journals = [journal("Applying", 2), journal("Applied", 5), journal("RollingBack", 5)];
    Ok(journals.map(|journal| journal.to_string().into_bytes()).into())
}

/// A journal that is accepted has finished no more steps than it has, can be saved, and can be planned from.
pub fn check(input: &[u8]) -> bool {
    let data = json!({"journal.json": ByteString(input.into())});
    let secret = from_value(json!({"metadata": {}, "type": "quorate.io/migration", "data": data})).unwrap();
    let Ok(journal) = Journal::decode(&secret) else { return false };
    let (steps, done) = journal.progress();
    assert!(done.len() <= steps.len());
    let saved = Journal::decode(&journal.encode().unwrap()).unwrap();
    assert_eq!(
        (saved.phase, saved.progress().1, saved.progress().0.len()),
        (journal.phase, done, steps.len())
    );
    _ = competing_owner(&journal);
    _ = rollback(&journal, &Current { objects: journal.plan.originals.clone(), ..Current::default() });
    true
}
