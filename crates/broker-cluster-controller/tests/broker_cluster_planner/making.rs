//! What a spec is turned into.

use std::sync::Arc;

use crate::prelude::*;

fn made(spec: Value) -> Rig {
    let mut rig = Rig::new(spec);
    rig.run();
    rig
}

fn node_config(rig: &Rig, name: &str) -> Value {
    let annotations = &rig.broker(name).spec.pod_template.metadata.annotations;
    serde_json::from_str(&annotations["quorate.io/node-config"]).unwrap()
}

fn seeds(rig: &Rig, name: &str) -> String {
    rig.objects.config_maps[0].data.as_ref().unwrap()[&format!("{name}.seeds")].clone()
}

#[test]
fn founders_share_their_seeds_and_are_taken_off_their_own_once_the_cluster_has_formed() {
    let mut rig = made(json!({"replicas": 2}));
    let address = |index| json!({"address": format!("rp-{index}.rp.ns.svc.corp.example."), "port": 33145});
    for index in [0, 1] {
        let node = &node_config(&rig, &format!("rp-{index}"))["redpanda"];
        assert_eq!(node["seed_servers"], json!([{"host": address(0)}, {"host": address(1)}]));
        assert_eq!(
            (&node["advertised_rpc_api"], &node["empty_seed_starts_cluster"]),
            (&address(index), &json!(false))
        );
    }
    assert_eq!(seeds(&rig, "rp-0"), "");
    rig.start_all();
    rig.run();
    assert_eq!(seeds(&rig, "rp-0"), "rp-1.rp.ns.svc.corp.example.:33145");
    assert_eq!(seeds(&Rig::running(json!({"replicas": 1})), "rp-0"), "rp.ns.svc.corp.example.:33145");
}

#[test]
fn fewer_replicas_are_a_way_out_of_a_bootstrap_that_cannot_finish() {
    let mut rig = made(json!({"progressDeadlineSeconds": 5}));
    rig.wait(6);
    rig.says("Available", "False/BootstrapFailed", "rp-2: its own words");
    rig.edit(json!({"replicas": 1}));
    rig.run();
    assert_eq!(node_config(&rig, "rp-0")["redpanda"]["seed_servers"].as_array().unwrap().len(), 1);
    assert_eq!(rig.leaving(), NONE);
}

#[test]
fn listeners_follow_the_services_family_and_no_broker_comes_before_it() {
    let mut rig = Rig::new(json!({"clusterDomain": "k8s.test."}));
    rig.plan(Freshness::Recent).steps.into_iter().for_each(|step| rig.apply(step));
    assert!(rig.objects.brokers.is_empty());
    Arc::make_mut(&mut rig.objects.services[0]).spec.as_mut().unwrap().ip_families =
        Some(vec!["IPv6".into()]);
    rig.run();
    let node = &node_config(&rig, "rp-0")["redpanda"];
    assert_eq!(
        [&node["rpc_server"], &node["admin"][0], &node["kafka_api"][0]].map(|it| &it["address"]),
        ["::"; 3]
    );
    assert_eq!(node["advertised_kafka_api"][0]["address"], "rp-0.rp.ns.svc.k8s.test.");
}

#[test]
fn a_pools_settings_lie_over_the_clusters() {
    let container = |fields: Value| json!({"spec": {"containers": [fields]}});
    let rig = made(json!({
        "image": "example.com:5000/redpanda",
        "config": {"node": {"rack": "a", "text": "\"$(HOME)\"\n: #"}, "sections": {"rpk": {"additional_start_flags": ["--x"]}}},
        "podTemplate": container(json!({"name": "redpanda", "env": [{"name": "A", "value": "1"}]})),
        "pools": [{
            "name": "big", "replicas": 1, "storage": {"size": "1Ti"}, "nodeConfig": {"rack": "b"},
            "resources": {"limits": {"cpu": 4, "memory": "10Gi"}},
            "podTemplate": container(json!({"name": "redpanda", "env": [{"name": "A", "value": "2"}]})),
        }],
    }));
    let (plain, big) = (node_config(&rig, "rp-0"), node_config(&rig, "rp-big-0"));
    assert_eq!((&plain["redpanda"]["rack"], &big["redpanda"]["rack"]), (&json!("a"), &json!("b")));
    assert_eq!(big["redpanda"]["text"], "\"$(HOME)\"\n: #");
    let flags = json!(["--smp=4", "--memory=9216M", "--reserve-memory=0M", "--x"]);
    assert_eq!(big["rpk"], json!({"overprovisioned": false, "additional_start_flags": flags}));
    assert_eq!(plain["rpk"]["overprovisioned"], true);

    let spec = json!(rig.broker("rp-big-0").spec);
    let containers = spec["podTemplate"]["spec"]["containers"].as_array().unwrap();
    assert_eq!((containers.len(), &containers[0]["image"]), (1, &json!("example.com:5000/redpanda:v25.2.1")));
    assert_eq!(containers[0]["env"][1], json!({"name": "A", "value": "2"}));
    assert_eq!(spec["storage"]["volumeClaimTemplates"][0]["spec"]["resources"]["requests"]["storage"], "1Ti");
}

