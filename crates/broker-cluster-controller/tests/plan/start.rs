//! The cores, memory and flags that Redpanda starts with.

use crate::prelude::*;

fn created(spec: &Value) -> Fixture {
    let mut fixture = Fixture::new(spec.clone());
    fixture.run();
    fixture
}

fn limits(cpu: Value, memory: Value) -> Value {
    let limits: serde_json::Map<_, _> = [("cpu".into(), cpu), ("memory".into(), memory)]
        .into_iter()
        .filter(|(_, it)| !it.is_null())
        .collect();
    json!({"resources": {"limits": limits}})
}

fn rpk(settings: Value) -> Value {
    json!({"config": {"sections": {"rpk": settings}}})
}

fn container(mut fields: Value) -> Value {
    fields["name"] = json!("redpanda");
    json!({"podTemplate": {"spec": {"containers": [fields]}}})
}

fn args(args: Value) -> Value {
    container(json!({"args": args}))
}

#[test]
fn every_core_has_a_gibibyte_and_no_flag_is_given_twice() {
    let flags = |flags: Value| rpk(json!({"additional_start_flags": flags}));
    let mut developer = limits(json!(2), json!("512Mi"));
    developer["config"] = json!({"node": {"developer_mode": true}});
    for (spec, expected) in [
        (json!({}), "--memory=2048M --reserve-memory=0M --smp=1"),
        (limits(json!(2), json!("2Gi")), "--memory=1843M --reserve-memory=0M --smp=1"),
        (limits(json!(4), Value::Null), "--memory=2048M --reserve-memory=0M --smp=2"),
        (limits(json!("2500m"), json!("16Gi")), "--memory=14745M --reserve-memory=0M --smp=2"),
        (developer, "--memory=460M --smp=1"),
        (
            flags(json!(["--overprovisioned", "--lock-memory=true"])),
            "--memory=2048M --reserve-memory=0M --smp=1",
        ),
        (flags(json!(["--smp", 3, "--memory 3GiB"])), "--memory=3GiB --reserve-memory=0M --smp=3"),
        (rpk(json!({"smp": 2})), "--memory=2048M --reserve-memory=0M --smp=2"),
        (args(json!(["--smp=2", "--memory", "4G"])), "--reserve-memory=0M"),
        (args(json!(["--mode", "dev-container"])), "--memory=2048M --smp=1"),
    ] {
        let rpk = &created(&spec).file("rp-0")["rpk"];
        let flags: Vec<String> = serde_json::from_value(rpk["additional_start_flags"].clone()).unwrap();
        assert_eq!((&*flags.join(" "), &rpk["smp"]), (expected, &Value::Null), "{spec}");
    }
    let rpk = &created(&flags(json!(["--overprovisioned=false", "--lock-memory"]))).file("rp-0")["rpk"];
    assert_eq!([&rpk["overprovisioned"], &rpk["enable_memory_locking"]], [false, true]);
}

#[test]
fn what_cannot_start_is_refused() {
    for (spec, words) in [
        (limits(json!(1), json!("1Gi")), "would get 921 MiB for 1. Give it at least 1138Mi"),
        (container(json!({"resources": {"limits": {"memory": "1Gi"}}})), "would get 921 MiB"),
        (args(json!(["--smp=4"])), "would get 2048 MiB for 4"),
        (args(json!(["--memory=lots"])), "--memory cannot be \"lots\""),
        (rpk(json!({"kafka_api": "a"})), "kafka_api in spec.config.sections must be an object"),
    ] {
        let mut fixture = created(&spec);
        fixture.says("Ready", "False/ConfigRejected", words);
        assert!(fixture.objects.brokers.is_empty());
    }
}

#[test]
fn a_pod_requests_what_redpanda_claims_but_never_more_than_its_limit() {
    let requests = |spec: &Value| created(spec).container("rp-0")["resources"]["requests"].take();
    assert_eq!(requests(&json!({})), json!({"cpu": "250m", "memory": "2276Mi"}));
    assert_eq!(requests(&limits(Value::Null, json!("1200Mi"))), json!({"cpu": "250m"}));
    let container = json!({"name": "redpanda", "resources": {"limits": {"cpu": "100m"}}});
    assert_eq!(
        requests(&json!({"podTemplate": {"spec": {"containers": [container]}}})),
        json!({"memory": "2276Mi"})
    );
}

#[test]
fn rpk_in_the_pod_has_each_listeners_tls() {
    let secret = json!({"name": "s"});
    let tls =
        json!({"admin": {"secretRef": secret}, "kafka": {"secretRef": secret, "requireClientAuth": true}});
    let rpk = &created(&json!({"tls": tls})).file("rp-0")["rpk"];
    let files = json!({"ca_file": "/etc/tls/kafka/ca.crt", "cert_file": "/etc/tls/kafka/tls.crt", "key_file": "/etc/tls/kafka/tls.key"});
    assert_eq!(rpk["kafka_api"], json!({"brokers": ["rp-0.rp.ns.svc.corp.example.:9093"], "tls": files}));
    assert_eq!(
        rpk["admin_api"],
        json!({"addresses": ["rp-0.rp.ns.svc:9644"], "tls": {"ca_file": "/etc/tls/admin/ca.crt"}})
    );
}

#[test]
fn rpk_knows_every_broker_when_its_container_starts_and_scaling_restarts_none() {
    let mut fixture = Fixture::running(json!({"replicas": 1}));
    fixture.edit(json!({"replicas": 2}));
    assert_eq!(fixture.roll(20), NONE);
    assert_eq!(
        fixture.objects.config_maps[0].data.as_ref().unwrap()["admin.hosts"],
        "rp-0.rp.ns.svc:9644,rp-1.rp.ns.svc:9644"
    );
    assert_eq!(fixture.container("rp-0")["env"][1]["name"], "RPK_ADMIN_HOSTS");
}

#[test]
fn the_users_own_pre_stop_hook_replaces_ours() {
    let hook = json!({"preStop": {"exec": {"command": ["true"]}}});
    assert_eq!(created(&container(json!({"lifecycle": hook}))).container("rp-0")["lifecycle"], hook);
}
