//! What the values under `monitoring` do.

use anyhow::Result;
use serde_json::{Value, json};
use xtask::chart::{self, of_kind};

use crate::{render, text};

#[test]
fn monitoring_is_off_by_default_and_with_the_values_of_an_earlier_release() -> Result<()> {
    for values in ["crds.enabled=false", "crds.enabled=false,monitoring=null"] {
        let chart = chart::render("home", &[values])?;
        assert!(!chart.contains("monitoring.coreos.com") && !chart.contains("grafana"), "{values}");
    }
    Ok(())
}

#[test]
fn only_enabled_components_are_scraped_and_alerted_on() -> Result<()> {
    let objects =
        render(&["clusterController.enabled=false,brokerController.enabled=true,namespaces={a,b}"])?;
    let rules = chart::rules(&objects);
    let missed: Vec<_> = rules.iter().filter_map(|rule| rule["labels"]["job"].as_str()).collect();
    let expected = ["member-controller", "broker-controller", "admission-guard"];
    assert_eq!(missed, expected.map(|component| format!("home/quorate-{component}")));
    assert!(rules.iter().all(|rule| rule["alert"] != "QuorateQuorumLost"));

    let job =
        |monitor: &Value| monitor["spec"]["podMetricsEndpoints"][0]["relabelings"][0]["replacement"].clone();
    let (members, ours): (Vec<_>, Vec<_>) =
        of_kind(&objects, "PodMonitor").partition(|monitor| job(monitor) == "home/quorate-members");
    assert_eq!(ours.into_iter().map(job).collect::<Vec<_>>(), missed);
    assert_eq!(members[0]["spec"]["namespaceSelector"], json!({"matchNames": ["a", "b"]}));
    Ok(())
}

#[test]
fn alerts_and_the_dashboard_take_their_values() -> Result<()> {
    let objects = render(&[
        "monitoring.labels.release=true,monitoring.dashboard.namespace=grafana,monitoring.dashboard.labels.mine=1",
        "monitoring.alerts.disabled={QuorateQuorumLost},monitoring.alerts.labels.team=7",
        "monitoring.alerts.quotaPercent=65,monitoring.alerts.runbookUrl=https://example.com/runbook",
        "monitoring.alerts.backupLagMinutes=20",
    ])?;
    let rules = chart::rules(&objects);
    let rule = |name: &str| rules.iter().find(|rule| rule["alert"] == name);
    let quota = rule("QuorateQuotaNearlyFull").unwrap();
    assert!(rule("QuorateQuorumLost").is_none() && text(&quota["expr"]).ends_with(">= 65 / 100"));
    assert!(text(&rule("QuorateBackupLagging").unwrap()["expr"]).contains("> 20 * 60"));
    assert_eq!(quota["labels"], json!({"severity": "warning", "team": "7"}));
    assert_eq!(quota["annotations"]["runbook_url"], "https://example.com/runbook#quoratequotanearlyfull");
    for selected in of_kind(&objects, "PodMonitor").chain(of_kind(&objects, "PrometheusRule")) {
        assert_eq!(selected["metadata"]["labels"]["release"], "true");
    }
    let dashboard = &of_kind(&objects, "ConfigMap").next().unwrap()["metadata"];
    assert_eq!((text(&dashboard["namespace"]), text(&dashboard["labels"]["mine"])), ("grafana", "1"));
    Ok(())
}

#[test]
fn a_label_that_is_null_is_left_out() -> Result<()> {
    let objects =
        render(&["monitoring.labels.gone=null,monitoring.alerts.labels.gone=null,podLabels.gone=null"])?;
    assert!(objects.iter().all(|object| !object.to_string().contains(r#""gone":"#)));
    Ok(())
}

#[test]
fn bad_values_are_refused_by_name() {
    for (value, words) in [
        ("alerts.disabled={QuorumLost}", "QuorumLost is none of QuorateQuorumLost"),
        ("alerts.quotaPercent=101", "quotaPercent"),
        ("alerts.labels.my-team=a", "my-team"),
        ("podMonitors.interval=soon", "interval"),
        ("podMonitor.enabled=true", "podMonitor"),
    ] {
        let refusal = render(&[&format!("monitoring.{value}")]).unwrap_err().to_string();
        assert!(refusal.split_once("Error").unwrap().1.contains(words), "{refusal}");
    }
}
