//! Cluster properties.

use std::sync::Arc;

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
fn the_leader_is_not_restarted_first_for_being_first_to_ask() {
    let mut fixture = Fixture::running(json!({}));
    let ask = |fixture: &mut Fixture, name| {
        let config = &mut fixture.node(name).config;
        (config.restart, config.config_version) = (true, 2);
        fixture.run();
        fixture.granted()
    };
    assert_eq!([ask(&mut fixture, "rp-0"), ask(&mut fixture, "rp-1")], [NONE; 2]);
    assert_eq!(ask(&mut fixture, "rp-2"), ["rp-2"]);
}

#[test]
fn a_refusal_is_reported() {
    let mut fixture = Fixture::running(json!({}));
    fixture.edit(json!({"config": {"cluster": {"a": 1}}}));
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
    let mut fixture =
        Fixture::new(json!({"config": {"cluster": {"cloud_storage_secret_key": "hunter2", "a": 1}}}));
    fixture.run();
    assert_eq!(
        fixture.bootstrap(),
        json!({"a": 1, "default_topic_replications": 3, "storage_min_free_bytes": 1 << 30})
    );
    let fixture = fixture.until_ready();
    assert!(json!(fixture.patches).to_string().contains("hunter2"));
    assert!(
        !json!([fixture.objects.config_maps, fixture.objects.brokers, fixture.cluster.status])
            .to_string()
            .contains("hunter2")
    );
}

#[test]
fn tiered_storage_does_not_start_without_its_keys() {
    for (other, starts_with_it) in [("cloud_storage_secret_key", false), ("cloud_storage_region", true)] {
        let mut fixture =
            Fixture::new(json!({"config": {"cluster": {"cloud_storage_enabled": true, other: "x"}}}));
        fixture.run();
        assert_eq!(fixture.bootstrap().to_string().contains("cloud_storage"), starts_with_it);
        assert_eq!(fixture.until_ready().patches[0].upsert.len(), 2);
    }
}

fn provide(fixture: &mut Fixture, version: &str, value: Option<&str>) {
    let secret = value.map(|value| {
        let metadata = json!({"name": "s3", "uid": "1", "resourceVersion": version});
        let data = json!({"key": k8s_openapi::ByteString(value.into())});
        Arc::new(serde_json::from_value(json!({"metadata": metadata, "data": data})).unwrap())
    });
    fixture.probes.secrets.0.insert("s3".into(), secret);
    fixture.run();
}

#[test]
fn values_from_secrets_go_only_to_the_admin_api_and_follow_the_secret() {
    let from = json!({"name": "s3", "key": "key"});
    let config = json!({"cluster": {"cloud_storage_enabled": true}, "clusterSecrets": {"cloud_storage_azure_shared": from}});
    let mut fixture = Fixture::new(json!({"config": config, "licenseSecretRef": from}));
    provide(&mut fixture, "1", Some("\u{feff}hunter2\r\n"));
    assert!(!fixture.bootstrap().to_string().contains("cloud_storage"));
    let mut fixture = fixture.until_ready();
    provide(&mut fixture, "2", Some("hunter3"));
    let set: Vec<_> =
        fixture.patches.iter().map(|patch| &patch.upsert["cloud_storage_azure_shared"]).collect();
    assert_eq!(json!([set, fixture.licenses]), json!([["hunter2", "hunter3"], ["hunter2", "hunter3"]]));

    fixture.status().applied_config = None;
    fixture.status().applied_license = None;
    let Objects { config_maps, brokers, .. } = &fixture.objects;
    let shown = format!(
        "{}{:?}{:?}",
        json!([config_maps, brokers, fixture.cluster]),
        fixture.probes,
        fixture.plan(Freshness::Fresh).steps
    );
    assert!(shown.contains("LoadLicense") && !shown.contains("hunter") && !shown.contains("104, 117"));

    // A Secret that is gone must not reset its property.
    fixture.run();
    let patches = fixture.patches.len();
    provide(&mut fixture, "3", None);
    fixture.says("Ready", "False/SecretMissing", "cloud_storage_azure_shared: the Secret s3 does not exist");
    assert_eq!(fixture.patches.len(), patches);
}

#[test]
fn a_corrected_secret_reaches_the_crash_counter_of_a_restarting_container() {
    let mut fixture = Fixture::running(json!({"tls": {"kafka": {"secretRef": {"name": "s3"}}}}));
    let mut version = |version| {
        provide(&mut fixture, version, Some("a certificate"));
        fixture.objects.config_maps[0].data.as_ref().unwrap()["secrets.version"].clone()
    };
    assert_ne!(version("1"), version("2"));
    assert!(fixture.container("rp-0")["command"].to_string().contains("$(POD_UID)/$(SECRETS_VERSION)"));
    assert_eq!(fixture.roll(20), NONE);
}

#[test]
fn a_corrected_property_replaces_the_founders_pods_and_later_reaches_no_joiner() {
    let mut fixture = Fixture::closed(json!({"config": {"cluster": {"typo": 1}}}));
    fixture.run();
    let before = fixture.broker("rp-0").spec.checksum();
    set(&mut fixture, json!({"log_retention_ms": 1}));
    assert_ne!(fixture.broker("rp-0").spec.checksum(), before);
    assert_eq!(fixture.bootstrap()["log_retention_ms"], 1);

    let mut fixture = fixture.until_ready();
    set(&mut fixture, json!({"typo": 1}));
    let names: Vec<_> = fixture.bootstrap().as_object().unwrap().keys().cloned().collect();
    let kept = [
        "admin_api_require_auth",
        "default_topic_replications",
        "enable_sasl",
        "storage_min_free_bytes",
        "superusers",
    ];
    assert_eq!(names, kept);
    // A Broker that is recreated takes its Pod back as it is.
    fixture.objects.brokers.remove(0);
    assert_eq!(fixture.roll(30), NONE);
}

#[test]
fn the_space_that_stops_writes_follows_the_smallest_volume_unless_somebody_chose_it() {
    let mut fixture = Fixture::running(json!({"storage": {"size": "5Gi"}}));
    let reserved = |fixture: &mut Fixture| {
        fixture.run();
        fixture.settings.as_ref().unwrap().storage_min_free_bytes >> 20
    };
    fixture.settings = Some(Default::default());
    assert_eq!(reserved(&mut fixture), 256);
    fixture.edit(json!({"storage": {"size": "1Ti"}}));
    assert_eq!(reserved(&mut fixture), 5120);
    fixture.edit(json!({"pools": [{"name": "small", "replicas": 1, "storage": {"size": "128Mi"}}]}));
    assert_eq!(reserved(&mut fixture), 10);

    fixture.settings.as_mut().unwrap().storage_min_free_bytes = 77 << 20;
    assert_eq!(reserved(&mut fixture), 77);
}
