//! The settings that an adopted cluster needs.

use std::sync::Arc;

use kube::ResourceExt;

use crate::prelude::*;

fn file(rig: &Rig, name: &str) -> Value {
    let annotations = &rig.broker(name).spec.pod_template.metadata.annotations;
    serde_json::from_str(&annotations["quorate.io/node-config"]).unwrap()
}

fn service(rig: &Rig, name: &str) -> Value {
    json!(rig.objects.services.iter().find(|service| service.name_any() == name))
}

#[test]
fn a_template_is_the_same_as_in_the_last_release() {
    let (secret, node) = (json!({"secretRef": {"name": "s"}}), json!({"rack": "{pod}"}));
    let rig = Rig::running(json!({"tls": {"admin": secret}, "config": {"node": node}}));
    assert_eq!(rig.broker("rp-1").spec.checksum(), "78aa70edd1ba");
}

#[test]
fn per_broker_settings_name_the_pod_and_roll_only_their_broker() {
    let outside = |address| json!({"advertised_kafka_api": [{"name": "out", "address": address, "port": 1}]});
    let all = json!({
        "nodeConfig": outside("{pod}.example.com"),
        "sections": {"pandaproxy": {"a": "{pod}"}},
        "podTemplate": {"metadata": {"labels": {"pod": "{pod}"}}},
    });
    let mut rig = Rig::running(json!({"perBroker": [all]}));
    assert_eq!(file(&rig, "rp-2")["pandaproxy"]["a"], "rp-2");
    assert_eq!(rig.broker("rp-2").spec.pod_template.metadata.labels["pod"], "rp-2");

    rig.edit(json!({"perBroker": [all, {"name": "rp-1", "nodeConfig": outside("other")}]}));
    rig.run();
    let addresses =
        ["rp-0", "rp-1"].map(|pod| file(&rig, pod)["redpanda"]["advertised_kafka_api"][1]["address"].take());
    assert_eq!(addresses, ["rp-0.example.com", "other"]);
    assert_eq!(rig.brokers(|broker| broker.status.as_ref().unwrap().needs_grant.is_some()), ["rp-1"]);

    rig.edit(json!({"perBroker": [{"name": "rp-1", "nodeConfig": {"node_id": 1}}]}));
    rig.run();
    rig.says("Ready", "False/ConfigRejected", "node_id");
}

#[test]
fn the_admin_api_may_get_more_listeners_but_its_own_is_fixed() {
    let admin = |name: Value| json!({"config": {"node": {"admin": [{"name": name, "port": 9645}]}}});
    let mut rig = Rig::running(admin(json!("out")));
    let listeners = &file(&rig, "rp-0")["redpanda"]["admin"];
    assert_eq!((&listeners[0]["port"], &listeners[1]["port"]), (&json!(9644), &json!(9645)));
    for name in [json!("internal"), Value::Null] {
        rig.edit(admin(name));
        rig.run();
        rig.says("Ready", "False/ConfigRejected", "admin is managed");
    }
}

#[test]
fn the_services_follow_the_kafka_port() {
    let rig = Rig::running(json!({"config": {"node": {"kafka_api": [{"name": "internal", "port": 9092}]}}}));
    assert_eq!(service(&rig, "rp-client")["spec"]["ports"][0]["port"], 9092);
}

#[test]
fn a_kept_service_is_put_back_and_otherwise_left_alone() {
    let labels = json!({"app.kubernetes.io/instance": "release"});
    let spec = json!({"clusterIP": "10.96.0.9", "ports": [{"name": "http", "port": 8082}]});
    let headless = json!({"name": "rp", "spec": {"ports": spec["ports"]}});
    let mut rig =
        Rig::running(json!({"keptServices": [{"name": "rp-out", "labels": labels, "spec": spec}, headless]}));
    assert_eq!(service(&rig, "rp")["spec"]["ports"].as_array().unwrap().len(), 4);

    Arc::make_mut(&mut rig.objects.services[2]).spec = None;
    rig.run();
    assert_eq!(service(&rig, "rp-out")["spec"], Value::Null);
    rig.objects.services.clear();
    rig.run();
    let back = service(&rig, "rp-out");
    assert_eq!(
        (&back["spec"], &back["metadata"]["labels"]["app.kubernetes.io/instance"]),
        (&spec, &json!("release"))
    );

    rig.edit(json!({"keptServices": [{"name": "rp-out", "spec": {"prots": []}}]}));
    rig.run();
    rig.says("Ready", "False/ConfigRejected", "unknown field .prots");
}

#[test]
fn the_old_selector_stands_until_every_pod_is_adopted() {
    let old = json!({"old": "owner"});
    let mut rig = Rig::new(json!({"keptServices": [{"name": "rp", "spec": {"selector": old}}]}));
    rig.run();
    rig.start("rp-0");
    rig.run();
    assert_eq!(service(&rig, "rp")["spec"]["selector"], old);
    rig.start_all();
    rig.run();
    assert_eq!(service(&rig, "rp")["spec"]["selector"], json!(names::selector("rp")));
}
