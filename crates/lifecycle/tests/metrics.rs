//! The series of clusters, as a scrape sees them.
#![cfg(test)]

use std::collections::BTreeMap;

use k8s_openapi::{apimachinery::pkg::apis::meta::v1::ObjectMeta, jiff::Timestamp};
use prometheus_client::{encoding::text::encode, registry::Registry};
use quorate_core::EtcdClusterStatus;
use quorate_lifecycle::{ClusterMetrics, Collector};
use serde_json::{from_value, json};

fn collector() -> (Registry, Collector) {
    let mut registry = Registry::with_prefix("quorate");
    let collector = Collector::register(&mut registry, "EtcdCluster");
    (registry, collector)
}

fn status(conditions: &[(&str, &str)]) -> EtcdClusterStatus {
    let since = "1970-01-01T00:01:00Z";
    let condition = |(type_, reason): &(&str, &str)| json!({"type": type_, "status": "True", "reason": reason, "message": "", "lastTransitionTime": since});
    let status = json!({
        "conditions": conditions.iter().map(condition).collect::<Vec<_>>(),
        "step": {"reason": "Rolling", "since": since},
        "database": {"sizeBytes": 20, "inUseBytes": 10, "quotaBytes": 100},
    });
    from_value(status).unwrap()
}

fn add(collector: &Collector, namespace: &str, name: &str, status: &EtcdClusterStatus) -> ClusterMetrics {
    let (namespace, name) = (Some(namespace.into()), Some(name.into()));
    let metrics = collector.add(&ObjectMeta { namespace, name, ..Default::default() });
    metrics.set_status(&status.conditions, status.step.as_ref(), 2, 3);
    metrics.set_database(status.database);
    metrics
}

fn scrape(registry: &Registry, prefix: &str) -> Vec<String> {
    let mut text = String::new();
    encode(&mut text, registry).unwrap();
    text.lines().filter(|line| line.starts_with(prefix)).map(Into::into).collect()
}

#[test]
fn a_cluster_has_these_series_until_it_is_cleared_or_gone() {
    let ((registry, collector), status) = (collector(), status(&[("Available", "QuorumAvailable")]));
    let db = add(&collector, "a", "db", &status);
    db.set_expiries(&[("peer", Timestamp::from_second(7).unwrap())].into());
    let of = r#"kind="EtcdCluster",namespace="a",name="db""#;
    let expected = format!(
        r#"quorate_cluster_condition_timestamp_seconds{{{of},type="Available",status="True",reason="QuorumAvailable"}} 60
quorate_cluster_step_timestamp_seconds{{{of},reason="Rolling"}} 60
quorate_cluster_members_ready{{{of}}} 2
quorate_cluster_members_wanted{{{of}}} 3
quorate_cluster_database_size_bytes{{{of}}} 20
quorate_cluster_database_in_use_bytes{{{of}}} 10
quorate_cluster_database_quota_bytes{{{of}}} 100
quorate_certificate_expiry_timestamp_seconds{{namespace="a",cluster="db",certificate="peer"}} 7"#
    );
    assert_eq!(scrape(&registry, "quorate").join("\n"), expected);

    db.clear();
    drop(add(&collector, "b", "db", &status));
    assert_eq!(scrape(&registry, "quorate"), [""; 0]);
}

#[test]
fn a_cluster_that_was_recreated_has_only_its_own_series() {
    let (registry, collector) = collector();
    let old = add(&collector, "a", "db", &status(&[("Ready", "Old")]));
    let _new = add(&collector, "a", "db", &status(&[("Ready", "New")]));
    let both = scrape(&registry, "quorate_cluster_condition");
    assert!(matches!(&both[..], [only] if only.contains("New")), "{both:?}");
    drop(old);
    assert_eq!(scrape(&registry, "quorate_cluster_condition"), both);
}

#[test]
fn conditions_of_others_can_neither_spoil_nor_swell_a_scrape() {
    let ((registry, collector), long) = (collector(), "x".repeat(129));
    let odd = [("A", "a\"} 1"), ("B", "two\nlines"), ("C\\", "c"), ("D", &long), ("example.com/E", "Fine")];
    let first = add(&collector, "a", "db", &status(&odd));
    let shown = scrape(&registry, "quorate_cluster_condition");
    assert!(matches!(&shown[..], [only] if only.contains("example.com/E")), "{shown:?}");
    drop(first);

    let types: Vec<_> = (0..100).map(|serial| format!("T{serial}")).collect();
    let _many = add(&collector, "a", "db", &status(&types.iter().map(|it| (&**it, "R")).collect::<Vec<_>>()));
    assert_eq!(scrape(&registry, "quorate_cluster_condition").len(), 12);
}

#[test]
#[cfg(target_os = "linux")]
fn a_cluster_with_everything_takes_under_a_kibibyte() {
    const CLUSTERS: usize = 20_000;
    let resident = || {
        let status = std::fs::read_to_string("/proc/self/status").unwrap();
        let line = status.lines().find(|line| line.starts_with("RssAnon:")).unwrap();
        line.split_whitespace().nth(1).unwrap().parse::<usize>().unwrap() * 1024
    };
    let types = [
        "Available",
        "Progressing",
        "Degraded",
        "Ready",
        "Secured",
        "SpaceAvailable",
        "FaultTolerant",
        "BackedUp",
        "BackupVerified",
    ];
    let ((registry, collector), status) = (collector(), status(&types.map(|it| (it, "QuorumHealthy"))));
    let one = add(&collector, "a", "db", &status);
    assert_eq!(scrape(&registry, "quorate_cluster_condition").len(), types.len());
    drop(one);
    let certificates = ["peer", "server", "operator", "client", "peer-ca", "client-ca"];
    let expiries = BTreeMap::from(certificates.map(|it| (it, Timestamp::UNIX_EPOCH)));

    let before = resident();
    let with_everything = |serial| {
        let metrics = add(&collector, &format!("{serial:063}"), &format!("{serial:040}"), &status);
        metrics.set_expiries(&expiries);
        metrics
    };
    let all: Vec<_> = (0..CLUSTERS).map(with_everything).collect();
    let each = (resident() - before) / all.len();
    println!("{each} bytes for each cluster");
    assert!(each < 1024, "{each} bytes");
}
