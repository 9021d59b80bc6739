//! Builds the report from what was read. A cluster whose status may be out of date is never called healthy.

use itertools::Itertools;
use quorate_core::ConditionType::{Available, Degraded, Progressing, Ready};
use quorate_core::{Reason, Truth, find_condition, reason_of, truth_of};

use super::advice::{Adviser, is_starting};
use super::kinds::{Facts, KINDS};
use super::observed::Observed;
use super::report::{Cluster, Freshness, Health, Next, Problem, Report};
use crate::controllers::{self, Liveness};
use crate::{snapshots::Snapshot, text::Shell};

pub fn report(observed: &Observed, shell: &Shell) -> Report {
    let disconnected = |why| Problem::new("Disconnected", format!("This is not being updated: {why}"), []);
    let outage = observed.outage.iter().map(disconnected);
    let forbidden = observed.forbidden.iter().map(|message| Problem::new("Forbidden", message, []));
    let mut report = Report { clusters: Vec::new(), warnings: outage.chain(forbidden).collect() };
    let snapshots = observed.snapshots.iter().map(|((namespace, _), it)| ((namespace, &it.cluster), it));
    let snapshots = snapshots.into_group_map();
    let no_facts = Facts::default();
    for (key @ (namespace, name, kind), decoded) in &observed.clusters {
        let (kind, pods) = (&KINDS[*kind], observed.pods.get(key).map(Vec::as_slice));
        let mut shown = decoded.as_ref().map(|(shown, _)| shown.clone()).unwrap_or_default();
        (shown.kind, shown.namespace, shown.name) =
            (kind.resource.kind.clone(), namespace.clone(), name.clone());
        let facts = decoded.as_ref().map_or(&no_facts, |(_, facts)| facts);
        let (adviser, mut cluster) = (
            Adviser {
                kind,
                cluster: &shown,
                facts,
                pods,
                shell,
                is_remote: observed.controllers.is_remote(namespace),
            },
            shown.clone(),
        );
        if let Err(error) = decoded {
            let message = format!("This plugin cannot decode it, and may be older than its CRD: {error}");
            let next = adviser.on_cluster("See the object", "get -o yaml");
            cluster.problems.push(Problem::new(Reason::InvalidObject, message, [next]));
            cluster.reason = Some(Reason::InvalidObject.to_string());
        } else {
            let snapshots = snapshots.get(&(namespace, name)).into_iter().flatten().copied();
            cluster.last_snapshot = Snapshot::last(snapshots, name, facts.cluster_id).cloned();
            cluster.may_have_snapshot = cluster.is_etcd && observed.are_snapshots_forbidden;
            read_conditions(&mut cluster, &adviser);
            report.warnings.extend(check_freshness(&mut cluster, &adviser, observed));
        }
        report.clusters.push(cluster);
    }
    report.warnings = report.warnings.into_iter().unique().collect();
    report
}

/// Sets the health that status reports, however old that is.
fn read_conditions(cluster: &mut Cluster, adviser: &Adviser) {
    let conditions = &adviser.facts.conditions;
    let is = |type_, truth| truth_of(conditions, type_) == truth;
    (cluster.problems, cluster.notes) = (adviser.problems(), adviser.notes());
    let is_degraded = !is(Degraded, Truth::False) && !is_starting(conditions);
    cluster.reported_health = match truth_of(conditions, Available) {
        _ if reason_of(conditions, Available) == Some(Reason::Dormant) => Health::Dormant,
        Truth::False if is(Progressing, Truth::True) && !is_degraded => Health::Progressing,
        Truth::False => Health::Down,
        Truth::Unknown => Health::Unknown,
        Truth::True if is(Degraded, Truth::True) => Health::Degraded,
        Truth::True if !cluster.problems.is_empty() => Health::Warning,
        Truth::True if is(Ready, Truth::True) => Health::Healthy,
        Truth::True => Health::Progressing,
    };
    let problem = cluster.problems.first().map(|problem| problem.reason.clone());
    cluster.reason = problem.or_else(|| Some(find_condition(conditions, Ready)?.reason.clone()));
}

/// Lowers the health if status may be out of date, or if a controller is down. Returns the warnings for that.
fn check_freshness(cluster: &mut Cluster, adviser: &Adviser, observed: &Observed) -> Vec<Problem> {
    let (Adviser { facts, shell, .. }, namespace) = (adviser, &cluster.namespace);
    let (mut freshness, mut cause, mut warnings) = (Freshness::Current, None, Vec::new());
    for (index, component) in facts.controllers.iter().enumerate() {
        let writes_status = index == 0;
        let effect = match *component {
            _ if writes_status => "Status is stale, and the clusters may be down",
            controllers::SNAPSHOT => "No snapshots are taken",
            _ => "Lost Pods are not recreated",
        };
        let mut absent = |reason: &str, why: String, purpose, command| {
            freshness = if writes_status { Freshness::Stale } else { freshness };
            cause.get_or_insert(reason.to_owned());
            Problem::new(reason, format!("{why}. {effect}"), [Next { purpose, command }])
        };
        warnings.push(match observed.controllers.liveness(component, namespace, shell) {
            Liveness::Up => continue,
            Liveness::CannotTell(_) if !writes_status => continue,
            Liveness::CannotTell(why) => {
                freshness = Freshness::Unverified;
                Problem::new("ControllerUnverified", format!("{why}. If it is not, status is stale"), [])
            }
            Liveness::Down(why, command) => absent("ControllerDown", why, "See why", command),
            Liveness::Missing => {
                let why =
                    format!("No {} is installed for the namespace {namespace}", component.replace('-', " "));
                let command =
                    shell.kubectl(namespace, "get deployments -A -l app.kubernetes.io/name=quorate");
                absent("ControllerMissing", why, "See what is installed", command)
            }
        });
    }
    let lacks_controller = cause.is_some();
    if observed.outage.is_some() {
        (freshness, cause) = (Freshness::Stale, Some("Disconnected".into()));
    } else if freshness != Freshness::Stale && facts.observed_generation < facts.generation {
        let message = match facts.observed_generation {
            Some(_) => "Its status is for an earlier spec: the controller has not reported on the last edit",
            None => "The controller has not reported on it yet",
        };
        let next = adviser.on_cluster("If this lasts, see its Events", "describe");
        cluster.problems.insert(0, Problem::new("NotObserved", message, [next]));
        (freshness, cause) = (Freshness::Stale, Some("NotObserved".into()));
    }
    cluster.freshness = freshness;
    cluster.health = match freshness {
        Freshness::Stale => Health::Stale,
        Freshness::Unverified => cluster.reported_health.min(Health::Unverified),
        Freshness::Current if lacks_controller => cluster.reported_health.min(Health::Warning),
        Freshness::Current => cluster.reported_health,
    };
    if cluster.health != cluster.reported_health && cause.is_some() {
        cluster.reason = cause;
    }
    warnings
}
