//! The settings that an adopted cluster needs.

use std::sync::Arc;

use quorate_core::broker_cluster::Effective;
use quorate_pods::{Edition, RenderContext};

use crate::prelude::*;

#[test]
fn a_broker_of_the_last_release_is_not_restarted_until_its_spec_changes() {
    let (secret, node) = (json!({"secretRef": {"name": "s"}}), json!({"rack": "{pod}"}));
    let mut fixture = Fixture::running(json!({"tls": {"admin": secret}, "config": {"node": node}}));
    let (effective, founders) =
        (Effective::new("rp", &fixture.cluster.spec, 1), fixture.status().founders.clone());
    let context = RenderContext::new("rp", "ns", &effective, "corp.example");
    let context = RenderContext { edition: Edition::First, founders: &founders, ..context };
    for (name, index) in founders.iter().zip(0..) {
        fixture.broker_mut(name).spec = quorate_pods::broker_spec(&context, None, index).unwrap();
        fixture.start(name);
    }
    fixture.status().defaults_version = None;
    assert_eq!(fixture.roll(60), NONE);
    assert_eq!(fixture.broker("rp-1").spec.checksum(), "78aa70edd1ba");
    assert_eq!((fixture.status().defaults_version, fixture.objects.secrets.len()), (Some(1), 0));

    fixture.edit(json!({"version": "25.2.2"}));
    assert_eq!(fixture.roll(60).len(), 3);
    assert_eq!(fixture.container("rp-1")["resources"]["requests"]["memory"], "2276Mi");
    assert_eq!(fixture.file("rp-1")["redpanda"]["kafka_api_tls"], Value::Null);
}

#[test]
fn per_broker_settings_name_the_pod_and_roll_only_their_broker() {
    let outside = |address| json!({"advertised_kafka_api": [{"name": "out", "address": address, "port": 1}]});
    let all = json!({
        "nodeConfig": outside("{pod}.example.com"),
        "sections": {"pandaproxy": {"a": "{pod}"}},
        "podTemplate": {"metadata": {"labels": {"pod": "{pod}"}}},
    });
    let mut fixture = Fixture::running(json!({"perBroker": [all]}));
    assert_eq!(fixture.file("rp-2")["pandaproxy"]["a"], "rp-2");
    assert_eq!(fixture.broker("rp-2").spec.pod_template.metadata.labels["pod"], "rp-2");

    fixture.edit(json!({"perBroker": [all, {"name": "rp-1", "nodeConfig": outside("other")}]}));
    fixture.run();
    let addresses = ["rp-0", "rp-1"]
        .map(|pod| fixture.file(pod)["redpanda"]["advertised_kafka_api"][1]["address"].take());
    assert_eq!(addresses, ["rp-0.example.com", "other"]);
    assert_eq!(fixture.brokers(|broker| broker.status.as_ref().unwrap().needs_grant.is_some()), ["rp-1"]);

    fixture.edit(json!({"perBroker": [{"name": "rp-1", "nodeConfig": {"node_id": 1}}]}));
    fixture.run();
    fixture.says("Ready", "False/ConfigRejected", "node_id");
}

#[test]
fn the_admin_api_may_get_more_listeners_but_its_own_is_fixed() {
    let admin = |name: Value| json!({"config": {"node": {"admin": [{"name": name, "port": 9645}]}}});
    let mut fixture = Fixture::running(admin(json!("out")));
    let listeners = &fixture.file("rp-0")["redpanda"]["admin"];
    assert_eq!((&listeners[0]["port"], &listeners[1]["port"]), (&json!(9644), &json!(9645)));
    for name in [json!("internal"), Value::Null] {
        fixture.edit(admin(name));
        fixture.run();
        fixture.says("Ready", "False/ConfigRejected", "admin is managed");
    }
}

#[test]
fn the_services_the_probe_and_the_advertised_address_follow_the_kafka_port() {
    let fixture =
        Fixture::running(json!({"config": {"node": {"kafka_api": [{"name": "internal", "port": 9092}]}}}));
    assert_eq!(fixture.service("rp-client")["spec"]["ports"][0]["port"], 9092);
    assert_eq!(fixture.file("rp-0")["redpanda"]["advertised_kafka_api"][0]["port"], 9092);
    assert_eq!(fixture.container("rp-0")["readinessProbe"]["tcpSocket"]["port"], 9092);
}

#[test]
fn a_kept_service_is_recreated_and_otherwise_left_alone() {
    let labels = json!({"app.kubernetes.io/instance": "release"});
    let spec = json!({"clusterIP": "10.96.0.9", "ports": [{"name": "http", "port": 8082}]});
    let headless = json!({"name": "rp", "spec": {"ports": spec["ports"]}});
    let mut fixture = Fixture::running(
        json!({"keptServices": [{"name": "rp-out", "labels": labels, "spec": spec}, headless]}),
    );
    assert_eq!(fixture.service("rp")["spec"]["ports"].as_array().unwrap().len(), 4);

    Arc::make_mut(&mut fixture.objects.services[2]).spec = None;
    fixture.run();
    assert_eq!(fixture.service("rp-out")["spec"], Value::Null);
    fixture.objects.services.clear();
    fixture.run();
    let back = fixture.service("rp-out");
    assert_eq!(
        (&back["spec"], &back["metadata"]["labels"]["app.kubernetes.io/instance"]),
        (&spec, &json!("release"))
    );

    fixture.edit(json!({"keptServices": [{"name": "rp-out", "spec": {"prots": []}}]}));
    fixture.run();
    fixture.says("Ready", "False/ConfigRejected", "unknown field .prots");
}

#[test]
fn the_old_selector_is_kept_until_every_pod_is_adopted() {
    let old = json!({"old": "owner"});
    let mut fixture = Fixture::new(json!({"keptServices": [{"name": "rp", "spec": {"selector": old}}]}));
    fixture.run();
    fixture.start("rp-0");
    fixture.run();
    assert_eq!(fixture.service("rp")["spec"]["selector"], old);
    fixture.start_all();
    fixture.run();
    assert_eq!(fixture.service("rp")["spec"]["selector"], json!(names::selector("rp")));
}
