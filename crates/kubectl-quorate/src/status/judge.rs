//! From what was read to what is shown. Nothing is called healthy that may be out of date.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, ObjectMeta};
use quorate_core::{
    ConditionType::{Available, Degraded, Progressing, Ready},
    EtcdCluster, MemberReport, StepTimer,
    broker_cluster::{BrokerCluster, BrokerReport},
    find_condition,
    metadata::is_paused,
};
use serde::Deserialize;

use super::{
    Kind, Seen,
    advice::{self, Adviser},
    report::{Cluster, Freshness, Health, Member, Next, Problem, Report, Step, Taken},
};
use crate::{
    controllers::{self, Liveness},
    text::Shell,
};

/// What both kinds have.
struct Common {
    metadata: ObjectMeta,
    observed_generation: Option<i64>,
    conditions: Vec<Condition>,
    step: Option<StepTimer>,
    /// The first writes its status.
    needs: Vec<&'static str>,
}

pub fn report(seen: &Seen, shell: &Shell) -> Report {
    let mut report = Report::default();
    report.warnings.extend(
        seen.outage
            .iter()
            .map(|why| Problem::new("Disconnected", format!("This is not being updated: {why}"), [])),
    );
    report.warnings.extend(seen.gaps.iter().map(|gap| Problem::new("Forbidden", gap, [])));
    let mut snapshots = BTreeMap::<_, Vec<_>>::new();
    for ((namespace, _), taken) in &seen.snapshots {
        snapshots.entry((namespace, &taken.cluster)).or_default().push(taken);
    }
    for (key @ (namespace, name, kind), object) in &seen.clusters {
        let mut cluster = Cluster { namespace: namespace.clone(), name: name.clone(), ..Cluster::default() };
        cluster.pods = seen.pods.get(key).cloned();
        let common = if *kind == Kind::Etcd {
            (cluster.kind, cluster.may_have_snapshot) = ("EtcdCluster", seen.has_no_snapshot_list);
            let taken = snapshots.remove(&(namespace, name)).unwrap_or_default();
            EtcdCluster::deserialize(object).map(|object| etcd(object, taken, &mut cluster))
        } else {
            cluster.kind = "BrokerCluster";
            BrokerCluster::deserialize(object).map(|object| brokers(object, &mut cluster))
        };
        match common {
            Ok(common) => {
                assess(&common, &mut cluster, shell);
                date(&common, &mut cluster, seen, shell, &mut report.warnings);
            }
            Err(error) => {
                let message = format!("This plugin cannot decode it, and may be older than its CRD: {error}");
                let next = Adviser { cluster: &cluster, shell }.on_cluster("See the object", "get -o yaml");
                cluster.problems.push(Problem::new("InvalidObject", message, [next]));
                cluster.reason = Some("InvalidObject".into());
            }
        }
        report.clusters.push(cluster);
    }
    report
}

fn etcd(object: EtcdCluster, taken: Vec<&Taken>, cluster: &mut Cluster) -> Common {
    cluster.allows_plaintext = object.client_tls().is_some_and(|tls| tls.allow_plaintext);
    cluster.hosts = object.spec.externally_managed_member_addresses.iter().flatten().copied().collect();
    let status = object.status.unwrap_or_default();
    let member = |it: MemberReport| Member {
        role: match (status.leader.as_ref() == Some(&it.name), it.voter) {
            (true, _) => "leader",
            (false, true) => "follower",
            (false, false) => "learner",
        },
        id: it.id.map(String::from),
        serving: it.serving,
        version: it.version.map(String::from),
        message: it.message.or(it.behind.then(|| "It runs an older configuration than is published".into())),
        name: it.name,
    };
    cluster.members = status.members.into_iter().map(member).collect();
    (cluster.serving, cluster.wanted) = (status.ready_members.into(), object.spec.replicas.into());
    (cluster.version, cluster.database) = (status.version.map(String::from), status.database);
    cluster.volume = status.volume;
    cluster.externally_managed = object.spec.is_external();
    cluster.last_snapshot = Taken::last(taken, &cluster.name, status.cluster_id).cloned();
    let mut needs = vec![controllers::CLUSTER];
    needs.extend((!object.spec.is_external()).then_some(controllers::MEMBER));
    needs.extend(object.spec.backup.is_some().then_some(controllers::SNAPSHOT));
    let (observed_generation, conditions, step) =
        (status.observed_generation, status.conditions, status.step);
    Common { metadata: object.metadata, observed_generation, conditions, step, needs }
}

