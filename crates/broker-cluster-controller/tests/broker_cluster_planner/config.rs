//! Cluster properties.

use crate::prelude::*;

fn set(rig: &mut Rig, properties: Value) {
    rig.edit(json!({"config": {"cluster": properties}}));
    rig.run();
}

#[test]
fn properties_are_set_once_put_back_and_reset() {
    let mut rig = Rig::running(json!({}));
    set(&mut rig, json!({"a": 1, "b": 2}));
    rig.wait(30);
    assert_eq!((rig.patches.len(), rig.slot()), (1, None));

    rig.nodes.values_mut().for_each(|node| node.config.config_version += 1);
    rig.run();
    set(&mut rig, json!({"a": 1}));
    let (again, reset) =
        (json!({"upsert": {"a": 1, "b": 2}, "remove": []}), json!({"upsert": {"a": 1}, "remove": ["b"]}));
    assert_eq!(json!(rig.patches[1..]), json!([again, reset]));

    rig.node("rp-1").config.config_version -= 1;
    rig.run();
    rig.says("Ready", "False/ApplyingConfig", "rp-1 to take");
}

#[test]
fn only_brokers_that_ask_are_restarted_and_only_once() {
    let mut rig = Rig::running(json!({}));
    rig.node("rp-1").config.restart = true;
    rig.run();
    assert_eq!(rig.brokers(|broker| broker.spec.restart_config_version.is_some()), ["rp-1"]);
    assert_eq!(rig.granted(), ["rp-1"]);
    rig.start("rp-1");
    // Redpanda is late to take the request back.
    rig.node("rp-1").config.restart = true;
    rig.wait(30);
    assert_eq!(rig.slot(), None);
    rig.says("Ready", "False/ApplyingConfig", "needs a restart");
}

#[test]
fn a_refusal_is_reported() {
    let mut rig = Rig::running(json!({}));
    rig.edit(json!({"config": {"cluster": {"a": 1}}}));
    rig.plan(Freshness::Recent).steps.into_iter().for_each(|step| rig.apply(step));
    rig.failure = Some((Reason::ConfigRejected, "a: Unknown property"));
    rig.cluster.status = Some(rig.plan(Freshness::Recent).status);
    rig.says("Ready", "False/ConfigRejected", "a: Unknown property");

    rig.node("rp-2").config.unknown.push("a".into());
    rig.run();
    rig.says("Ready", "False/ConfigRejected", "rp-2 does not accept");
}

#[test]
fn no_property_locks_the_controller_out() {
    let mut rig = Rig::running(json!({}));
    set(&mut rig, json!({"admin_api_require_auth": true}));
    rig.says("Ready", "False/ConfigRejected", "set spec.auth");
    assert!(rig.patches.is_empty());

    rig.survey.superuser = Some(Superuser { name: "admin".into(), password_has_colon: false });
    rig.edit(json!({"auth": {"secretRef": {"name": "user"}}}));
    set(&mut rig, json!({"superusers": ["ann"]}));
    set(&mut rig, json!({}));
    let kept = json!({"upsert": {"superusers": ["ann", "admin"]}, "remove": []});
    assert_eq!(json!(rig.patches), json!([kept, {"upsert": {}, "remove": []}]));
}

#[test]
fn a_secret_property_is_set_but_kept_out_of_the_config_map_and_status() {
    let rig = Rig::running(json!({"config": {"cluster": {"cloud_storage_secret_key": "hunter2", "a": 1}}}));
    assert!(json!(rig.patches).to_string().contains("hunter2"));
    assert!(
        !json!([rig.objects.config_maps, rig.objects.brokers, rig.cluster.status])
            .to_string()
            .contains("hunter2")
    );
    let bootstrap = &rig.objects.config_maps[0].data.as_ref().unwrap()["bootstrap.yaml"];
    assert_eq!(
        serde_json::from_str::<Value>(bootstrap).unwrap(),
        json!({"a": 1, "default_topic_replications": 3})
    );
}

#[test]
fn tiered_storage_does_not_start_without_its_keys() {
    for (other, starts_with_it) in [("cloud_storage_secret_key", false), ("cloud_storage_region", true)] {
        let rig = Rig::running(json!({"config": {"cluster": {"cloud_storage_enabled": true, other: "x"}}}));
        let bootstrap = &rig.objects.config_maps[0].data.as_ref().unwrap()["bootstrap.yaml"];
        assert_eq!(bootstrap.contains("cloud_storage"), starts_with_it);
        assert_eq!(rig.patches[0].upsert.len(), 2);
    }
}
