//! A new cluster is closed by default: TLS, SASL and a generated superuser.

use k8s_openapi::jiff::SignedDuration;
use kube::ResourceExt;
use quorate_core::names::{PEER_CA, ROTATE_CA};
use quorate_pki::secrets::{bundle, identity};
use quorate_redpanda::Settings;

use crate::prelude::*;

fn running(spec: Value) -> Fixture {
    Fixture::closed(spec).until_ready()
}

fn secrets(fixture: &Fixture) -> Vec<String> {
    fixture.objects.secrets.iter().map(|secret| secret.name_any().replace("rp-redpanda", "")).collect()
}

fn delete_secret(fixture: &mut Fixture, name: &str) {
    fixture.objects.secrets.retain(|secret| secret.name_any() != name);
}

/// Deletes the cluster object as the policy `retain` does, and applies it again.
fn recreate(fixture: &mut Fixture) {
    (fixture.cluster.status, fixture.objects.brokers) = (None, Vec::new());
    fixture.nodes.clear();
    fixture.run();
}

#[test]
fn every_listener_has_tls_and_asks_for_credentials() {
    let extra = json!({"kafka_api": [{"name": "extra", "port": 1}], "admin": [{"name": "extra", "port": 2}]});
    let config = json!({"node": extra, "sections": {"pandaproxy": {}}});
    let mut fixture = running(json!({"config": config, "schemaRegistry": {"enabled": true}}));
    let file = fixture.file("rp-0");
    for (section, api, tls, count, method) in [
        ("redpanda", "kafka_api", "kafka_api_tls", 2, json!("sasl")),
        ("redpanda", "admin", "admin_api_tls", 2, Value::Null),
        ("schema_registry", "schema_registry_api", "schema_registry_api_tls", 1, json!("http_basic")),
        ("pandaproxy", "pandaproxy_api", "pandaproxy_api_tls", 1, json!("http_basic")),
    ] {
        let listeners = file[section][api].as_array().unwrap();
        assert_eq!(listeners.len(), count);
        for (listener, tls) in listeners.iter().zip(0..).map(|(it, index)| (it, &file[section][tls][index])) {
            assert_eq!((&tls["name"], &tls["enabled"]), (&listener["name"], &json!(true)), "{api}");
            assert_eq!(listener["authentication_method"], method, "{api}");
        }
    }
    assert_eq!(file["redpanda"]["rpc_server_tls"]["require_client_auth"], true);
    for client in ["schema_registry_client", "pandaproxy_client", "audit_log_client"] {
        assert_eq!(file[client]["broker_tls"]["enabled"], true);
    }
    let upsert = &fixture.patches[0].upsert;
    assert!(
        ["enable_sasl", "admin_api_require_auth", "enable_rack_awareness"]
            .iter()
            .all(|name| upsert[*name] == true)
    );
    fixture.says("Secured", "True/Valid", "");

    let client = fixture.secret("rp-redpanda");
    assert_eq!(client["ca.crt"], fixture.secret("rp-redpanda-server-tls")["ca.crt"]);
    assert_eq!(client["password"], fixture.secret("rp-redpanda-superuser")["password"]);
    assert_eq!(
        ["bootstrap.servers", "security.protocol", "schema.registry.url"].map(|key| &*client[key]),
        ["rp-client.ns.svc:9093", "SASL_SSL", "https://rp-client.ns.svc:8081"]
    );
    let leaf =
        identity(quorate_core::named(&fixture.objects.secrets, "rp-redpanda-server-tls").unwrap()).unwrap();
    let advertised = file["redpanda"]["advertised_kafka_api"][0]["address"].as_str().unwrap();
    assert!(
        !advertised.ends_with('.')
            && [advertised, "rp-client.ns.svc"].iter().all(|name| leaf.leaf().covers(name))
    );
    assert!(
        !json!([fixture.cluster, fixture.objects.brokers, fixture.objects.config_maps])
            .to_string()
            .contains(&client["password"])
    );

    assert_eq!(fixture.service("rp-client")["spec"]["ports"][2]["port"], 8081);
    fixture.edit(json!({"schemaRegistry": {"enabled": false}}));
    fixture.run();
    assert_eq!(fixture.service("rp-client")["spec"]["ports"][2], Value::Null);
}