fn brokers(object: BrokerCluster, cluster: &mut Cluster) -> Common {
    let status = object.status.unwrap_or_default();
    let member = |it: BrokerReport| Member {
        role: if status.leader.as_ref() == Some(&it.name) { "leader" } else { "broker" },
        id: it.node_id.map(|id| id.to_string()),
        serving: it.serving,
        version: it.version,
        message: it.message,
        name: it.name,
    };
    cluster.members = status.brokers.into_iter().map(member).collect();
    let pools = object.spec.pools.iter().map(|pool| pool.replicas);
    cluster.wanted = pools.chain([object.spec.replicas]).map(u16::from).fold(0, u16::saturating_add);
    (cluster.serving, cluster.version) = (status.ready_brokers, status.version);
    let (observed_generation, conditions, step) =
        (status.observed_generation, status.conditions, status.step);
    let needs = vec![controllers::BROKER_CLUSTER, controllers::BROKER];
    Common { metadata: object.metadata, observed_generation, conditions, step, needs }
}

/// Takes status at its word.
fn assess(common: &Common, cluster: &mut Cluster, shell: &Shell) {
    let find = |type_| find_condition(&common.conditions, type_);
    let is = |type_, truth: &str| find(type_).is_some_and(|it| it.status == truth);
    cluster.paused = is_paused(&common.metadata);
    cluster.step = common.step.clone().map(|StepTimer { reason, member, since }| Step {
        message: find(Progressing).map(|it| advice::prose(&it.message)).unwrap_or_default(),
        reason,
        member,
        since: since.0,
    });
    cluster.problems = Adviser { cluster, shell }.problems(&common.conditions);
    cluster.notes = Adviser { cluster, shell }.notes(&common.conditions);
    let is_degraded = !is(Degraded, "False") && !advice::is_starting(&common.conditions);
    cluster.reported_health = match find(Available) {
        None => Health::Unknown,
        Some(it) if it.reason == "Dormant" => Health::Dormant,
        Some(it) if it.status == "False" && is(Progressing, "True") && !is_degraded => Health::Progressing,
        Some(it) if it.status == "False" => Health::Down,
        Some(it) if it.status != "True" => Health::Unknown,
        _ if is(Degraded, "True") => Health::Degraded,
        _ if !cluster.problems.is_empty() => Health::Warning,
        _ if is(Ready, "True") => Health::Healthy,
        _ => Health::Progressing,
    };
    let problem = cluster.problems.first().map(|problem| problem.reason.clone());
    cluster.reason = problem.or_else(|| Some(find(Ready)?.reason.clone()));
}

/// Says how far that word can be trusted.
fn date(common: &Common, cluster: &mut Cluster, seen: &Seen, shell: &Shell, warnings: &mut Vec<Problem>) {
    let (mut freshness, mut cause, mut lacks_controller) = (Freshness::Current, None, false);
    for (index, component) in common.needs.iter().enumerate() {
        let writes_status = index == 0;
        let effect = match *component {
            _ if writes_status => "Status is stale, and the clusters may be down",
            controllers::SNAPSHOT => "No snapshot is taken",
            _ => "No Pod that is lost comes back",
        };
        let warning = match seen.controllers.liveness(component, &cluster.namespace, shell) {
            Liveness::Up => continue,
            Liveness::CannotTell(_) if !writes_status => continue,
            Liveness::CannotTell(why) => {
                freshness = Freshness::Unverified;
                Problem::new("ControllerUnverified", format!("{why}. If it is not, status is stale"), [])
            }
            Liveness::Down(why, command) => Problem::new(
                "ControllerDown",
                format!("{why}. {effect}"),
                [Next { purpose: "See why", command }],
            ),
            Liveness::Missing => {
                let message = format!(
                    "No {} is installed for the namespace {}. {effect}",
                    component.replace('-', " "),
                    cluster.namespace
                );
                let command =
                    shell.kubectl(&cluster.namespace, "get deployments -A -l app.kubernetes.io/name=quorate");
                Problem::new(
                    "ControllerMissing",
                    message,
                    [Next { purpose: "See what is installed", command }],
                )
            }
        };
        if warning.reason != "ControllerUnverified" {
            freshness = if writes_status { Freshness::Stale } else { freshness };
            lacks_controller = true;
            cause.get_or_insert(warning.reason.clone());
        }
        if !warnings.contains(&warning) {
            warnings.push(warning);
        }
    }
    if seen.outage.is_some() {
        (freshness, cause) = (Freshness::Stale, Some("Disconnected".into()));
    } else if freshness != Freshness::Stale && common.observed_generation < common.metadata.generation {
        let message = match common.observed_generation {
            Some(_) => "Its status is of an earlier spec: the controller has not reported on the last edit",
            None => "The controller has not reported on it yet",
        };
        let next = Adviser { cluster, shell }.on_cluster("If this lasts, see its Events", "describe");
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
}
