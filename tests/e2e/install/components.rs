//! One cluster survives an upgrade, the chart's removal, and each component being installed by itself.

use std::fs;

use quorate_tests::brokers;
use tokio::task::block_in_place;
use xtask::{lab::NAMESPACE, workspace};

use super::{
    Release,
    manifests::{Component, manifest},
    series_of,
};
use crate::prelude::*;

mod ipv6 {
    use super::*;

    #[tokio::test(flavor = "multi_thread", worker_threads = 1)]
    #[ignore = "needs the lab"]
    async fn a_cluster_outlives_an_upgrade_the_chart_and_each_plain_component_alone() -> Result<()> {
        let (db, home) = (Cluster::within(Namespace::new().await?, "db"), &Namespace::new().await?);
        let release = Release { lab: &home.lab, home: NAMESPACE };
        install_with_released_values(&release)?;
        db.apply(json!({"replicas": 1, "deletionPolicy": "Delete"}))?;
        let (before, processes, writer) = (db.ready().await?, db.processes().await?, db.writer().await?);

        // These values have no `monitoring`, and the annotation restarts each controller, as a new image would.
        let old = db.ns.cluster_controller().leader().await?;
        release.upgrade(&[
            "--reuse-values",
            "--set=podAnnotations.new=true,monitoring.dashboard.enabled=true",
        ])?;
        home.kubectl(&format!("get configmap quorate-dashboard --namespace={NAMESPACE}"))?;
        eventually("a new leader", async || {
            let leader = db.ns.cluster_controller().leader().await?;
            (leader.uid() != old.uid()).then_some(()).context("the old one leads")
        })
        .await?;
        db.edit(json!({"progressDeadlineSeconds": 500})).await?;
        assert_eq!((ids(&db.ready().await?), &db.processes().await?), (ids(&before), &processes));

        release.uninstall()?;
        writer.is_writing().await?;
        let outcome = check_each_component(home, &db).await;

        block_in_place(|| home.lab.install(&[]))?;
        outcome?;
        db.edit(json!({"progressDeadlineSeconds": 400})).await?;
        assert_eq!((ids(&db.ready().await?), db.processes().await?), (ids(&before), processes));
        writer.verify().await.map(drop)
    }
}

fn install_with_released_values(release: &Release) -> Result<()> {
    let (root, chart) =
        (workspace::root(), release.lab.dir().join(format!("released-{}", std::process::id())));
    std::process::Command::new("cp").arg("-r").arg(root.join("deploy/helm/quorate")).arg(&chart).read()?;
    fs::write(chart.join("values.yaml"), include_str!("released-values.yaml"))?;
    release.upgrade_to(&chart, &[&format!("--values={}", root.join("tests/values.yaml").display())])?;
    Ok(fs::remove_dir_all(chart)?)
}

async fn check_each_component(home: &Namespace, db: &Cluster) -> Result<()> {
    let had_brokers = home.kubectl("get crd brokers.quorate.io").is_ok();
    let (etcd_crds, broker_crds) = (manifest(home, "etcd-crds")?, manifest(home, "broker-crds")?);
    home.kubectl_with("apply --filename=-", &format!("{etcd_crds}{broker_crds}"))?;

    check_etcd_controllers(home, db).await?;
    check_other_components(home, db).await?;
    check_broker_controllers(home).await?;
    // Helm would refuse CRDs that it did not make.
    if !had_brokers {
        home.kubectl_with("delete --filename=-", &broker_crds)?;
    }
    Ok(())
}

/// Waits until an object's JSON contains this text.
async fn mentions(ns: &Namespace, object: &str, words: &str) -> Result<()> {
    eventually(&format!("{object} to mention {words:?}"), async || {
        let found = ns.kubectl(&format!("get {object} --output=json"))?;
        found.contains(words).then_some(()).context(found)
    })
    .await
}