#[test]
fn no_broker_comes_before_its_secrets() {
    let mut fixture = Fixture::closed(json!({}));
    while fixture.objects.brokers.is_empty() {
        fixture.observe();
        let plan = fixture.plan(Freshness::Recent);
        assert!(plan.notices.iter().all(|notice| !notice.warning));
        plan.steps.into_iter().for_each(|step| fixture.apply(step));
    }
    assert_eq!(secrets(&fixture), ["", "-client-ca", "-peer-ca", "-peer-tls", "-server-tls", "-superuser"]);
}

#[test]
fn only_a_spec_that_says_so_is_open_and_status_says_how() {
    let plain = json!({"plaintext": {}});
    let mut fixture = running(json!({"tls": {"client": plain, "peer": plain}, "auth": {"enabled": false}}));
    assert!(fixture.objects.secrets.is_empty() && !fixture.file("rp-0").to_string().contains("tls"));
    fixture.says(
        "Secured",
        "False/Plaintext",
        "Kafka has no TLS; every Kafka client is a superuser; the Admin API has no TLS",
    );

    let mut fixture = running(json!({"tls": {"client": {}}, "auth": {}}));
    fixture.says("Secured", "True/Valid", "");
    fixture.settings = Some(Settings { admin_api_require_auth: true, ..Settings::default() });
    fixture.run();
    fixture.says("Secured", "False/Plaintext", "every Kafka client is a superuser");

    let plain = json!({"kafka_api_tls": [{"name": "internal", "enabled": false}]});
    running(json!({"pools": [{"name": "a", "replicas": 1, "nodeConfig": plain}]})).says(
        "Secured",
        "False/Plaintext",
        "Kafka has no TLS",
    );
}

#[test]
fn the_admin_api_is_not_closed_to_a_user_that_is_no_superuser() {
    let mut fixture = Fixture::closed(json!({}));
    fixture.settings = Some(Settings::default());
    fixture.run();
    fixture.start_all();
    fixture.run();
    fixture.says("Ready", "False/ConfigRejected", "admin is not a superuser");
    assert!(fixture.patches.is_empty());
    fixture.edit(json!({"config": {"cluster": {"superusers": []}}}));
    fixture.run();
    assert_eq!(fixture.patches[0].upsert["superusers"], json!(["admin"]));
}

#[test]
fn a_cluster_that_is_applied_again_on_its_claims_has_the_defaults_that_it_had() {
    let mut closed = running(json!({}));
    let before = closed.secret("rp-redpanda");
    recreate(&mut closed);
    assert_eq!((closed.status().defaults_version, closed.secret("rp-redpanda")), (Some(2), before));

    let mut open = Fixture::running(json!({}));
    recreate(&mut open);
    assert_eq!((open.status().defaults_version, secrets(&open).len()), (Some(1), 0));
}

#[test]
fn a_lost_password_is_restored_from_its_copy_and_never_made_up() {
    let mut fixture = running(json!({}));
    let before = fixture.secret("rp-redpanda");
    for name in ["rp-redpanda-superuser", "rp-redpanda"] {
        delete_secret(&mut fixture, name);
        fixture.run();
        assert_eq!(fixture.secret(name)["password"], before["password"]);
    }
    ["rp-redpanda-superuser", "rp-redpanda"].into_iter().for_each(|name| delete_secret(&mut fixture, name));
    fixture.run();
    fixture.says("Ready", "False/SecretMissing", "neither the Secret rp-redpanda-superuser");
    assert!(fixture.secret("rp-redpanda-superuser").is_empty());
}

