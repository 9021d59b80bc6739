//! `spec.networkPolicy`, enforced by the lab.

use std::net::{SocketAddr, TcpStream};
use std::time::Duration;

use quorate_tests::{address, s3::S3};
use xtask::{lab::BUSYBOX, workspace};

use crate::{plugin, prelude::*};

pub fn policy(ns: &Namespace, name: &str, spec: Value) -> Result<()> {
    ns.apply(&json!({"apiVersion": "networking.k8s.io/v1", "kind": "NetworkPolicy", "metadata": {"name": name}, "spec": spec}))
}

/// Where the test itself connects from, as a policy's peer.
pub fn this_host(ns: &Namespace) -> Value {
    json!({"ipBlock": {"cidr": format!("{}/32", ns.lab.address())}})
}

/// Starts a Pod that does nothing, with the label `app=<name>` and any others.
fn visitor(ns: &Namespace, name: &str, mut labels: Value) -> Result<()> {
    labels["app"] = name.into();
    let context = json!({
        "runAsNonRoot": true, "runAsUser": 65532, "allowPrivilegeEscalation": false,
        "capabilities": {"drop": ["ALL"]}, "seccompProfile": {"type": "RuntimeDefault"},
    });
    let container =
        json!({"name": "main", "image": BUSYBOX, "command": ["sleep", "3600"], "securityContext": context});
    let spec = json!({"containers": [container], "terminationGracePeriodSeconds": 0});
    ns.apply(&json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name, "labels": labels}, "spec": spec}))
}

/// Waits until a Pod can connect to exactly these of a member's ports. `service` is the client Service.
async fn reaches(db: &Cluster, pod: &str, expected: &[&str]) -> Result<()> {
    let member = address(&db.pod("db-0").await?)?;
    let targets = ["2379", "2380", "2381", "2382"].map(|port| (port, format!("{member} {port}")));
    let targets = targets.into_iter().chain([("service", "db-client 2379".into())]);
    let attempts = targets.map(|(name, to)| format!("timeout 2 nc {to} -e true && echo {name} &\n"));
    let script = String::from_iter(attempts) + "wait";
    eventually(&format!("{pod} to reach only {expected:?}"), async || {
        let said = db.ns.kubectl_with(&format!("exec --stdin {pod} -- sh"), &script)?;
        let mut reached = Vec::from_iter(said.lines());
        reached.sort_unstable();
        ensure!(reached == expected, "it reaches {reached:?}");
        Ok(())
    })
    .await
}

/// Takes a cluster through its life under `spec.networkPolicy`.
async fn operate(db: &Cluster, s3: &S3) -> Result<()> {
    let app = |name: &str| json!({"podSelector": {"matchLabels": {"app": name}}});
    let allowed = json!({"clients": [app("client"), this_host(&db.ns)], "scrapers": [app("scraper")]});
    db.apply(json!({"replicas": 2, "networkPolicy": allowed}))?;
    visitor(&db.ns, "client", json!({}))?;
    visitor(&db.ns, "scraper", json!({}))?;
    // The controllers' label counts only in their namespace.
    visitor(&db.ns, "stranger", json!({"app.kubernetes.io/name": "quorate"}))?;
    db.ready().await?;
    let writer = db.writer().await?;
    // Only a database of 4 MiB gets a volume monitor.
    for size in [1 << 20; 5].into_iter().chain([1]) {
        eventually("a write", async || Ok(db.etcd("db-0").await?.put(b"large", &vec![b'x'; size]).await?))
            .await?;
    }
    db.until("the volume monitor", |status| status.volume.as_ref().is_some_and(|it| it.measured)).await?;
    reaches(db, "client", &["2379", "service"]).await?;
    reaches(db, "scraper", &["2381"]).await?;
    reaches(db, "stranger", &[]).await?;

    db.edit(json!({"replicas": 3})).await?;
    let (grown, processes) = (db.ready().await?, db.processes().await?);
    plugin::ends(plugin::as_admin(&db.ns, "restart db --timeout=3m")?, 0, &["Restarted 3"])?;
    assert_eq!(ids(&db.ready().await?), ids(&grown));
    assert!(db.processes().await?.iter().all(|process| !processes.contains(process)));
    let peer_port = SocketAddr::new(address(&db.pod("db-0").await?)?, 2380);
    assert!(
        TcpStream::connect_timeout(&peer_port, Duration::from_secs(1)).is_err(),
        "a new Pod is covered too"
    );
    writer.verify().await?;

    s3.grant(&db.ns)?;
    let before = db.contents().await?;
    db.edit(json!({"backup": {"continuous": {}, "destination": s3.location("db")}})).await?;
    db.snapshot("saved", s3.location("db")).await?;
    db.shows("BackedUp=True/BackupCurrent").await?;
    plugin::ends(plugin::as_admin(&db.ns, "etcdctl db -- put later lost")?, 0, &["OK"])?;
    db.restore("saved").await?;
    db.ready().await?;
    assert_eq!(db.contents().await?, before);
    plugin::ends(plugin::as_admin(&db.ns, "status db")?, 0, &["Healthy"]).map(drop)
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "needs the lab"]
async fn a_namespace_that_denies_everything_needs_only_what_the_manual_allows() -> Result<()> {
    let (db, s3) = (Cluster::within(Namespace::new().await?, "db"), S3::start().await?);
    policy(&db.ns, "deny", json!({"podSelector": {}, "policyTypes": ["Ingress", "Egress"]}))?;
    // The visitors may try anything, so that only the members' ingress stops them.
    let visitors = json!({"matchExpressions": [{"key": "app", "operator": "Exists"}]});
    policy(&db.ns, "visitors", json!({"podSelector": visitors, "policyTypes": ["Egress"], "egress": [{}]}))?;

    let manual = std::fs::read_to_string(workspace::root().join("docs/security.md"))?;
    let mut blocks = manual.split("```yaml").filter_map(|rest| rest.split("```").next());
    let block = blocks.find(|it| it.contains("name: demo-egress")).context("the manual has no policy")?;
    let egress = (block.replace("demo", "db").replace("192.0.2.10", &s3.address().ip().to_string()))
        .replace("port: 443", &format!("port: {}", s3.address().port()));
    db.ns.kubectl_with("apply --filename=-", &egress)?;
    operate(&db, &s3).await
}

mod full {
    use super::*;

    #[tokio::test(flavor = "multi_thread", worker_threads = 1)]
    #[ignore = "needs the lab"]
    async fn the_policy_alone_keeps_strangers_out_and_everything_working() -> Result<()> {
        let db = Cluster::within(Namespace::new().await?, "db");
        operate(&db, &S3::start().await?).await
    }
}
