use super::*;

fn names(list: &Value) -> Vec<&str> {
    list.as_array().unwrap().iter().map(|item| item["name"].as_str().unwrap()).collect()
}

fn dropped(plan: &Plan) -> Vec<&str> {
    plan.dropped.iter().map(|dropped| dropped.setting.as_str()).collect()
}

/// The `redpanda.yaml` that a broker's next Pod gets.
fn next_file(plan: &Plan, pod: &str) -> Value {
    let template = &created(plan, &format!("Broker {pod}"))["spec"]["podTemplate"];
    serde_json::from_str(template["metadata"]["annotations"]["quorate.io/node-config"].as_str().unwrap())
        .unwrap()
}

#[test]
fn the_next_pod_listens_and_advertises_as_the_present_one_does() {
    let fixture = Fixture::new();
    let plan = fixture.accepted();
    let (file, old) = (next_file(&plan, "rp-1"), &fixture.file["redpanda"]);
    for property in ["admin", "kafka_api", "kafka_api_tls", "rpc_server", "crash_loop_limit"] {
        assert_eq!(file["redpanda"][property], old[property], "{property}");
    }
    assert_eq!(file["redpanda"]["admin_api_tls"][1], old["admin_api_tls"][1]);
    assert_eq!(file["redpanda"]["advertised_kafka_api"], fixture.nodes[1]["advertised_kafka_api"]);
    assert_eq!(file["pandaproxy"]["advertised_pandaproxy_api"][0]["address"], "rp-1.rp.ns.svc.corp.example.");
    for setting in ["additional_start_flags", "overprovisioned", "kafka_api", "admin_api"] {
        assert_eq!(file["rpk"][setting], fixture.file["rpk"][setting], "{setting}");
    }
    assert_eq!(file["schema_registry"], fixture.file["schema_registry"]);
    assert_eq!(
        plan.manifests[0]["spec"]["perBroker"].as_array().unwrap().len(),
        1,
        "a new broker needs no entry"
    );
}

#[test]
fn racks_and_addresses_that_follow_no_rule_are_listed_by_name() {
    let mut fixture = Fixture::new();
    (fixture.nodes[0]["rack"], fixture.nodes[1]["advertised_kafka_api"][1]["address"]) =
        (json!("a"), json!("192.0.2.1"));
    let plan = fixture.accepted();
    for (pod, node) in PODS.into_iter().zip(&fixture.nodes) {
        let next = &next_file(&plan, pod)["redpanda"];
        assert_eq!(
            (&next["rack"], &next["advertised_kafka_api"]),
            (&node["rack"], &node["advertised_kafka_api"])
        );
    }
    assert!(plan.notes.iter().any(|note| note.contains("Add an entry for each broker")));
}

#[test]
fn the_charts_own_containers_are_dropped_and_the_rest_of_the_pod_stays() {
    let plan = Fixture::new().accepted();
    let expected = [
        "pandaproxy.advertised_pandaproxy_api of the listener default",
        "the container redpanda-configurator",
        "the container bootstrap-yaml-envsubst",
        "the lifecycle of the container redpanda",
        "the livenessProbe of the container redpanda",
        "the container sidecar",
        "the ServiceAccount rp",
    ];
    assert_eq!(dropped(&plan), expected);
    let template = &created(&plan, "Broker rp-1")["spec"]["podTemplate"];
    let (meta, spec) = (&template["metadata"], &template["spec"]);
    assert_eq!(
        (names(&spec["initContainers"]), names(&spec["containers"])),
        (vec!["config", "tuning"], vec!["redpanda"])
    );
    assert_eq!(names(&spec["initContainers"][1]["volumeMounts"]), ["config"]);
    assert_eq!(
        names(&spec["volumes"]),
        ["config", "base-config", "tls-admin", "redpanda-default-cert", "redpanda-external-cert"]
    );
    assert_eq!(
        (&spec["tolerations"][0]["key"], &meta["annotations"]["team"]),
        (&json!("streams"), &json!("streams"))
    );
    assert_eq!(meta["labels"]["statefulset.kubernetes.io/pod-name"], "rp-1");
    assert_eq!(spec["containers"][0]["resources"]["limits"]["memory"], "2560Mi");
    assert!(spec["serviceAccountName"].is_null());
    assert_eq!(spec["containers"][0]["lifecycle"], json!({"preStop": {"sleep": {"seconds": 10}}}));
}

#[test]
fn new_pods_need_nothing_from_helm_and_no_secret_is_shown() {
    let mut fixture = Fixture::new();
    fixture.file["schema_registry_client"] = json!({"scram_username": "a", "scram_password": "in-the-file"});
    fixture.bootstrap =
        json!({"log_retention_ms": 1, "cloud_storage_access_key": "$KEY", "superusers": [], "gone": 1});
    fixture.properties = json!({"log_retention_ms": 2, "cloud_storage_access_key": "in-redpanda", "superusers": ["a"], "other": 1});
    let plan = fixture.accepted();
    let (spec, shown) = (
        &plan.manifests[0]["spec"],
        json!([plan.manifests, plan.steps, plan.dropped, plan.notes, plan.baseline]).to_string(),
    );
    assert!([PASSWORD, "in-the-file", "in-redpanda"].iter().all(|secret| !shown.contains(secret)));
    assert!(dropped(&plan).contains(&"schema_registry_client.scram_password"));
    assert_eq!(spec["config"]["cluster"], json!({"log_retention_ms": 2}));
    assert_eq!(spec["auth"]["secretRef"]["name"], "rp-quorate-superuser");
    let secrets = [0, 1].map(|index| &spec["podTemplate"]["spec"]["volumes"][index]["secret"]["secretName"]);
    assert_eq!(secrets, ["rp-default-cert", "rp-external-cert-quorate"]);
    assert!(plan.notes.iter().any(|note| note.contains("cert-manager renews Secret rp-default-cert")));
}