async fn check_etcd_controllers(home: &Namespace, db: &Cluster) -> Result<()> {
    let members = Component::apply(home, "member-controller").await?;
    db.ns.kubectl("delete service db-0")?;
    db.ns.holds::<Service>(&["db", "db-0", "db-client"]).await?;
    members.remove().await?;

    let clusters = Component::apply(home, "cluster-controller").await?;
    let fresh = Cluster::within(db.ns.clone(), "fresh");
    fresh.apply(json!({"replicas": 1}))?;
    for condition in ["Ready=False/Bootstrapping", "Progressing=True/Bootstrapping"] {
        fresh.says(condition, "Is the member controller running?").await?;
    }
    let members = Component::apply(home, "member-controller").await?;
    fresh.ready().await?;
    db.ns.kubectl("delete etcdcluster fresh")?;
    members.remove().await?;

    // A replica that loses the Lease stops exporting the clusters' metrics.
    assert!(series_of(&clusters.pod, &db.ns).await?.len() > 10);
    let take_over = json!({"spec": {"holderIdentity": "another", "leaseDurationSeconds": 600}});
    home.kubectl(&format!("patch lease quorate-cluster-controller --type=merge --patch={take_over}"))?;
    eventually("its series to go", async || {
        let left = series_of(&clusters.pod, &db.ns).await?;
        left.is_empty().then_some(()).context(left.join("\n"))
    })
    .await?;
    clusters.remove().await
}

async fn check_other_components(home: &Namespace, db: &Cluster) -> Result<()> {
    let ns = &db.ns;
    let snapshots = Component::apply(home, "snapshot-controller").await?;
    let spec = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
    ns.apply(&json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": "files"}, "spec": spec}))?;
    let spec = json!({"clusterRef": {"name": "db"}, "destination": {"pvc": {"claimName": "files"}}});
    ns.apply(&json!({"apiVersion": "quorate.io/v1alpha1", "kind": "EtcdSnapshot", "metadata": {"name": "one"}, "spec": spec}))?;
    mentions(ns, "etcdsnapshot/one", "SnapshotTaken").await?;
    snapshots.remove().await?;

    let users = Component::apply(home, "user-controller").await?;
    let spec = json!({"clusterRef": {"name": "db"}});
    ns.apply(&json!({"apiVersion": "quorate.io/v1alpha1", "kind": "EtcdUser", "metadata": {"name": "app"}, "spec": spec}))?;
    mentions(ns, "etcduser/app", "AuthDisabled").await?;
    users.remove().await?;

    // Its webhook refuses this, so the API server trusts the certificate that it made, even after another apply.
    let guard = Component::apply(home, "admission-guard").await?;
    guard.apply_again()?;
    eventually("the guard to refuse", async || {
        let refusal =
            ns.kubectl("delete crd etcdclusters.quorate.io --dry-run=server").err().context("it may go")?;
        refusal.to_string().contains(&format!("{}/db", ns.name)).then_some(()).context(refusal)
    })
    .await?;
    guard.remove().await?;

    let migrate = Component::apply(home, "migrate").await?;
    let (labels, container) = (json!({"app": "web"}), json!({"name": "web", "image": "web"}));
    ns.apply(&json!({
        "apiVersion": "apps/v1", "kind": "StatefulSet",
        "metadata": {"name": "web", "annotations": {"quorate.io/migrate": "true"}},
        "spec": {
            "replicas": 0, "selector": {"matchLabels": labels},
            "template": {"metadata": {"labels": labels}, "spec": {"containers": [container]}},
        },
    }))?;
    assert!(ns.event("MigrationFailed").await?.contains("runs neither etcd nor Redpanda"));
    migrate.remove().await
}

async fn check_broker_controllers(home: &Namespace) -> Result<()> {
    let ns = &brokers::namespace().await?;
    let clusters = Component::apply(home, "broker-cluster-controller").await?;
    let spec = brokers::spec(1);
    ns.apply(&json!({"apiVersion": "quorate.io/v1alpha1", "kind": "BrokerCluster", "metadata": {"name": "rp"}, "spec": spec}))?;
    mentions(ns, "brokercluster/rp", "the broker controller has not reported on it").await?;
    let wanted = format!(
        r#"quorate_cluster_members_wanted{{kind="BrokerCluster",namespace="{}",name="rp"}} 1"#,
        ns.name
    );
    assert!(series_of(&clusters.pod, ns).await?.contains(&wanted));
    clusters.remove().await?;

    let brokers = Component::apply(home, "broker-controller").await?;
    ns.holds::<Pod>(&["rp-0"]).await?;
    ns.kubectl("delete brokercluster rp")?;
    ns.holds::<quorate_core::broker::Broker>(&[]).await?;
    brokers.remove().await
}
