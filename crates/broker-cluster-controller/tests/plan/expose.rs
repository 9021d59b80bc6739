//! Access from outside Kubernetes.

use std::sync::Arc;

use kube::ResourceExt;
use quorate_pki::secrets::identity;

use crate::prelude::*;

/// Does what the API server and a load balancer controller do.
fn assign(fixture: &mut Fixture) {
    fixture.run();
    for service in fixture.objects.services.iter_mut().filter(|it| it.name_any().ends_with("-external")) {
        let index: u8 = service.name_any().split('-').nth(1).unwrap().parse().unwrap_or(99);
        let mut changed = json!(service);
        changed["spec"]["ports"][0]["nodePort"] = json!(31_000 + u16::from(index));
        if changed["spec"]["type"] == "LoadBalancer" {
            changed["status"] = json!({"loadBalancer": {"ingress": [{"ip": format!("192.0.2.{index}")}]}});
        }
        *service = Arc::new(serde_json::from_value(changed).unwrap());
    }
    fixture.run();
}

fn exposed(expose: Value) -> Fixture {
    let mut fixture = Fixture::closed(json!({"expose": expose}));
    fixture.run();
    assign(&mut fixture);
    fixture.until_ready()
}

#[test]
fn each_broker_advertises_an_address_that_its_certificate_has() {
    let pattern = json!(["Kafka.Example.com.", "{pod}.example.com"]);
    for (expose, host, port, bootstrap) in [
        (json!({}), "192.0.2.1", 9094, "192.0.2.99:9094"),
        (json!({"hosts": pattern}), "rp-1.example.com", 9094, "kafka.example.com:9094"),
        (
            json!({"type": "NodePort", "hosts": pattern}),
            "rp-1.example.com",
            31_001,
            "kafka.example.com:31099",
        ),
        (json!({"type": "NodePort", "hosts": ["*.example.com", "a.test"]}), "a.test", 31_001, "a.test:31099"),
        (json!({"type": "NodePort"}), "10.0.0.1", 31_001, "10.0.0.0:31000,10.0.0.1:31001,10.0.0.2:31002"),
    ] {
        let mut fixture = exposed(expose);
        assert_eq!(fixture.status().brokers[1].external_address, Some(format!("{host}:{port}")));
        assert_eq!(fixture.secret("rp-redpanda")["external.bootstrap.servers"], bootstrap);
        let secret = quorate_core::named(&fixture.objects.secrets, "rp-redpanda-server-tls").unwrap();
        let covers = |host| identity(secret).unwrap().leaf().covers(host);
        assert!(covers(host) && covers(bootstrap.split(':').next().unwrap()), "{host}");

        let node = &fixture.file("rp-1")["redpanda"];
        let host = if host == "10.0.0.1" { "$(NODE_IP)" } else { host };
        assert_eq!(
            node["advertised_kafka_api"][1],
            json!({"name": "external", "address": host, "port": port})
        );
        assert_eq!(
            (&node["kafka_api"][1]["authentication_method"], &node["kafka_api_tls"][1]["name"]),
            (&json!("sasl"), &json!("external"))
        );
        assert_eq!(fixture.service("rp-1-external")["spec"]["selector"][names::POD_LABEL], "rp-1");
        assert_eq!(fixture.broker("rp-1").spec.pod_template.metadata.labels[names::POD_LABEL], "rp-1");
    }
}

#[test]
fn a_new_broker_waits_for_its_address_and_a_running_one_keeps_its_own() {
    let mut fixture = exposed(json!({}));
    fixture.edit(json!({"replicas": 4}));
    fixture.objects.services.retain(|service| service.name_any() != "rp-1-external");
    assert_eq!((fixture.roll(30).len(), fixture.objects.brokers.len()), (0, 3));
    fixture.says("Ready", "False/ScalingUp", "rp-3-external to get an address");
    assign(&mut fixture);
    fixture.start("rp-3");
    assert_eq!(fixture.roll(30), NONE);
    fixture.says("Ready", "True/QuorumHealthy", "4 of 4");
}

#[test]
fn a_broker_whose_address_has_changed_waits_for_no_window_and_status_has_the_one_in_use() {
    let mut fixture = exposed(json!({}));
    let windows = json!([{"schedule": "0 12 * * *", "duration": "1h"}]);
    fixture.edit(json!({"maintenance": {"windows": windows}}));
    let service = fixture.objects.services.iter_mut().find(|it| it.name_any() == "rp-1-external").unwrap();
    Arc::make_mut(service).status =
        serde_json::from_value(json!({"loadBalancer": {"ingress": [{"ip": "192.0.2.77"}]}})).unwrap();
    fixture.run();
    assert_eq!(fixture.status().brokers[1].external_address.as_deref(), Some("192.0.2.1:9094"));
    assert_eq!(fixture.roll(20), ["rp-1"]);
    assert_eq!(fixture.status().brokers[1].external_address.as_deref(), Some("192.0.2.77:9094"));
}

#[test]
fn annotations_follow_the_spec_and_the_services_go_with_it() {
    let mut fixture = exposed(json!({"annotations": {"dns": "{pod}.example.com", "internal": "true"}}));
    let annotations = |fixture: &Fixture, name| {
        ["dns", "internal"].map(|key| fixture.service(name)["metadata"]["annotations"][key].clone())
    };
    assert_eq!(annotations(&fixture, "rp-0-external"), ["rp-0.example.com", "true"]);
    assert_eq!(annotations(&fixture, "rp-external"), [Value::Null, json!("true")]);
    fixture.edit(json!({"expose": {}}));
    assert_eq!(
        (fixture.roll(20).len(), annotations(&fixture, "rp-0-external")),
        (0, [Value::Null, Value::Null])
    );

    fixture.edit(json!({"expose": null}));
    assert_eq!((fixture.roll(60).len(), fixture.objects.services.len()), (3, 2));
}

#[test]
fn what_would_be_open_or_would_collide_is_refused_and_changes_nothing() {
    let kept = json!([{"name": "rp-external", "spec": {}}]);
    let anonymous = json!({"kafka_api": [{"name": "internal", "authentication_method": "none"}]});
    let listener = json!({"kafka_api": [{"name": "default", "port": 9094}]});
    for (fields, reason, words) in [
        (json!({"config": {"cluster": {"enable_sasl": false}}}), "ExposeRefused", "anonymous"),
        (json!({"perBroker": [{"name": "rp-1", "nodeConfig": anonymous}]}), "ExposeRefused", "anonymous"),
        (json!({"keptServices": kept}), "ExposeRefused", "keptServices"),
        (json!({"pools": [{"name": "a".repeat(52), "replicas": 1}]}), "ExposeRefused", "63 characters"),
        (json!({"config": {"node": listener}}), "ConfigRejected", "port 9094"),
    ] {
        let mut fixture = exposed(json!({}));
        let patches = fixture.patches.len();
        fixture.edit(fields);
        assert_eq!((fixture.roll(20).len(), fixture.patches.len()), (0, patches));
        fixture.says("Ready", &format!("False/{reason}"), words);
    }
    let mut open = Fixture::running(json!({}));
    open.edit(json!({"expose": {}}));
    open.run();
    open.says("Ready", "False/ExposeRefused", "anonymous");
    assert_eq!(open.objects.services.len(), 2);
}