#[test]
fn a_mistake_is_named_and_reaches_no_broker() {
    for (fields, named) in [
        (json!({"image": "redpanda:v25.2.10"}), "spec.version 25.2.1 would have no effect"),
        (json!({"image": "redpanda@sha256:00"}), "spec.version 25.2.1 would have no effect"),
        (json!({"storage": {"size": "10Gi"}}), "datadir-rp-0 cannot shrink; set it back to 20Gi"),
        (json!({"config": {"node": {"node_id": 1}}}), "node_id"),
        (json!({"config": {"sections": {"redpanda": {}}}}), "spec.config.node"),
        (json!({"config": {"sections": {"rpk": "fast"}}}), "must be an object"),
        (json!({"podTemplate": {"spec": {"nodeSelektor": {}}}}), "nodeSelektor"),
        (json!({"podTemplate": {"spec": {"tolerations": 1}}}), "invalid type"),
        (json!({"podTemplate": {"spec": {"hostname": "a"}}}), "hostname"),
        (json!({"podTemplate": {"spec": {"containers": [{"name": "broker"}]}}}), "Redpanda's is redpanda"),
        (json!({"podTemplate": {"metadata": {"labels": {"quorate.io/cluster": "a"}}}}), "quorate.io/cluster"),
        (
            json!({"podTemplate": {"metadata": {"annotations": {"quorate.io/node-config": ""}}}}),
            "spec.config",
        ),
    ] {
        let mut rig = Rig::running(json!({"replicas": 1}));
        let before = rig.broker("rp-0").spec.clone();
        rig.edit(fields);
        rig.run();
        rig.says("Ready", "False/ConfigRejected", named);
        assert_eq!(rig.broker("rp-0").spec, before);
    }
}

#[test]
fn nothing_is_founded_on_unusable_credentials_or_an_earlier_clusters_brokers() {
    let mut rig = Rig::new(json!({"auth": {"secretRef": {"name": "user"}}}));
    rig.survey.superuser = Some(Superuser { name: "admin".into(), password_has_colon: true });
    rig.run();
    rig.says("Ready", "False/CredentialsInvalid", "colon");
    assert!(rig.objects.brokers.is_empty());

    let mut rig = Rig::running(json!({}));
    (rig.cluster.metadata.uid, rig.cluster.status) = (Some("second".into()), None);
    rig.run();
    rig.says("Ready", "False/WaitingForCleanup", "rp-0");
    assert!(rig.status().cluster_uuid.is_none() && rig.plan(Freshness::Fresh).steps.is_empty());
}

#[test]
fn orphaned_brokers_are_taken_over_with_their_claims_and_no_roll() {
    let mut rig = Rig::running(json!({}));
    (rig.cluster.metadata.uid, rig.cluster.status) = (Some("second".into()), None);
    for name in ["rp-0", "rp-1", "rp-2"] {
        rig.broker_mut(name).metadata.owner_references = None;
    }
    let storage = BrokerStorage::new(Vec::new(), vec![ExistingClaim { name: "old".into(), volume: None }]);
    rig.broker_mut("rp-1").spec.storage = storage.clone();
    rig.wait(30);
    rig.says("Ready", "True/QuorumHealthy", "");
    assert_eq!(json!(rig.broker("rp-1").metadata.owner_references)[0]["uid"], "second");
    assert_eq!(rig.broker("rp-1").spec.storage, storage);
}

#[test]
fn a_tag_may_repeat_the_version() {
    for image in ["redpanda:25.2.1", "a:5000/redpanda:v25.2.1-fips", "redpanda:v25.2.1@sha256:00"] {
        let rig = made(json!({"image": image}));
        assert_eq!(json!(rig.broker("rp-0").spec.pod_template)["spec"]["containers"][0]["image"], image);
    }
}

#[test]
fn a_cluster_that_has_grown_finds_its_founders_again_without_status() {
    let mut rig = Rig::running(json!({"replicas": 1}));
    rig.edit(json!({"replicas": 2}));
    rig.run();
    rig.start_all();
    rig.cluster.status = None;
    rig.wait(30);
    rig.says("Ready", "True/QuorumHealthy", "2 of 2");

    // The policy `orphan` leaves only the Pods.
    let annotations = rig.broker("rp-0").spec.pod_template.metadata.annotations.clone();
    Arc::make_mut(&mut rig.objects.pods[0]).metadata.annotations = Some(annotations.clone());
    (rig.cluster.status, rig.objects.brokers) = (None, Vec::new());
    rig.plan(Freshness::Recent).steps.into_iter().for_each(|step| rig.apply(step));
    assert_eq!(rig.broker("rp-0").spec.pod_template.metadata.annotations, annotations);
}
