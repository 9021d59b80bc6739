//! Creating a cluster.

use std::sync::Arc;

use crate::prelude::*;

fn created(spec: Value) -> Fixture {
    let mut fixture = Fixture::new(spec);
    fixture.run();
    fixture
}

fn seeds(fixture: &Fixture, name: &str) -> String {
    fixture.objects.config_maps[0].data.as_ref().unwrap()[&format!("{name}.seeds")].clone()
}

#[test]
fn founders_share_their_seeds_and_are_taken_off_their_own_once_the_cluster_has_formed() {
    let mut fixture = created(json!({"replicas": 2}));
    let address = |index| json!({"address": format!("rp-{index}.rp.ns.svc.corp.example."), "port": 33145});
    for index in [0, 1] {
        let node = &fixture.file(&format!("rp-{index}"))["redpanda"];
        assert_eq!(node["seed_servers"], json!([{"host": address(0)}, {"host": address(1)}]));
        assert_eq!(
            (&node["advertised_rpc_api"], &node["empty_seed_starts_cluster"]),
            (&address(index), &json!(false))
        );
    }
    assert_eq!(seeds(&fixture, "rp-0"), "");
    fixture.start_all();
    fixture.run();
    assert_eq!(seeds(&fixture, "rp-0"), "rp-1.rp.ns.svc.corp.example.:33145");
    assert_eq!(seeds(&Fixture::running(json!({"replicas": 1})), "rp-0"), "rp.ns.svc.corp.example.:33145");
}

#[test]
fn lowering_replicas_unblocks_a_bootstrap() {
    let mut fixture = created(json!({"progressDeadlineSeconds": 5}));
    fixture.wait(6);
    fixture.says("Available", "False/BootstrapFailed", "rp-2: its own words");
    fixture.edit(json!({"replicas": 1}));
    fixture.run();
    assert_eq!(fixture.file("rp-0")["redpanda"]["seed_servers"].as_array().unwrap().len(), 1);
    assert_eq!(fixture.leaving(), NONE);
}

#[test]
fn listeners_follow_the_services_family_and_no_broker_comes_before_it() {
    let mut fixture = Fixture::new(json!({"clusterDomain": "k8s.test."}));
    fixture.plan(Freshness::Recent).steps.into_iter().for_each(|step| fixture.apply(step));
    assert!(fixture.objects.brokers.is_empty());
    Arc::make_mut(&mut fixture.objects.services[0]).spec.as_mut().unwrap().ip_families =
        Some(vec!["IPv6".into()]);
    fixture.run();
    let node = &fixture.file("rp-0")["redpanda"];
    assert_eq!(
        [&node["rpc_server"], &node["admin"][0], &node["kafka_api"][0]].map(|it| &it["address"]),
        ["::"; 3]
    );
    assert_eq!(node["advertised_kafka_api"][0]["address"], "rp-0.rp.ns.svc.k8s.test.");
}

#[test]
fn a_pools_settings_override_the_clusters() {
    let container = |fields: Value| json!({"spec": {"containers": [fields]}});
    let fixture = created(json!({
        "image": "example.com:5000/redpanda",
        "config": {"node": {"rack": "a", "text": "\"$(HOME)\"\n: #"}, "sections": {"rpk": {"additional_start_flags": ["--x"]}}},
        "podTemplate": container(json!({"name": "redpanda", "env": [{"name": "A", "value": "1"}]})),
        "pools": [{
            "name": "big", "replicas": 1, "storage": {"size": "1Ti"}, "nodeConfig": {"rack": "b"},
            "resources": {"limits": {"cpu": 4, "memory": "10Gi"}},
            "podTemplate": container(json!({"name": "redpanda", "env": [{"name": "A", "value": "2"}]})),
        }],
    }));
    let (plain, big) = (fixture.file("rp-0"), fixture.file("rp-big-0"));
    assert_eq!((&plain["redpanda"]["rack"], &big["redpanda"]["rack"]), (&json!("a"), &json!("b")));
    assert_eq!(big["redpanda"]["text"], "\"$(HOME)\"\n: #");
    let flags = json!(["--memory=9216M", "--reserve-memory=0M", "--smp=4", "--x"]);
    assert_eq!(
        (&big["rpk"]["overprovisioned"], &big["rpk"]["additional_start_flags"]),
        (&json!(false), &flags)
    );
    assert_eq!(plain["rpk"]["overprovisioned"], true);

    let spec = json!(fixture.broker("rp-big-0").spec);
    let containers = spec["podTemplate"]["spec"]["containers"].as_array().unwrap();
    assert_eq!((containers.len(), &containers[0]["image"]), (1, &json!("example.com:5000/redpanda:v25.2.1")));
    assert_eq!(*containers[0]["env"].as_array().unwrap().last().unwrap(), json!({"name": "A", "value": "2"}));
    assert_eq!(spec["storage"]["volumeClaimTemplates"][0]["spec"]["resources"]["requests"]["storage"], "1Ti");
}

