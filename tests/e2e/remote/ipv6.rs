//! A second release in the same lab stands in for a remote cluster. It is reached through its Secret alone.

use base64::{Engine, prelude::BASE64_STANDARD};
use quorate_tests::remote::RELEASE;
use tokio::task::block_in_place;
use xtask::lab::NAMESPACE;

use super::{all_are, all_say, at_home, controller_pod, controller_processes, holder, metrics};
use crate::plugin::{as_admin, ends};
use crate::prelude::*;

/// The controllers serve only their own namespace directly.
async fn management_cluster() -> Result<Namespace> {
    let ns = Namespace::new().await?;
    let values =
        format!("--set=remoteClusters.enabled=true,admissionGuard.enabled=false,namespaces={NAMESPACE}");
    block_in_place(|| ns.lab.install(&[&values]))?;
    eventually("the old Pods to go", async || {
        ensure!(at_home(&["get", "pods", "--output=name"])?.lines().count() == 4, "some are left");
        Ok(())
    })
    .await?;
    Ok(ns)
}

fn set_key(secret: &str, key: &str, text: &str) -> Result<String> {
    at_home(&["patch", "secret", secret, "--patch", &json!({"stringData": {key: text}}).to_string()])
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "needs the lab"]
async fn a_secret_adds_changes_and_removes_a_cluster_with_no_restart() -> Result<()> {
    let db = Cluster::within(management_cluster().await?, "db");
    let (ns, name, processes) = (&*db.ns, &*db.ns.name, controller_processes()?);
    let release = ns.manage_remotely(&[])?;
    ns.apply(&db.manifest_as_written(json!({"replicas": 1})))?;
    db.ready().await?;
    all_are(ns, name, "Leading").await?;
    assert_eq!(ns.kubectl("get deployments --output=name")?, "");

    let certificate =
        quorate_tls::Bundle::parse(ns.secret("db-quorate-server").await?["tls.crt"].as_bytes())?;
    let client_name = format!("db-client.{name}.svc.{}", ns.lab.config().domain);
    assert!(certificate.certificates()[0].covers(&client_name), "{certificate:?}");
    let served = metrics(ns).await?;
    let label = format!(r#"kubernetes_cluster="{name}""#);
    assert!(served.contains(&format!("quorate_remote_cluster_up{{{label}}} 1")), "{served}");
    assert!(
        served.contains(&format!(r#"quorate_cluster_members_ready{{{label},kind="EtcdCluster""#)),
        "{served}"
    );
    let log = at_home(&["logs", &controller_pod(ns).await?.name_any()])?;
    let about_it: Vec<_> = log.lines().filter(|line| line.contains("created ")).collect();
    assert!(!about_it.is_empty() && about_it.iter().all(|line| line.contains(&label)), "{log}");
    ends(as_admin(ns, "status --all-contexts")?, 0, &["CONTEXT", "lab ", "1 Healthy"])?;

    // By itself the token reads one ConfigMap, and acts as nobody but the controllers.
    let account = format!("--as=system:serviceaccount:{name}:{RELEASE}-remote");
    for (request, expected) in [
        (format!("impersonate serviceaccounts/{RELEASE}-cluster-controller"), true),
        ("impersonate serviceaccounts/default".into(), false),
        ("get secrets".into(), false),
    ] {
        assert_eq!(ns.kubectl(&format!("auth can-i {request} {account}")).is_ok(), expected, "{request}");
    }

    let encoded = at_home(&["get", "secret", name, "--output=jsonpath={.data.kubeconfig}"])?;
    let (good, members) = (String::from_utf8(BASE64_STANDARD.decode(encoded)?)?, db.processes().await?);
    set_key(name, "kubeconfig", &good.replace("token:", "tokenFile:"))?;
    all_say(ns, name, "InvalidSecret", "would read a local file").await?;
    assert!(metrics(ns).await?.contains(&format!("quorate_remote_cluster_up{{{label}}} 0")));
    ends(as_admin(ns, "status")?, 0, &["Stale", "management cluster's cluster controller is down"])?;
    set_key(name, "kubeconfig", &good)?;
    all_are(ns, name, "Leading").await?;

    drop(release);
    eventually("it to be left alone", async || {
        ensure!(
            holder(ns, name, &format!("{RELEASE}-cluster-controller")).await?.is_none(),
            "the Lease is held"
        );
        ensure!(!metrics(ns).await?.contains(&label), "it still has metrics");
        Ok(())
    })
    .await?;
    assert_eq!((db.processes().await?, controller_processes()?), (members, processes));
    Ok(())
}

mod full {
    use super::*;

    #[tokio::test(flavor = "multi_thread", worker_threads = 1)]
    #[ignore = "needs the lab"]
    async fn routed_pods_need_no_port_forward_and_a_revoked_token_is_reported() -> Result<()> {
        let db = Cluster::within(management_cluster().await?, "db");
        let (ns, name) = (&*db.ns, &*db.ns.name);
        let _release = ns.manage_remotely(&[])?;
        db.apply(json!({"replicas": 1}))?;
        db.ready().await?;

        let _release = ns.manage_remotely(&[
            "--set=managedRemotely.portForward=false,clusterController.maxConcurrentRolls=1",
        ])?;
        db.says("Available=Unknown/Unreachable", "port-forward").await?;
        let log = at_home(&["logs", &controller_pod(ns).await?.name_any()])?;
        assert!(
            log.lines().any(|line| line.contains("cannot port-forward") && line.contains("forbidden")),
            "{log}"
        );
        set_key(name, "podNetwork", "routed")?;
        db.ready().await?;

        ns.kubectl(&format!("delete secret {RELEASE}-remote-token"))?;
        all_say(ns, name, "Failing", "no longer valid").await?;
        let _release = ns.manage_remotely(&["--set=managedRemotely.portForward=false"])?;
        all_are(ns, name, "Leading").await?;
        ns.cluster_controller().stays_alive(3).await?;
        db.ready().await.map(drop)
    }
}
