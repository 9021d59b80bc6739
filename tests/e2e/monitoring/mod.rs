//! The chart's PodMonitors, alerts and dashboard, and Argo CD's health check, against what really runs.

pub mod prometheus;

use std::collections::BTreeSet;

use prometheus::Prometheus;
use tokio::task::block_in_place;
use xtask::{argocd, chart, images::COMPONENTS, lab::NAMESPACE};

use crate::{broker_cluster::Demo, install::series_of, prelude::*};

/// The chart, with the components that this lab has.
fn render(ns: &Namespace) -> Result<Vec<Value>> {
    let installed = ns.kubectl(&format!("get deployments --namespace={NAMESPACE} --output=name"))?;
    let switches = COMPONENTS.map(|it| chart::switch(it, installed.contains(&format!("/quorate-{it}"))));
    let values = format!("crds.enabled=false,namespaces={},{}", ns.name, switches.join(","));
    chart::objects(&block_in_place(|| chart::render(NAMESPACE, &[chart::MONITORING, &values]))?)
}

fn health(ns: &Namespace, object: &str) -> Result<String> {
    let object = serde_json::from_str(&ns.kubectl(&format!("get {object} --output=json"))?)?;
    block_in_place(|| argocd::health(&object))
}

/// Each metric of a query, with its matcher of `job` and the other labels that it matches.
fn selectors(query: &str) -> Vec<(String, Vec<&str>)> {
    let mut parts: Vec<_> = query.split('}').collect();
    parts.pop();
    let selector = |part| {
        let (before, matchers) = str::rsplit_once(part, '{').unwrap();
        let (metric, (job, _)) = (
            before.rsplit(['(', ' ', '\n']).next().unwrap(),
            matchers.split_once(", ").unwrap_or((matchers, "")),
        );
        let labels = matchers.split(", ").map(|matcher| matcher.split(['=', '!']).next().unwrap());
        (format!("{metric}{{{job}}}"), labels.collect())
    };
    parts.into_iter().map(selector).collect()
}

/// The labels that a query groups or joins by.
fn grouped(query: &str) -> impl Iterator<Item = &str> {
    let lists = [" by (", " on ("].into_iter().flat_map(|opening| query.split(opening).skip(1));
    lists.flat_map(|rest| rest.split(')').next().unwrap().split(", "))
}

async fn uses_only_what_is_served(prometheus: &Prometheus, query: &str) -> Result<()> {
    // `cluster` is kept in case a ruler has it, and label_replace makes `name`.
    let mut served = BTreeSet::from(["cluster".to_owned()]);
    served.extend(query.contains("label_replace").then(|| "name".into()));
    assert!(!selectors(query).is_empty(), "{query}");
    for (series, matched) in selectors(query) {
        let found = prometheus.finds(&series).await?;
        let mut labels: BTreeSet<_> =
            found.iter().flat_map(|it| it.as_object().unwrap().keys().cloned()).collect();
        // Only a remote cluster's series have this. `remote::ipv6` checks that they do.
        labels.insert("kubernetes_cluster".into());
        ensure!(
            matched.iter().all(|label| labels.contains(*label)),
            "{series} has {labels:?}, not {matched:?}"
        );
        served.extend(labels);
    }
    ensure!(grouped(query).all(|label| served.contains(label)), "{query} has only {served:?} to group by");
    prometheus.query(query).map(drop)
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "needs the lab"]
async fn prometheus_has_every_series_that_the_chart_uses_and_alerts_and_argo_cd_show_an_outage() -> Result<()>
{
    let backup =
        json!({"schedule": "0 0 30 2 *", "continuous": {}, "destination": {"pvc": {"claimName": "none"}}});
    let db = Cluster::create(json!({"replicas": 1, "backup": backup})).await?;
    let (ns, stuck) = (&db.ns, Cluster::within(db.ns.clone(), "stuck"));
    stuck.apply(json!({"replicas": 1, "nodeSelector": {"no": "node"}, "progressDeadlineSeconds": 1}))?;
    let objects = render(ns)?;
    // Only a BrokerCluster has the series that the alerts for Redpanda use.
    let brokers = Demo::new().await?;
    if objects.iter().any(|it| it["metadata"]["name"] == "quorate-broker-cluster-controller") {
        brokers.apply(json!({"replicas": 1}))?;
    }
    db.ready().await?;
    stuck.shows("Progressing=False/BootstrapFailed").await?;
    // The guard exports its review counter only after the first review.
    _ = ns.kubectl("delete pod db-0 --dry-run=server --as=alice --as-group=system:masters");

    let prometheus = Prometheus::start(ns, &objects).await?;
    let rules = chart::rules(&objects).into_iter().map(|rule| rule["expr"].as_str().unwrap().to_owned());
    for query in rules.chain(chart::dashboard_queries(&objects)?) {
        uses_only_what_is_served(&prometheus, &query).await?;
    }

    let alerts_are = async |expected: &[&str]| {
        let query = format!(r#"ALERTS{{namespace=~"{}|{NAMESPACE}"}}"#, ns.name);
        eventually(&format!("the alerts to be {expected:?}"), async || {
            let name = |it: &Value| format!("{} {}", it["name"], it["alertname"]).replace('"', "");
            let firing: BTreeSet<_> = prometheus.query(&query)?.iter().map(name).collect();
            ensure!(firing.iter().eq(expected), "they are {firing:?}");
            Ok(())
        })
        .await
    };
    alerts_are(&["db QuorateBackupStale", "stuck QuorateClusterUnavailable", "stuck QuorateStepStuck"])
        .await?;
    for (object, expected) in [
        ("etcdcluster/db", "Healthy (QuorumHealthy: 1 of 1"),
        ("etcdcluster/stuck", "Degraded (BootstrapFailed"),
        ("etcdmember/db-0", "Healthy (Running"),
    ] {
        shows(ns, object, expected).await?;
    }

    ns.kubectl("delete etcdcluster stuck")?;
    db.edit(json!({"backup": null})).await?;
    db.pause(true).await?;
    shows(ns, "etcdcluster/db", "Suspended (Paused").await?;
    db.pause(false).await?;
    // Its Pod cannot come back.
    db.edit(json!({"image": "lab.test/absent"})).await?;
    shows(ns, "etcdcluster/db", "Degraded (QuorumLost").await?;
    alerts_are(&["db QuorateQuorumLost"]).await?;
    prometheus.finds(&format!(r#"quorate_cluster_members_ready{{namespace="{}"}} == 0"#, ns.name)).await?;
    let left = series_of(&ns.cluster_controller().leader().await?, ns).await?;
    assert!(left.iter().all(|series| series.contains(r#"="db""#)), "{left:?}");

    db.edit(json!({"replicas": 0})).await?;
    shows(ns, "etcdcluster/db", "Suspended (Dormant").await?;
    alerts_are(&[]).await
}

async fn shows(ns: &Namespace, object: &str, expected: &str) -> Result<()> {
    eventually(&format!("Argo CD to show {expected}"), async || {
        let found = health(ns, object)?;
        found.starts_with(expected).then_some(()).context(found)
    })
    .await
}
