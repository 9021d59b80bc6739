//! Each case changes one thing about a healthy install, and lists every alert that then fires.

use std::{collections::BTreeMap, fs, process::Command};

use anyhow::Result;
use quorate_core::Reason;
use serde_json::{Value, json};
use xtask::{chart, images::COMPONENTS, shell::Run, tools::prometheus};

use crate::{all_rules, render, text};

const JOB: &str = "home/quorate-cluster-controller";
const DB: &str = r#"kind="EtcdCluster",namespace="a",name="db""#;
const RELEASED: &str = r#"namespace="a",cluster="db""#;
const HEALTHY: &str = "Available=True/QuorumHealthy Progressing=False/Reconciled Degraded=False/QuorumHealthy \
                       Ready=True/QuorumHealthy Secured=True/Valid BackedUp=True/SnapshotTaken \
                       BackupVerified=True/Verified";

struct Case {
    /// Values in promtool's notation, one a minute, by series.
    series: BTreeMap<String, String>,
    minutes: u32,
    fires: Vec<(String, String)>,
}

fn job(component: &str) -> String {
    format!(r#"job="home/quorate-{component}""#)
}

fn case() -> Case {
    let mut case = Case { series: BTreeMap::new(), minutes: 35, fires: Vec::new() };
    for component in COMPONENTS {
        let job = job(component);
        case = case.with(&format!("up{{{job}}}"), 1).with(&format!("quorate_watch_errors_total{{{job}}}"), 3);
        if component.ends_with("-controller") {
            case = case.with(&format!("quorate_leader{{{job}}}"), 1);
            case = case.with(&format!(r#"quorate_leader{{{job},pod="standby"}}"#), 0);
        }
    }
    case.guard_expires_in(86_400)
        .guard_probes("a", "1+0x400")
        .with(&format!(r#"quorate_objects{{job="{JOB}"}}"#), 1)
        .gauge("members_wanted", 3)
        .gauge("database_quota_bytes", 100)
        .gauge("database_size_bytes", 79)
        .expires_in_days(8)
        .backed_up_hours_ago(191)
        .backup_lags("300+0x400")
        .conditions(HEALTHY)
}

impl Case {
    fn with(self, series: &str, value: i64) -> Self {
        self.over_time(series, &format!("{value}+0x400"))
    }

    fn over_time(mut self, series: &str, values: &str) -> Self {
        self.series.insert(series.into(), values.into());
        self
    }

    fn without(mut self, words: &str) -> Self {
        self.series.retain(|series, _| !series.contains(words));
        self
    }

    fn gauge(self, name: &str, value: i64) -> Self {
        self.with(&format!(r#"quorate_cluster_{name}{{job="{JOB}",{DB}}}"#), value)
    }

    fn expires_in_days(self, days: i64) -> Self {
        let labels = format!(r#"job="{JOB}",{RELEASED},certificate="peer""#);
        self.with(&format!("quorate_certificate_expiry_timestamp_seconds{{{labels}}}"), days * 86_400)
    }

    fn guard_expires_in(self, seconds: i64) -> Self {
        self.with(
            &format!("quorate_guard_certificate_expiry_timestamp_seconds{{{}}}", job("admission-guard")),
            seconds,
        )
    }

    fn guard_probes(self, pod: &str, results: &str) -> Self {
        self.over_time(
            &format!(r#"quorate_guard_reachable{{{},pod="{pod}"}}"#, job("admission-guard")),
            results,
        )
    }

    fn backed_up_hours_ago(self, hours: i64) -> Self {
        self.with(
            &format!("quorate_snapshot_age_seconds{{{},{RELEASED}}}", job("snapshot-controller")),
            hours * 3600,
        )
    }

    fn backup_lags(self, seconds: &str) -> Self {
        self.over_time(
            &format!("quorate_backup_lag_seconds{{{},{RELEASED}}}", job("snapshot-controller")),
            seconds,
        )
    }

    /// Such as `Available=False/QuorumLost Degraded=True/QuorumLost`.
    fn conditions(self, conditions: &str) -> Self {
        conditions.split_whitespace().fold(self, |case, it| {
            let type_ = format!(r#"type="{}""#, it.split_once('=').unwrap().0);
            case.without(&type_).with(&condition(&format!(r#"job="{JOB}",{DB}"#), it), 0)
        })
    }

    fn outage(self, reason: &str) -> Self {
        self.conditions(&format!("Available=False/{reason} Degraded=True/{reason} Ready=False/{reason}"))
    }

    fn after(self, minutes: u32) -> Self {
        Self { minutes, ..self }
    }

    fn fires(mut self, alert: &str, labels: &str) -> Self {
        self.fires.push((format!("Quorate{alert}"), labels.into()));
        self
    }

    fn fires_with_reason(self, alert: &str, reason: &str) -> Self {
        self.fires(alert, &format!(r#"{DB},reason="{reason}""#))
    }

    fn fires_as_down(self, alert: &str, component: &str) -> Self {
        self.fires(alert, &format!(r#"{},component="{component}",namespace="home""#, job(component)))
    }
}

fn condition(of: &str, condition: &str) -> String {
    let [type_, status, reason] = condition.split(['=', '/']).collect::<Vec<_>>()[..] else { panic!() };
    format!(
        r#"quorate_cluster_condition_timestamp_seconds{{{of},type="{type_}",status="{status}",reason="{reason}"}}"#
    )
}

fn cases() -> Vec<Case> {
    let lost = |of: &str| condition(of, "Available=False/QuorumLost");
    let brokers = r#"kind="BrokerCluster",namespace="a",name="db""#;
    let (etcd, members) = (job("cluster-controller"), job("member-controller"));
    let dormant =
        "Available=False/Dormant Degraded=False/Dormant Ready=False/Dormant BackedUp=Unknown/Dormant";
    let one_down = "Available=True/QuorumAvailable Degraded=True/MembersUnhealthy";
    let until_minute_9 = || case().over_time(&lost(&format!(r#"{etcd},{DB},pod="old""#)), "0+0x9 stale");
    let edge = r#"kubernetes_cluster="edge""#;
    let up = |job: &str, pod: &str| format!(r#"quorate_remote_cluster_up{{{job},{edge},pod="{pod}"}}"#);
    let mut cases = vec![
        case(),
        case().outage("QuorumLost").after(0),
        case().outage("DiskFull").after(1).fires("QuorumLost", DB),
        case().outage("OutOfMemory").conditions("Progressing=False/OutOfMemory").fires("QuorumLost", DB),
        case().outage("QuorumLost").after(1).fires("QuorumLost", DB),
        case().outage("QuorumLost").conditions("Progressing=False/QuorumLost").fires("QuorumLost", DB),
        case()
            .with(&lost(&format!("{},{brokers}", job("broker-cluster-controller"))), 0)
            .fires("QuorumLost", brokers),
        // A remote cluster has an etcd of the same name, which is told apart.
        case().with(&lost(&format!("{etcd},{edge},{DB}")), 0).fires("QuorumLost", &format!("{edge},{DB}")),
        case().with(&up(&etcd, "a"), 0).with(&up(&members, "b"), 1).after(1),
        case().with(&up(&etcd, "a"), 0).with(&up(&members, "b"), 1).after(2).fires("RemoteClusterDown", edge),
        case().with(&up(&etcd, "a"), 0).with(&up(&members, "b"), 0).fires("RemoteClusterDown", edge),
        case().with(&up(&etcd, "a"), 0).with(&up(&etcd, "b"), 1),
        // Leading in a remote cluster is no substitute for leading here.
        case()
            .with(&format!("quorate_leader{{{members}}}"), 0)
            .with(&format!("quorate_leader{{{members},{edge}}}"), 1)
            .fires_as_down("ControllerDown", "member-controller"),
        // A cluster of another install.
        case().with(&lost(&format!(r#"job="away/quorate-cluster-controller",{DB}"#)), 0),
        // The alert keeps firing through a change of leader.
        until_minute_9()
            .over_time(&lost(&format!(r#"{etcd},{DB},pod="new""#)), "_x11 0+0x9")
            .after(11)
            .fires("QuorumLost", DB),
        // With no new leader, it keeps firing until QuorateControllerDown fires.
        until_minute_9()
            .over_time(&format!("quorate_leader{{{etcd}}}"), "1+0x9 stale")
            .after(13)
            .fires("QuorumLost", DB)
            .fires_as_down("ControllerDown", "cluster-controller"),
        until_minute_9().after(16),
        case()
            .outage("AllMembersLost")
            .conditions("Progressing=False/AllMembersLost")
            .fires("AllMembersLost", DB),
        case()
            .outage("NoSpace")
            .conditions("Progressing=False/NoSpace")
            .fires_with_reason("ClusterUnavailable", "NoSpace"),
        case().conditions(dormant).backed_up_hours_ago(1000),
        case().conditions(
            "Available=False/Bootstrapping Degraded=False/Bootstrapping Progressing=True/Bootstrapping",
        ),
        case().conditions("Available=Unknown/Unreachable").after(9),
        case()
            .conditions("Available=Unknown/Unreachable")
            .fires_with_reason("ClusterHealthUnknown", "Unreachable"),
        case().with(&format!("quorate_objects{{{etcd}}}"), 2).fires("ClusterUnreadable", &etcd),
        case().without("quorate_cluster_").fires("ClusterUnreadable", &etcd),
        case().without("quorate_cluster_").with(&format!("quorate_objects{{{etcd}}}"), 0),
        case().conditions(one_down).after(14),
        case().conditions(one_down).fires_with_reason("ClusterDegraded", "MembersUnhealthy"),
        case().conditions("Progressing=True/Rolling Ready=False/Rolling"),
        case()
            .conditions("Progressing=False/DeadlineExceeded")
            .fires_with_reason("StepStuck", "DeadlineExceeded"),
        case().conditions("Ready=False/VersionMismatch").fires_with_reason("StepStuck", "VersionMismatch"),
        case().conditions("Progressing=False/Paused"),
        case().conditions("Progressing=False/WaitingForWindow Ready=False/WaitingForWindow").after(361),
        case().conditions("Progressing=False/RollQueued Ready=False/RollQueued").after(361),
        case().conditions("Progressing=False/Paused").after(361).fires("ClusterPaused", DB),
        case().gauge("database_size_bytes", 80).fires("QuotaNearlyFull", DB),
        case()
            .expires_in_days(6)
            .fires("CertificateExpiring", r#"namespace="a",name="db",certificate="peer""#),
        case().conditions("SpaceAvailable=False/VolumeNearlyFull").fires("VolumeNearlyFull", DB),
        case()
            .gauge("partitions_leaderless", 0)
            .gauge("partitions_under_replicated", 0)
            .gauge("disk_used_percent", 84),
        case()
            .outage("PartitionsUnavailable")
            .gauge("partitions_leaderless", 1)
            .fires("PartitionsLeaderless", DB),
        case().gauge("partitions_under_replicated", 1).after(14),
        case().gauge("partitions_under_replicated", 1).fires("PartitionsUnderReplicated", DB),
        case().gauge("disk_used_percent", 85).fires("BrokerDiskLow", DB),
        case().conditions("Secured=False/Plaintext"),
        case().conditions("Secured=True/RotatingCA"),
        case()
            .conditions("Secured=True/SecretMissing")
            .fires_with_reason("CredentialsUnusable", "SecretMissing"),
        case()
            .conditions("Secured=Unknown/CertificatePending")
            .fires_with_reason("CredentialsUnusable", "CertificatePending"),
        case().conditions("BackedUp=False/NoSnapshotYet").after(29),
        case().conditions("BackedUp=False/SnapshotOverdue").fires("BackupStale", DB),
        case().conditions("BackedUp=False/BackupLagging").fires("BackupStale", DB),
        case().backup_lags("301+0x40").after(1),
        case().backup_lags("301+0x40").after(2).fires("BackupLagging", r#"namespace="a",name="db""#),
        // A cluster that wakes has caught up within a minute.
        case().backup_lags("9000 9060 5+0x40").after(3),
        // An old cluster's first snapshot is being stored, or never is.
        case().backup_lags("9000+60x40").conditions("BackedUp=False/BackupStarting").after(29),
        case().backup_lags("9000+60x40").conditions("BackedUp=False/BackupStarting").fires("BackupStale", DB),
        case().with(
            &format!(r#"quorate_backup_lag_seconds{{job="away/quorate-snapshot-controller",{RELEASED}}}"#),
            900,
        ),
        case().conditions("BackupVerified=Unknown/NotVerifiedYet"),
        case().conditions("BackupVerified=False/SnapshotInvalid").after(14),
        case().conditions("BackupVerified=False/SnapshotInvalid").after(15).fires("BackupUnverified", DB),
        case().backed_up_hours_ago(193).fires("BackupOld", r#"namespace="a",name="db""#),
        case()
            .over_time(&format!("quorate_watch_errors_total{{{members}}}"), "0+1x40")
            .fires("RequestsFailing", &members),
        case().over_time(&format!(r#"quorate_status_writes_total{{{etcd},result="outdated"}}"#), "0+1x40"),
        case()
            .over_time(&format!(r#"quorate_status_writes_total{{{etcd},result="failed"}}"#), "0+1x40")
            .fires("RequestsFailing", &etcd),
        case().without(&members).after(2),
        // Replicas answer, but none leads, and another install's leader is no substitute.
        case()
            .with(&format!("quorate_leader{{{members}}}"), 0)
            .with(r#"quorate_leader{job="away/quorate-member-controller"}"#, 1)
            .fires_as_down("ControllerDown", "member-controller"),
        case().guard_expires_in(60).fires_as_down("GuardDown", "admission-guard"),
        case().guard_probes("a", "0+0x40").after(4),
        case().guard_probes("a", "0+0x40").after(5).fires("GuardUnreachable", &job("admission-guard")),
        // Some probes fail, or a second replica's do.
        case().guard_probes("a", &["1 0"; 20].join(" ")).fires("GuardUnreachable", &job("admission-guard")),
        case().guard_probes("b", "0+0x40").fires("GuardUnreachable", &job("admission-guard")),
        // A restart, and the guard of another install.
        case().guard_probes("a", "1+0x9 0 0 1+0x30").after(16),
        case().with(r#"quorate_guard_reachable{job="away/quorate-admission-guard"}"#, 0),
        case().with(&format!("up{{{}}}", job("migrate")), 0).fires_as_down("MigratorDown", "migrate"),
    ];
    for component in COMPONENTS {
        let alert = match component {
            "admission-guard" => "GuardDown",
            "migrate" => "MigratorDown",
            _ => "ControllerDown",
        };
        cases.push(case().without(&job(component)).fires_as_down(alert, component));
    }
    cases
}

fn promtool(args: &str, files: &[(&str, Value)]) -> Result<String> {
    let dir = tempfile::tempdir()?;
    for (name, content) in files {
        fs::write(dir.path().join(name), content.to_string())?;
    }
    Command::new(prometheus::binaries()?.join("promtool"))
        .current_dir(dir.path())
        .args(args.split(' '))
        .read()
}

fn file(rules: &[Value]) -> (&'static str, Value) {
    ("rules.yaml", json!({"groups": [{"name": "quorate", "rules": rules}]}))
}

#[test]
fn each_alert_fires_when_it_should_and_at_no_other_time() -> Result<()> {
    let (rules, cases) = (all_rules()?, cases());
    promtool("check rules --lint-fatal rules.yaml", &[file(&rules)])?;
    for rule in &rules {
        let mut firings =
            cases.iter().flat_map(|case| &case.fires).filter(|(alert, _)| rule["alert"] == *alert);
        let (_, labels) = firings.next().unwrap_or_else(|| panic!("no case fires {}", rule["alert"]));
        // A label that only some series have is used under `with`.
        for rest in text(&rule["annotations"]["description"]).split("{{ $labels.").skip(1) {
            let label = rest.split(' ').next().unwrap();
            assert!(labels.contains(&format!("{label}=")), "{} has no label {label}", rule["alert"]);
        }
    }
    let test = |(serial, case): (usize, &Case)| {
        let series = case.series.iter().map(|(series, values)| json!({"series": series, "values": values}));
        let firing = |(alert, labels): &_| json!({"labels": format!(r#"{{alertname="{alert}",{labels}}}"#), "value": 1});
        json!({
            "name": format!("case {serial}"), "interval": "1m", "input_series": series.collect::<Vec<_>>(),
            "promql_expr_test": [{
                "expr": r#"sum without (alertstate, severity) (ALERTS{alertstate="firing"})"#,
                "eval_time": format!("{}m", case.minutes),
                "exp_samples": case.fires.iter().map(firing).collect::<Vec<_>>(),
            }],
        })
    };
    let tests: Vec<_> = cases.iter().enumerate().map(test).collect();
    let tests = json!({"rule_files": ["rules.yaml"], "evaluation_interval": "1m", "tests": tests});
    promtool("test rules tests.yaml", &[file(&rules), ("tests.yaml", tests)]).map(drop)
}

#[test]
fn the_dashboards_queries_parse() -> Result<()> {
    let queries = chart::dashboard_queries(&render(&[])?)?;
    assert!(queries.len() > 20 && queries.iter().all(|query| !query.contains(['@', '$'])), "{queries:#?}");
    let record = |(serial, query)| json!({"record": format!("query{serial}"), "expr": query});
    let rules: Vec<_> = queries.iter().enumerate().map(record).collect();
    promtool("check rules rules.yaml", &[file(&rules)]).map(drop)
}

#[test]
fn the_rules_name_only_reasons_that_exist() -> Result<()> {
    for rule in chart::rules(&render(&[])?) {
        let matchers = text(&rule["expr"]).split(", reason").filter(|rest| rest.starts_with(['=', '!']));
        for reason in matchers.flat_map(|rest| rest.split('"').nth(1).unwrap().split('|')) {
            assert!(Reason::parse(reason).is_some(), "{} names {reason}", rule["alert"]);
        }
    }
    Ok(())
}
