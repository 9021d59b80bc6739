//! Certificates that Quorate issues.

use k8s_openapi::{
    api::networking::v1::NetworkPolicy,
    jiff::{SignedDuration, Timestamp},
};
use quorate_tests::{
    etcd_at,
    tls::{Ca, Files},
};
use quorate_tls::Validity;

use super::{managed, until_shown};
use crate::prelude::*;

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "needs the lab"]
async fn certificates_renew_under_load_with_no_restart_and_a_dormant_cluster_outlives_its_own() -> Result<()>
{
    let db = Cluster::start(json!({"tls": managed(json!({"duration": "1m"}))})).await?;
    let (processes, timeline, writer) = (db.processes().await?, db.timeline().await?, db.writer().await?);
    let first = db.ns.files("db-client-tls").await?;

    // It works until it expires, and by then its successor does.
    let pod = db.pod("db-0").await?;
    eventually("the first certificate to expire", async || {
        ensure!(first.identity()?.leaf().validity.until < Timestamp::now());
        first.dial(&pod)?.read().await.err().context("it still works")
    })
    .await?;
    for (secret, port) in [("db-quorate-server", 2379), ("db-peer-tls", 2380)] {
        eventually("the current certificate", async || {
            db.all_show(port, &db.ns.files(secret).await?).await?.then_some(()).context("it is not shown")
        })
        .await?;
    }
    eventually("the metric", async || {
        let until = db.ns.files("db-quorate-server").await?.identity()?.leaf().validity.until.as_second();
        let labels = format!(r#"namespace="{}",cluster="db",certificate="server""#, db.ns.name);
        let metrics = http_get(&db.ns.cluster_controller().leader().await?, 8080, "/metrics").await?;
        ensure!(
            metrics.contains(&format!("quorate_certificate_expiry_timestamp_seconds{{{labels}}} {until}\n"))
        );
        Ok(())
    })
    .await?;
    let written = writer.verify().await?;
    assert_eq!(db.processes().await?, processes);
    assert!(!timeline.showed("Secured=False") && !timeline.showed("Available=False/CertificateExpired"));

    db.edit(json!({"replicas": 0})).await?;
    db.ns.holds::<Pod>(&NONE).await?;
    db.pause(true).await?;
    db.shows("Progressing=False/Paused").await?;
    // As a backup from years ago would have them.
    let long_ago = Timestamp::now() - SignedDuration::from_hours(24 * 1000);
    for (ca, leaves) in [
        ("db-peer-ca", &["db-peer-tls"][..]),
        ("db-client-ca", &["db-quorate-server", "db-quorate-operator", "db-client-tls"]),
    ] {
        let expired = Ca::within(ca, Validity::starting(long_ago, SignedDuration::from_hours(24)))?;
        db.ns.put_files(ca, &expired.own())?;
        leaves.iter().try_for_each(|name| db.ns.put_files(name, &expired.issue(&[])?))?;
    }
    db.edit(json!({"replicas": 3, "tls": managed(json!({"duration": "90d"}))})).await?;
    db.pause(false).await?;
    db.ready().await?;
    until_shown(&db, 2380, &db.ns.files("db-peer-tls").await?).await?;
    assert!(db.etcd("db-1").await?.range(b"load/", b"load0").await?.len() >= written.keys.len());
    assert_eq!(timeline.stopped().len(), 3, "it woke with the new CAs, and needed no roll");
    Ok(())
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "needs the lab"]
async fn only_the_clusters_own_client_certificate_opens_it() -> Result<()> {
    let app = json!({"podSelector": {"matchLabels": {"app": "a"}}, "namespaceSelector": {"matchLabels": {}}});
    let tls = json!({"client": {"managed": {}}});
    let db = Cluster::within(Namespace::new().await?, "db");
    let clients = [app, crate::network_policy::this_host(&db.ns)];
    db.ns.apply(&db.manifest_as_written(json!({"replicas": 1, "networkPolicy": {"clients": clients}})))?;
    let other = Cluster::within(db.ns.clone(), "other");
    other.apply(json!({"replicas": 1, "tls": tls, "nodeSelector": {"no": "where"}}))?;
    db.ready().await?;
    db.says("Secured=True/Valid", "clients use mutual TLS").await?;

    let (pod, own) = (db.pod("db-0").await?, db.ns.files("db-client-tls").await?);
    own.dial(&pod)?.put(b"a", b"b").await?;
    assert!(etcd_at(&pod)?.read().await.is_err());
    for secret in ["other-client-tls", "other-quorate-operator", "db-peer-tls"] {
        let theirs = eventually(secret, async || db.ns.files(secret).await).await?;
        assert!(Files { ca: own.ca.clone(), ..theirs }.dial(&pod)?.read().await.is_err(), "{secret}");
    }
    let volumes = pod.spec.unwrap().volumes.unwrap().into_iter();
    let mounted: Vec<_> = volumes.filter_map(|volume| volume.secret?.secret_name).collect();
    assert_eq!(mounted, ["db-peer-tls", "db-quorate-server", "db-quorate-token"]);
    for (ca, secret) in ["db-peer-ca", "db-client-ca"].into_iter().zip(mounted) {
        let key = db.ns.files(ca).await?.key;
        assert!(db.ns.secret(&secret).await?.values().all(|file| !file.contains(&key)));
    }

    let policy = json!(db.ns.api::<NetworkPolicy>().get("db").await?.spec);
    let controllers = db.ns.cluster_controller().leader().await?;
    let from = |rule: usize| policy["ingress"][rule]["from"].as_array().unwrap().clone();
    assert_eq!([0, 1, 2].map(|rule| policy["ingress"][rule]["ports"][0]["port"].clone()), [2379, 2380, 2381]);
    assert_eq!([0, 1, 2].map(|rule| from(rule).len()), [5, 2, 2]);
    assert_eq!(
        from(0)[4]["podSelector"]["matchLabels"]["app.kubernetes.io/name"],
        quorate_core::snapshot::AGENT
    );
    assert_eq!(
        from(1)[1]["namespaceSelector"]["matchLabels"]["kubernetes.io/metadata.name"],
        json!(controllers.namespace())
    );
    assert_eq!(
        from(1)[1]["podSelector"]["matchLabels"]["app.kubernetes.io/name"],
        json!(controllers.labels()["app.kubernetes.io/name"])
    );
    db.edit(json!({"networkPolicy": null})).await?;
    db.ns.holds::<NetworkPolicy>(&NONE).await?;

    let plaintext = json!({"client": {"plaintext": {}}});
    for (edit, why) in [
        (json!({"tls": plaintext}), "set tls.client.allowPlaintext first"),
        (json!({"tls": {"peer": {"secretRef": {"name": "a"}}}}), "other addresses"),
    ] {
        let refusal = format!("{:#}", db.edit(edit).await.unwrap_err());
        assert!(refusal.contains(why), "{refusal}");
    }
    db.edit(json!({"replicas": 0})).await?;
    db.ns.holds::<Pod>(&["other-0"]).await?;
    db.edit(json!({"replicas": 1, "tls": plaintext})).await?;
    db.ready().await?;
    assert_eq!(eventually("a plain read", async || db.etcdctl("get a --print-value-only")).await?, "b");
    Ok(())
}
