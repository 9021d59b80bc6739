use futures::FutureExt;
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use serde_json::{Value, json};

use super::*;

fn pod(namespace: &str, name: &str, owner: &str) -> Value {
    json!({"metadata": {"namespace": namespace, "name": name, "resourceVersion": owner, "labels": {"owner": owner}}})
}

fn packed(cache: &Cache<Pod>, object: Value) -> (Option<String>, Packed) {
    let seen = RawObject::new(serde_json::from_value::<kube::api::DynamicObject>(object).unwrap());
    (Group::Label("owner").of(&seen), lock(&cache.store).pack(&seen))
}

fn put(cache: &Cache<Pod>, object: Value) {
    let (group, packed) = packed(cache, object);
    lock(&cache.store).put(group.as_deref(), packed);
}

fn list(cache: &Cache<Pod>, scope: Option<&str>, objects: Vec<Value>) {
    let listed = objects.into_iter().map(|object| packed(cache, object)).collect();
    lock(&cache.store).replace(scope, listed);
}

#[test]
fn a_reader_is_woken_by_its_own_group_only() {
    let (cache, waker) = (Cache::new(|_| {}), Waker::default());
    assert!(cache.read("ns", "a", &waker).is_empty());
    put(&cache, pod("ns", "p", "b"));
    put(&cache, pod("other", "p", "a"));
    assert!(waker.woken().now_or_never().is_none());
    assert_eq!(cache.find("ns", "p").unwrap().labels()["owner"], "b");

    put(&cache, pod("ns", "p", "a"));
    assert!(waker.woken().now_or_never().is_some());
    assert_eq!(cache.find("ns", "p").unwrap().labels()["owner"], "a");
    assert_eq!((cache.read("ns", "a", &waker).len(), cache.read("ns", "b", &waker).len()), (1, 0));
}

#[test]
fn a_reader_across_namespaces_is_woken_by_its_group_in_any_of_them() {
    let (cache, waker) = (Cache::new(|_| {}), Waker::default());
    put(&cache, pod("x", "p", "a"));
    assert_eq!(cache.read_across("a", &waker).len(), 1);
    put(&cache, pod("y", "p", "b"));
    assert!(waker.woken().now_or_never().is_none());

    put(&cache, pod("y", "p", "a"));
    assert!(waker.woken().now_or_never().is_some());
    assert_eq!(cache.read_across("a", &waker).len(), 2);
    lock(&cache.store).remove("x", "p");
    assert!(waker.woken().now_or_never().is_some());
}

#[test]
fn a_fresh_list_drops_missed_deletions_in_its_namespace_only() {
    let (cache, waker) = (Cache::new(|_| {}), Waker::default());
    list(&cache, None, vec![pod("x", "p", "a"), pod("y", "p", "a")]);
    list(&cache, Some("x"), Vec::new());
    assert_eq!(lock(&cache.store).sweep(), 1);
    assert_eq!(cache.read("y", "a", &waker).len(), 1);
}

#[test]
fn a_fresh_list_wakes_only_the_readers_of_what_has_changed() {
    let (cache, same, changed) = (Cache::new(|_| {}), Waker::default(), Waker::default());
    list(&cache, None, vec![pod("ns", "p", "a"), pod("ns", "q", "b")]);
    cache.read("ns", "a", &same);
    cache.read("ns", "b", &changed);

    // As after a restore of the API server's store, where versions repeat.
    let mut successor = pod("ns", "q", "b");
    successor["metadata"]["uid"] = json!("new");
    list(&cache, None, vec![pod("ns", "p", "a"), successor]);
    assert!(same.woken().now_or_never().is_none() && changed.woken().now_or_never().is_some());
    assert_eq!(cache.uid(&("ns".into(), "q".into())).unwrap(), "new");
}

#[test]
fn objects_come_back_whole_and_in_order_whichever_dictionary_they_were_packed_with() {
    let cache = Cache::<Pod>::new(|pod| pod.spec = None);
    let note = |serial: usize| "é\"".repeat(serial * serial);
    for serial in (0..3 * RECENT).rev().chain(0..3 * RECENT) {
        let mut object = pod("ns", &format!("p{:03}", 3 * RECENT - serial), "a");
        object["metadata"]["annotations"] = json!({"note": note(3 * RECENT - serial)});
        object["metadata"]["managedFields"] = json!([{}]);
        object["spec"] = json!({"containers": []});
        put(&cache, object);
    }
    let pods = cache.peek("ns", "a");
    assert_eq!(pods.len(), 3 * RECENT);
    for (serial, pod) in (1..).zip(pods) {
        assert_eq!(pod.annotations()["note"], note(serial));
        assert!(pod.spec.is_none() && pod.metadata.managed_fields.is_none());
    }
    assert_eq!(lock(&cache.recent).len(), RECENT);
}

#[test]
fn an_object_that_cannot_be_decoded_hides_no_other() {
    let (cache, mut bad) = (Cache::new(|_| {}), pod("ns", "bad", "a"));
    bad["status"] = json!(7);
    list(&cache, None, vec![bad, pod("ns", "good", "a")]);
    assert_eq!(cache.peek("ns", "a"), [cache.find("ns", "good").unwrap()]);
}
