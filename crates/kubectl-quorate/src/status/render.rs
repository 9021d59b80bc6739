//! Renders a report as text.

use itertools::{Itertools, chain};
use k8s_openapi::jiff::Timestamp;
use quorate_core::{Database, VolumeUse};

use super::report::{Cluster, Health, Member, Problem, Report};
use crate::text::{age, bytes, table};

pub fn nothing(report: &Report, scope: &str) -> String {
    chain!([format!("There are no clusters in {scope}.")], warnings(report)).join("\n\n")
}

/// Warnings come last, so that a long table does not scroll them away.
pub fn fleet(report: &Report, has_namespaces: bool, now: Timestamp) -> String {
    let has_other_kinds = report.clusters.iter().any(|it| !it.is_etcd);
    let (namespace, kind) =
        (if has_namespaces { "NAMESPACE" } else { "" }, if has_other_kinds { "KIND" } else { "" });
    let backup = if report.clusters.iter().any(|it| it.continuous_backup.is_some()) { "BACKUP" } else { "" };
    let context = if report.clusters.iter().any(|it| it.context.is_some()) { "CONTEXT" } else { "" };
    let head = [
        context, namespace, "NAME", kind, "HEALTH", "SERVING", "VERSION", "QUOTA", "SNAPSHOT", backup,
        "STEP", "REASON",
    ];
    let row = |it: &Cluster| {
        let none = if it.may_have_snapshot { "?" } else { "-" };
        [
            it.context.clone().unwrap_or_default(),
            it.namespace.clone(),
            it.name.clone(),
            it.kind.clone(),
            it.health.to_string(),
            format!("{}/{}", it.serving, it.wanted),
            or_dash(it.version.clone()),
            or_dash(it.database.map(percent)),
            it.last_snapshot.as_ref().map_or(none.into(), |snapshot| age(snapshot.time, now)),
            or_dash(it.continuous_backup.as_ref().and_then(|it| Some(age(it.ranges.last()?.to.time, now)))),
            or_dash(it.step.as_ref().map(|step| step.reason.clone())),
            or_dash(it.reason.clone()),
        ]
    };
    let problems = report.clusters.iter().sorted_by_key(|it| it.health).flat_map(|cluster| {
        let prefix = format!("{}: ", full_name(cluster));
        cluster.problems.iter().map(move |it| problem(&prefix, it))
    });
    let counts = report.clusters.iter().map(|it| it.health).sorted().dedup_with_count();
    let counts = counts.map(|(count, health)| format!("{count} {health}")).join(", ");
    let rows = table(head, report.clusters.iter().map(row));
    chain!([rows], problems, [counts], warnings(report)).join("\n\n")
}

pub fn details(report: &Report, now: Timestamp) -> String {
    report.clusters.iter().flat_map(|cluster| detail(cluster, now)).chain(warnings(report)).join("\n\n")
}

fn detail(cluster: &Cluster, now: Timestamp) -> Vec<String> {
    let reason = cluster.reason.as_ref().map(|reason| format!(" ({reason})")).unwrap_or_default();
    let mut health = format!("{}{reason}", cluster.health);
    if matches!(cluster.health, Health::Stale | Health::Unverified) {
        health += &format!("; last reported as {}", cluster.reported_health);
    }
    let hosts = if cluster.externally_managed { ", on hosts that another tool manages" } else { "" };
    let mut facts = vec![
        (cluster.kind.as_str(), full_name(cluster)),
        ("Health", health),
        ("Serving", format!("{} of {}{hosts}", cluster.serving, cluster.wanted)),
        ("Version", or_dash(cluster.version.clone())),
    ];
    if cluster.is_etcd {
        let size = |it: Database| {
            let [size, quota, in_use] = [it.size_bytes, it.quota_bytes, it.in_use_bytes].map(bytes);
            format!("{size} of {quota} ({}), {in_use} in use", percent(it))
        };
        let volume = |it: VolumeUse| {
            let about = if it.measured { "" } else { "about " };
            format!("{about}{} of {}", bytes(it.used_bytes), bytes(it.capacity_bytes))
        };
        let snapshot = cluster.last_snapshot.as_ref().map(|it| {
            let caveat = if it.without_quorum { ", taken without a quorum" } else { "" };
            format!("{}, {} ago, revision {}{caveat}, at {}", it.name, age(it.time, now), it.revision, it.uri)
        });
        let none = if cluster.may_have_snapshot { "unknown" } else { "none" };
        facts.extend([
            ("Database", or_dash(cluster.database.map(size))),
            ("Volume", or_dash(cluster.volume.map(volume))),
            ("Last snapshot", snapshot.unwrap_or(none.into())),
        ]);
    }
    if let Some(backup) = &cluster.continuous_backup {
        let mut ranges = backup.ranges.iter().map(|it| format!("from {} to {}", it.from, it.to));
        let ranges = Some(ranges.join(&format!("\n{:16}", ""))).filter(|it| !it.is_empty());
        facts.extend([
            ("Backup", backup.folder.clone()),
            ("Restorable", ranges.unwrap_or("nothing yet".into())),
        ]);
    }
    let step =
        cluster.step.as_ref().map(|it| format!("{} for {}. {}", it.reason, age(it.since, now), it.message));
    facts.push(("Step", step.unwrap_or("none".into())));
    let facts = facts.iter().map(|(label, fact)| format!("{:16}{fact}", format!("{label}:"))).join("\n");

    let has_message = cluster.members.iter().any(|it| it.message.is_some());
    let head = ["MEMBER", "ID", "ROLE", "SERVING", "VERSION", if has_message { "MESSAGE" } else { "" }];
    let row = |it: &Member| {
        let (id, version) = (or_dash(it.id.clone()), or_dash(it.version.clone()));
        let serving = if it.serving { "yes" } else { "no" };
        [it.name.clone(), id, it.role.into(), serving.into(), version, it.message.clone().unwrap_or_default()]
    };
    let members = (!cluster.members.is_empty()).then(|| table(head, cluster.members.iter().map(row)));
    let problems = cluster.problems.iter().map(|it| problem("", it));
    chain!([facts], members, problems, cluster.notes.iter().map(|it| problem("NOTE: ", it))).collect()
}

fn full_name(Cluster { context, namespace, name, .. }: &Cluster) -> String {
    let context = context.as_ref().map(|context| format!(" in {context}")).unwrap_or_default();
    format!("{namespace}/{name}{context}")
}

fn warnings(report: &Report) -> impl Iterator<Item = String> {
    report.warnings.iter().map(|it| problem("WARNING: ", it))
}

fn problem(prefix: &str, problem: &Problem) -> String {
    let next = problem.next.iter().map(|it| format!("\n  {}:\n    {}", it.purpose, it.command)).join("");
    format!("{prefix}{}\n  {}{next}", problem.reason, problem.message.trim_end().replace('\n', "\n  "))
}

fn percent(database: Database) -> String {
    format!("{}%", database.size_bytes.saturating_mul(100) / database.quota_bytes.max(1))
}

fn or_dash(text: Option<String>) -> String {
    text.unwrap_or("-".into())
}
