//! The Admin API behind TLS, client certificates and passwords.

use quorate_redpanda::Access;
use quorate_tls::{Authority, Request, Usage, Validity};

use super::*;

fn secret(name: &str, data: Value) -> Value {
    json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "stringData": data})
}

/// Starts the cluster `rp` under a CA and a password of its own. Its Brokers know of the CA alone.
fn start_secured(ns: &Namespace, count: u32) -> Result<Access> {
    let validity = Validity::starting(Timestamp::now(), SignedDuration::from_hours(1));
    let ca = Authority::generate(&ns.name, validity)?;
    let authority = Authority::load(ca.certificate.as_bytes(), ca.key.as_bytes())?;
    let issue = |names, usage| {
        authority.issue(&Request { common_name: "rp".into(), names, usages: vec![usage], validity })
    };
    let server = issue(vec![format!("*.rp.{}.svc", ns.name)], Usage::Server)?;
    let (client, password) = (issue(Vec::new(), Usage::Client)?, format!("secret-of-{}", ns.name));

    let mut files = Handwritten::new(ns, "rp", count);
    files.node["admin_api_tls"] = json!([{
        "name": "internal", "enabled": true, "require_client_auth": true,
        "cert_file": "/tls/tls.crt", "key_file": "/tls/tls.key", "truststore_file": "/tls/ca.crt",
    }]);
    (files.properties["admin_api_require_auth"], files.properties["superusers"]) =
        (true.into(), json!(["root"]));
    files.apply()?;
    let secrets = [
        secret(
            "server",
            json!({"ca.crt": ca.certificate, "tls.crt": server.certificate, "tls.key": server.key}),
        ),
        secret("client", json!({"tls.crt": client.certificate, "tls.key": client.key})),
        secret("root", json!({"username": "root", "password": password})),
        secret("wrong", json!({"username": "root", "password": "not-the-password"})),
    ];
    let brokers = (0..count).map(|index| {
        let mut broker = manifest(&files, index);
        broker["spec"]["admin"] = json!({"tls": {"caSecretRef": {"name": "server"}}});
        let mut push = |path: &str, item| {
            broker["spec"]["podTemplate"]["spec"]
                .pointer_mut(path)
                .unwrap()
                .as_array_mut()
                .unwrap()
                .push(item);
        };
        push("/volumes", json!({"name": "tls", "secret": {"secretName": "server"}}));
        push("/containers/0/volumeMounts", json!({"name": "tls", "mountPath": "/tls"}));
        push("/containers/0/env", json!({"name": "RP_BOOTSTRAP_USER", "value": format!("root:{password}")}));
        broker
    });
    ns.apply(&list(secrets.into_iter().chain(brokers)))?;
    let identity = Some((client.certificate.as_bytes(), client.key.as_bytes()));
    Ok(Access::default()
        .with_tls(ca.certificate.as_bytes(), identity)?
        .with_user(b"root", password.as_bytes())?)
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "needs the lab"]
async fn clusters_of_one_name_in_two_namespaces_each_get_their_own_calls() -> Result<()> {
    let (east, west) = (&brokers::namespace().await?, &brokers::namespace().await?);
    let (east_access, west_access) = (start_secured(east, 2)?, start_secured(west, 2)?);
    let admin = |user| json!({"admin": {"tls": {"clientSecretRef": {"name": "client"}}, "credentialsSecretRef": {"name": user}}});

    let broker = Handle(east, "rp-1");
    broker.says("Ready=Unknown/CertificateInvalid", "TLS").await?;
    broker.edit(admin("absent")).await?;
    broker.says("Ready=Unknown/SecretMissing", "absent does not exist").await?;
    broker.edit(admin("wrong")).await?;
    broker.says("Ready=Unknown/CredentialsRejected", "").await?;

    // A broker that cannot be asked is not a broken one, whose drain could be skipped.
    let before = broker.uids().await?;
    broker.edit(json!({"restartConfigVersion": 2})).await?;
    broker.grant(600).await?;
    broker.says("Quiesced=False/CredentialsRejected", "Cannot drain").await?;
    assert_eq!(broker.uids().await?, before);

    let all = [Handle(east, "rp-0"), broker, Handle(west, "rp-0"), Handle(west, "rp-1")];
    for broker in all {
        broker.edit(admin("root")).await?;
    }
    for broker in all {
        broker.stable().await?;
    }
    assert_ne!(broker.uids().await?, before);

    broker.edit(json!({"decommission": true})).await?;
    broker.says("Quiesced=True/Decommissioned", "").await?;
    assert_eq!(east.admin_with("rp-0", &east_access).await?.brokers().await?.len(), 1);
    let others = west.admin_with("rp-0", &west_access).await?.brokers().await?;
    assert_eq!(others.iter().filter(|other| other.is_live() && !other.in_maintenance()).count(), 2);
    if brokers::is_stand_in() {
        let changes =
            |ns: &Namespace| ns.kubectl("logs --selector=redpanda=rp --container=redpanda --tail=-1");
        assert!(changes(east)?.contains("PUT /v1/brokers/1/maintenance 200"));
        assert!(!changes(west)?.contains("PUT /v1/brokers"));
    }
    let said = east.kubectl("get events --output=json")? + &json!(broker.get().await?.status).to_string();
    assert!(!said.contains("secret-of-") && !said.contains("not-the-password"));
    Ok(())
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "needs the lab"]
async fn another_broker_at_the_pods_ip_is_ignored_even_with_the_right_id() -> Result<()> {
    let ns = &brokers::namespace().await?;
    let mut files = Handwritten::new(ns, "rp", 0);
    files.node["empty_seed_starts_cluster"] = true.into();
    files.apply()?;
    let mut other_broker = manifest(&files, 0);
    other_broker["spec"]["podTemplate"]["spec"]["containers"][0]["args"][0] =
        "--advertise-rpc-addr=127.0.0.1:33145".into();
    ns.apply(&other_broker)?;
    let broker = Handle(ns, "rp-0");
    broker.says("StorageBound=True", "").await?;
    broker.annotate(marks::NODE_ID, Some("0")).await?;
    broker.says("BrokerRegistered=Unknown/Unreachable", "advertises 127.0.0.1").await?;
    broker.says("Ready=Unknown/Unreachable", "advertises 127.0.0.1").await?;
    Ok(())
}