#[test]
fn certificates_are_renewed_with_no_restart_even_while_the_spec_is_refused() {
    let mut fixture = running(json!({}));
    let certificates =
        |fixture: &Fixture| ["peer", "server"].map(|role| fixture.secret(&format!("rp-redpanda-{role}-tls")));
    let before = certificates(&fixture);
    fixture.edit(json!({"config": {"node": {"node_id": 1}}}));
    fixture.now += SignedDuration::from_hours(250 * 24);
    fixture.run();
    for (before, after) in before.iter().zip(certificates(&fixture)) {
        assert!(before["tls.crt"] != after["tls.crt"] && before["ca.crt"] == after["ca.crt"]);
    }
    fixture.edit(json!({"config": {}}));
    assert_eq!(fixture.roll(20), NONE);

    fixture.edit(json!({"tls": {"peer": {"managed": {"duration": "5m"}}}}));
    fixture.run();
    fixture.says("Ready", "False/ConfigRejected", "at least 15m");
}

#[test]
fn in_a_rotation_every_broker_always_trusts_the_peer_certificate() {
    let mut fixture = running(json!({}));
    let before = fixture.secret("rp-redpanda-peer-tls")["ca.crt"].clone();
    fixture.annotate(ROTATE_CA, "1");
    let mut restarts = 0;
    for _ in 0..110 {
        restarts += fixture.roll(4).len();
        let mut secret =
            quorate_core::named(&fixture.objects.secrets, "rp-redpanda-peer-tls").unwrap().clone();
        for node in fixture.nodes.values() {
            quorate_core::secrets::set_field(&mut secret, "ca.crt", Some(&*node.annotations[PEER_CA]));
            let (identity, trusted) = (identity(&secret).unwrap(), bundle(&secret).unwrap());
            assert!(quorate_pki::secrets::issuing_ca(&identity, &trusted, fixture.now).is_some());
        }
    }
    fixture.says("Ready", "True/QuorumHealthy", "");
    assert_eq!(restarts, 6);
    assert!(!fixture.node("rp-0").annotations[PEER_CA].contains(&before));
    assert_eq!(fixture.secret("rp-redpanda")["ca.crt"].matches("BEGIN").count(), 2);
}

#[test]
fn the_secrets_are_deleted_only_with_the_claims() {
    for keeps_claims in [true, false] {
        let mut fixture = running(json!({}));
        fixture.annotate(names::DELETION_POLICY, "cascade");
        fixture.run();
        assert!(fixture.objects.secrets.iter().all(|secret| secret.owner_references().is_empty()));
        fixture.cluster.metadata.deletion_timestamp = serde_json::from_value(json!(fixture.now)).unwrap();
        fixture.objects.claims.retain(|_| keeps_claims);
        let mut copy = fixture.objects.secrets[0].as_ref().clone();
        copy.metadata.name = Some("rp-redpanda-copy".into());
        fixture.objects.secrets.push(copy.into());
        fixture.run();
        assert_eq!(
            (secrets(&fixture).len(), fixture.cluster.finalizers().len()),
            (if keeps_claims { 7 } else { 1 }, 0)
        );
    }
}

#[test]
fn racks_come_from_zones_unless_the_spec_names_them() {
    let label = |fixture: &Fixture, name| {
        fixture.broker(name).spec.pod_template.metadata.annotations.get(names::RACK_LABEL).cloned()
    };
    let mut fixture = running(json!({"perBroker": [{"name": "rp-1", "nodeConfig": {"rack": "a"}}]}));
    assert_eq!(
        (label(&fixture, "rp-0").as_deref(), label(&fixture, "rp-1")),
        (Some("topology.kubernetes.io/zone"), None)
    );
    assert_eq!(label(&Fixture::running(json!({})), "rp-0"), None);

    fixture.edit(json!({"rackAwareness": {"nodeLabel": "example.com/rack"}}));
    fixture.roll(60);
    fixture.says(
        "Ready",
        "False/ConfigRejected",
        "rp-0 has no rack. Give its node the label example.com/rack",
    );
}
