//! `spec.expose`, with etcdctl as the outside client.

use quorate_net::Address;
use tokio::task::block_in_place;

use crate::prelude::*;

/// Reads a key through a node port, and checks the members' certificate for `host`.
async fn read(db: &Cluster, address: &str, host: Option<&str>, with_certificate: bool) -> Result<String> {
    let (files, dir) = (db.ns.files("db-client-tls").await?, tempfile::tempdir()?);
    let mut etcdctl = db.ns.lab.command("etcdctl");
    let own = [("cert", &files.certificate), ("key", &files.key)].into_iter().filter(|_| with_certificate);
    for (flag, pem) in own.chain([("cacert", &files.ca)]) {
        std::fs::write(dir.path().join(flag), pem)?;
        etcdctl.arg(format!("--{flag}")).arg(dir.path().join(flag));
    }
    etcdctl.args([
        &format!("--endpoints=https://{address}"),
        "--command-timeout=2s",
        "get",
        "before/1",
        "--print-value-only",
    ]);
    let value = block_in_place(|| etcdctl.read())?;
    // etcdctl checks only the name that it dials.
    if let Some(host) = host {
        quorate_etcd::Client::secure(
            Address::direct(address.parse::<std::net::SocketAddr>()?),
            &files.tls(host)?,
            std::time::Duration::from_secs(5),
        )?
        .read()
        .await?;
    }
    Ok(value)
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "needs the lab"]
async fn outside_clients_get_in_with_a_certificate_and_no_member_restarts() -> Result<()> {
    let db = Cluster::start(json!({"tls": {"client": {"managed": {}}}})).await?;
    db.fill("db-0", "before").await?;
    let (processes, writer) = (db.processes().await?, db.writer().await?);
    let node = db.ns.kubectl("get node node2 --output=jsonpath={.status.addresses[0].address}")?;
    let hosts = json!([node, "Etcd.Example.Test.", "FD00:0:0:0:0:0:0:1"]);
    db.edit(json!({"expose": {"type": "NodePort", "hosts": hosts, "annotations": {"internal": "true"}}}))
        .await?;
    db.ready().await?;
    let service = json!(db.ns.api::<Service>().get("db-external").await?);
    assert_eq!(
        (&service["spec"]["ports"][0]["port"], &service["metadata"]["annotations"]["internal"]),
        (&json!(2379), &json!("true"))
    );
    let address = &format!("{node}:{}", service["spec"]["ports"][0]["nodePort"]);
    let reaches = async |host| {
        eventually("a read from outside", async || read(&db, address, Some(host), true).await).await
    };
    assert_eq!([reaches("etcd.example.test").await?, reaches("fd00::1").await?], ["before 1"; 2]);
    assert!(read(&db, address, None, false).await.is_err());

    // The test is the cloud's controller.
    db.edit(json!({"expose": {"type": "LoadBalancer", "annotations": null}})).await?;
    db.says("Ready=False/Updating", "db-external to get an address").await?;
    let status = json!({"status": {"loadBalancer": {"ingress": [{"ip": "192.0.2.7"}, {"hostname": "lb.example.test"}]}}});
    db.ns
        .kubectl(&format!("patch service db-external --subresource=status --type=merge --patch={status}"))?;
    assert_eq!([reaches("192.0.2.7").await?, reaches("lb.example.test").await?], ["before 1"; 2]);
    db.ready().await?;
    assert!(!db.ns.api::<Service>().get("db-external").await?.annotations().contains_key("internal"));
    assert_eq!(db.processes().await?, processes);

    for client in
        [json!({"allowPlaintext": true}), json!({"managed": null, "serverSecretRef": {"name": "own"}})]
    {
        let refusal = db.edit(json!({"tls": {"client": client}})).await.unwrap_err().to_string();
        assert!(refusal.contains("admits anonymous clients"), "{refusal}");
    }
    db.edit(json!({"expose": null})).await?;
    db.ready().await?;
    assert!(db.ns.api::<Service>().get_opt("db-external").await?.is_none());
    writer.verify().await.map(drop)
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "needs the lab"]
async fn the_service_is_closed_before_authentication_goes_off() -> Result<()> {
    let expose = json!({"type": "NodePort"});
    let db = Cluster::start(json!({"replicas": 1, "auth": {"enabled": true}, "expose": expose})).await?;
    let is_open = async || {
        let service = db.ns.api::<Service>().get("db-external").await?;
        anyhow::Ok(json!(service.spec)["selector"]["quorate.io/awaiting-auth"].is_null())
    };
    assert!(is_open().await?);

    // A load balancer's finalizer keeps the Service for a while.
    let finalizers = |list: Value| {
        db.ns.kubectl(&format!(
            "patch service db-external --type=merge --patch={}",
            json!({"metadata": {"finalizers": list}})
        ))
    };
    finalizers(json!(["test.quorate.io/hold"]))?;
    db.edit(json!({"expose": null, "auth": {"enabled": false}})).await?;
    db.until("authentication to be off", |status| status.auth_enabled == Some(false)).await?;
    let was_open = is_open().await;
    finalizers(Value::Null)?;
    assert!(!was_open?);

    // This spec says nothing of TLS, and the cluster keeps its plain HTTP.
    let refusal = db.edit(json!({"tls": null, "expose": expose})).await.unwrap_err().to_string();
    assert!(refusal.contains("admits anonymous clients"), "{refusal}");
    Ok(())
}