#[test]
fn an_invalid_spec_is_reported_and_reaches_no_broker() {
    for (fields, named) in [
        (json!({"image": "redpanda:v25.2.10"}), "spec.version 25.2.1 would have no effect"),
        (json!({"image": "redpanda@sha256:00"}), "spec.version 25.2.1 would have no effect"),
        (json!({"storage": {"size": "10Gi"}}), "datadir-rp-0 cannot shrink. Set it back to 20Gi"),
        (json!({"config": {"node": {"node_id": 1}}}), "node_id"),
        (json!({"config": {"sections": {"redpanda": {}}}}), "spec.config.node"),
        (json!({"config": {"sections": {"rpk": "fast"}}}), "must be an object"),
        (json!({"podTemplate": {"spec": {"nodeSelektor": {}}}}), "nodeSelektor"),
        (json!({"podTemplate": {"spec": {"tolerations": 1}}}), "invalid type"),
        (json!({"podTemplate": {"spec": {"hostname": "a"}}}), "hostname"),
        (
            json!({"podTemplate": {"spec": {"containers": [{"name": "broker"}]}}}),
            "main container is redpanda",
        ),
        (json!({"podTemplate": {"metadata": {"labels": {"quorate.io/cluster": "a"}}}}), "quorate.io/cluster"),
        (
            json!({"podTemplate": {"metadata": {"annotations": {"quorate.io/node-config": ""}}}}),
            "spec.config",
        ),
    ] {
        let mut fixture = Fixture::running(json!({"replicas": 1}));
        let before = fixture.broker("rp-0").spec.clone();
        fixture.edit(fields);
        fixture.run();
        fixture.says("Ready", "False/ConfigRejected", named);
        assert_eq!(fixture.broker("rp-0").spec, before);
    }
}

#[test]
fn unusable_credentials_or_leftover_brokers_block_the_bootstrap() {
    let mut fixture = Fixture::new(json!({"auth": {"secretRef": {"name": "user"}}}));
    fixture.probes.superuser = Some(Superuser { name: "admin".into(), password_has_colon: true });
    fixture.run();
    fixture.says("Ready", "False/CredentialsInvalid", "colon");
    assert!(fixture.objects.brokers.is_empty());

    let mut fixture = Fixture::running(json!({}));
    (fixture.cluster.metadata.uid, fixture.cluster.status) = (Some("second".into()), None);
    fixture.run();
    fixture.says("Ready", "False/WaitingForCleanup", "rp-0");
    assert!(fixture.status().cluster_uuid.is_none() && fixture.plan(Freshness::Fresh).steps.is_empty());
}

#[test]
fn orphaned_brokers_are_taken_over_with_their_claims_and_no_roll() {
    let mut fixture = Fixture::running(json!({}));
    (fixture.cluster.metadata.uid, fixture.cluster.status) = (Some("second".into()), None);
    for name in ["rp-0", "rp-1", "rp-2"] {
        fixture.broker_mut(name).metadata.owner_references = None;
    }
    let storage = BrokerStorage::new(Vec::new(), vec![ExistingClaim { name: "old".into(), volume: None }]);
    fixture.broker_mut("rp-1").spec.storage = storage.clone();
    fixture.wait(30);
    fixture.says("Ready", "True/QuorumHealthy", "");
    assert_eq!(json!(fixture.broker("rp-1").metadata.owner_references)[0]["uid"], "second");
    assert_eq!(fixture.broker("rp-1").spec.storage, storage);
}

#[test]
fn a_tag_may_repeat_the_version() {
    for image in ["redpanda:25.2.1", "a:5000/redpanda:v25.2.1-fips", "redpanda:v25.2.1@sha256:00"] {
        let fixture = created(json!({"image": image}));
        assert_eq!(json!(fixture.broker("rp-0").spec.pod_template)["spec"]["containers"][0]["image"], image);
    }
}

#[test]
fn a_cluster_that_has_grown_finds_its_founders_again_without_status() {
    let mut fixture = Fixture::running(json!({"replicas": 1}));
    fixture.edit(json!({"replicas": 2}));
    fixture.run();
    fixture.start_all();
    fixture.cluster.status = None;
    fixture.wait(30);
    fixture.says("Ready", "True/QuorumHealthy", "2 of 2");

    // The policy `orphan` leaves only the Pods.
    let annotations = fixture.broker("rp-0").spec.pod_template.metadata.annotations.clone();
    Arc::make_mut(&mut fixture.objects.pods[0]).metadata.annotations = Some(annotations.clone());
    (fixture.cluster.status, fixture.objects.brokers) = (None, Vec::new());
    fixture.plan(Freshness::Recent).steps.into_iter().for_each(|step| fixture.apply(step));
    assert_eq!(fixture.broker("rp-0").spec.pod_template.metadata.annotations, annotations);
}

#[test]
fn pods_that_have_only_just_become_ready_are_not_reported_as_unreachable() {
    let mut fixture = created(json!({}));
    fixture.start_all();
    fixture.nodes.values_mut().for_each(|node| node.error = Some(Error::Timeout));
    fixture.observe();
    for pod in &mut fixture.objects.pods {
        let ready = &mut Arc::make_mut(pod).status.as_mut().unwrap().conditions.as_mut().unwrap()[0];
        ready.last_transition_time = serde_json::from_value(json!(fixture.now)).unwrap();
    }
    for reason in ["Bootstrapping", "Unreachable"] {
        assert_eq!(fixture.plan(Freshness::Recent).status.conditions[0].reason, reason);
        fixture.now += std::time::Duration::from_secs(5);
    }
}