#[test]
fn every_cluster_property_of_any_chart_is_kept_or_named() {
    fn data(observed: &mut Observed) -> &mut std::collections::BTreeMap<String, String> {
        observed.config_maps.get_mut("rp").unwrap().data.as_mut().unwrap()
    }
    let mut fixture = Fixture::new();
    fixture.bootstrap = json!({"enable_sasl": true, "gone": 1, "unset": 1});
    fixture.properties = json!({"enable_sasl": true, "unset": null});
    let older: Change<Observed> = |observed| {
        data(observed).remove(".bootstrap.json.in");
        data(observed).insert("bootstrap.yaml".into(), "enable_sasl: true\ngone: 1\nunset: 1\n".into());
    };
    for then in [fixture.then, older] {
        fixture.then = then;
        let plan = fixture.accepted();
        assert_eq!(plan.manifests[0]["spec"]["config"]["cluster"], json!({"enable_sasl": true}));
        assert!(
            ["the cluster property gone", "the cluster property unset"]
                .iter()
                .all(|it| dropped(&plan).contains(it))
        );
    }
    fixture.then = |observed| drop(data(observed).remove(".bootstrap.json.in"));
    assert!(dropped(&fixture.accepted()).contains(&"the cluster properties"));
    fixture.then = |observed| drop(data(observed).insert(".bootstrap.json.in".into(), "[hunter2".into()));
    let refusals = json!(fixture.plan().refusals).to_string();
    assert!(refusals.contains(".bootstrap.json.in") && !refusals.contains("hunter2"));
}

#[test]
fn live_pod_values_win_so_that_adopted_pods_stay_current() {
    let mut fixture = Fixture::new();
    fixture.then = |observed| {
        for pod in &mut observed.workload.objects.pods {
            pod.spec.as_mut().unwrap().containers[0].image = Some("mirror/redpanda:v25.2.1".into());
            pod.metadata.annotations.as_mut().unwrap().insert("team".into(), "changed".into());
        }
    };
    let spec = fixture.spec();
    assert_eq!(spec["image"], "mirror/redpanda:v25.2.1");
    assert_eq!(spec["podTemplate"]["metadata"]["annotations"], json!({}));
}

#[test]
fn a_root_container_a_cloud_identity_and_another_kafka_port_carry_over() {
    let mut fixture = Fixture::new();
    fixture.pod_spec()["securityContext"] = json!({"runAsUser": 101});
    fixture.pod_spec()["initContainers"][0]["securityContext"] = json!({"runAsUser": 0, "privileged": true});
    fixture.account["metadata"]["annotations"]["eks.amazonaws.com/role-arn"] = json!("role");
    fixture.file["redpanda"]["kafka_api"][0]["port"] = json!(9092);
    let spec = &created(&fixture.accepted(), "Broker rp-0")["spec"]["podTemplate"]["spec"];
    assert_eq!(
        (&spec["securityContext"]["runAsNonRoot"], &spec["serviceAccountName"]),
        (&json!(false), &json!("rp"))
    );
    assert_eq!(spec["containers"][0]["readinessProbe"]["tcpSocket"]["port"], 9092);
}

#[test]
fn mutual_tls_and_no_tls_both_carry_over() {
    let mut fixture = Fixture::new();
    fixture.file["redpanda"]["admin_api_tls"][0]["require_client_auth"] = json!(true);
    fixture.file["redpanda"]["rpc_server_tls"] = fixture.file["redpanda"]["admin_api_tls"][0].clone();
    fixture.file["rpk"]["admin_api"]["tls"]["cert_file"] = json!("/etc/tls/certs/external/tls.crt");
    let (server, client) = (json!({"name": "rp-default-cert"}), json!({"name": "rp-external-cert-quorate"}));
    let expected = json!({
        "admin": {"secretRef": server, "clientSecretRef": client},
        "rpc": {"secretRef": server, "requireClientAuth": true},
    });
    assert_eq!(fixture.spec()["tls"], expected);

    let mut fixture = Fixture::new();
    (fixture.file["redpanda"]["admin_api_tls"], fixture.pod_spec()["containers"][0]["env"]) =
        (Value::Null, Value::Null);
    assert!(fixture.spec()["tls"].is_null() && fixture.spec()["auth"].is_null());
}

#[test]
fn no_claim_is_expanded() {
    let mut fixture = Fixture::new();
    fixture.then = |it| {
        it.workload.objects.claims[0].spec = typed(&json!({"resources": {"requests": {"storage": "2Gi"}}}))
    };
    assert_eq!(fixture.spec()["storage"]["size"], "1Gi");
}
