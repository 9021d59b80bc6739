//! Cluster properties.

use crate::prelude::*;

fn set(fixture: &mut Fixture, properties: Value) {
    fixture.edit(json!({"config": {"cluster": properties}}));
    fixture.run();
}

#[test]
fn properties_are_set_once_restored_and_reset() {
    let mut fixture = Fixture::running(json!({}));
    set(&mut fixture, json!({"a": 1, "b": 2}));
    fixture.wait(30);
    assert_eq!((fixture.patches.len(), fixture.slot()), (1, None));

    fixture.nodes.values_mut().for_each(|node| node.config.config_version += 1);
    fixture.run();
    set(&mut fixture, json!({"a": 1}));
    let (again, reset) =
        (json!({"upsert": {"a": 1, "b": 2}, "remove": []}), json!({"upsert": {"a": 1}, "remove": ["b"]}));
    assert_eq!(json!(fixture.patches[1..]), json!([again, reset]));

    fixture.node("rp-1").config.config_version -= 1;
    fixture.run();
    fixture.says("Ready", "False/ApplyingConfig", "rp-1 to apply");
}

#[test]
fn only_brokers_that_ask_are_restarted_and_only_once() {
    let mut fixture = Fixture::running(json!({}));
    fixture.node("rp-1").config.restart = true;
    fixture.run();
    assert_eq!(fixture.brokers(|broker| broker.spec.restart_config_version.is_some()), ["rp-1"]);
    assert_eq!(fixture.granted(), ["rp-1"]);
    fixture.start("rp-1");
    // Redpanda is late to take the request back.
    fixture.node("rp-1").config.restart = true;
    fixture.wait(30);
    assert_eq!(fixture.slot(), None);
    fixture.says("Ready", "False/ApplyingConfig", "needs a restart");
}

#[test]
fn a_refusal_is_reported() {
    let mut fixture = Fixture::running(json!({}));
    fixture.edit(json!({"config": {"cluster": {"a": 1}}}));
    fixture.plan(Freshness::Recent).steps.into_iter().for_each(|step| fixture.apply(step));
    fixture.failure = Some((Reason::ConfigRejected, "a: Unknown property"));
    fixture.cluster.status = Some(fixture.plan(Freshness::Recent).status);
    fixture.says("Ready", "False/ConfigRejected", "a: Unknown property");

    fixture.node("rp-2").config.unknown.push("a".into());
    fixture.run();
    fixture.says("Ready", "False/ConfigRejected", "rp-2 does not accept");
}

#[test]
fn no_property_locks_the_controller_out() {
    let mut fixture = Fixture::running(json!({}));
    set(&mut fixture, json!({"admin_api_require_auth": true}));
    fixture.says("Ready", "False/ConfigRejected", "set spec.auth");
    assert!(fixture.patches.is_empty());

    fixture.probes.superuser = Some(Superuser { name: "admin".into(), password_has_colon: false });
    fixture.edit(json!({"auth": {"secretRef": {"name": "user"}}}));
    set(&mut fixture, json!({"superusers": ["ann"]}));
    set(&mut fixture, json!({}));
    let kept = json!({"upsert": {"superusers": ["ann", "admin"]}, "remove": []});
    assert_eq!(json!(fixture.patches), json!([kept, {"upsert": {}, "remove": []}]));
}

#[test]
fn a_secret_property_is_set_but_kept_out_of_the_config_map_and_status() {
    let fixture =
        Fixture::running(json!({"config": {"cluster": {"cloud_storage_secret_key": "hunter2", "a": 1}}}));
    assert!(json!(fixture.patches).to_string().contains("hunter2"));
    assert!(
        !json!([fixture.objects.config_maps, fixture.objects.brokers, fixture.cluster.status])
            .to_string()
            .contains("hunter2")
    );
    let bootstrap = &fixture.objects.config_maps[0].data.as_ref().unwrap()["bootstrap.yaml"];
    assert_eq!(
        serde_json::from_str::<Value>(bootstrap).unwrap(),
        json!({"a": 1, "default_topic_replications": 3})
    );
}

#[test]
fn tiered_storage_does_not_start_without_its_keys() {
    for (other, starts_with_it) in [("cloud_storage_secret_key", false), ("cloud_storage_region", true)] {
        let fixture =
            Fixture::running(json!({"config": {"cluster": {"cloud_storage_enabled": true, other: "x"}}}));
        let bootstrap = &fixture.objects.config_maps[0].data.as_ref().unwrap()["bootstrap.yaml"];
        assert_eq!(bootstrap.contains("cloud_storage"), starts_with_it);
        assert_eq!(fixture.patches[0].upsert.len(), 2);
    }
}
