//! The status to publish. Every measured field is computed again on each pass, whatever the plan is.

mod health;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use quorate_core::broker::{Phase, names};
use quorate_core::broker_cluster::{BrokerClusterStatus, BrokerReport};
use quorate_core::{ConditionType, Reason, Truth, Verdict};
use quorate_lifecycle::{Conditions, QuorumCluster, Report, TICK};

use super::facts::{Facts, Member};
use super::step::{Activity, Plan, Step};

pub fn report(facts: &Facts, activity: Option<&Activity>, steps: Vec<Step>) -> Plan {
    let observed = facts.observed;
    let report =
        Report::new(observed.cluster, activity, facts.spec.progress_deadline_seconds.into(), observed.now);
    let work = report.work(activity, observed.failure.filter(|_| !steps.is_empty()));
    let health = health::assess(facts, activity.is_some(), &work);
    let ready = health.ready(&work, || facts.members.iter().find_map(not_ready));
    let conditions = Conditions { progressing: report.progressing(&work), health, ready };

    let mut status = measure(facts);
    let notices = report.notices(&conditions, []);
    status.conditions = report.conditions(conditions, []);
    status.step = report.step;
    let is_timing =
        status.step.is_some() || facts.members.iter().any(|it| it.is_unready() && !it.is_steady());
    Plan { steps, status, notices, again_in: is_timing.then_some(TICK), is_urgent: false, is_settled: false }
}

fn measure(facts: &Facts) -> BrokerClusterStatus {
    let (members, mut status) = (&facts.members, facts.stored.clone());
    status.observed_generation = facts.observed.cluster.metadata.generation;
    status.wanted_brokers = facts.observed.cluster.wanted_members();
    status.ready_brokers = members.iter().map(|member| u16::from(member.client_problem().is_none())).sum();
    status.selector = Some(names::selector_string(facts.name));
    status.leader = members.iter().find(|member| facts.is_leader(member)).map(|member| member.name.clone());
    status.brokers = members.iter().map(broker).collect();
    let numbers =
        |version: &&String| version.split('.').map(|part| part.parse().ok()).collect::<Vec<Option<u32>>>();
    let lowest = status.brokers.iter().filter_map(|broker| broker.version.as_ref()).min_by_key(numbers);
    status.version = lowest.cloned().or(status.version.take());

    if facts.source.is_some() {
        status.cluster_uuid = facts.uuid.map(Into::into);
    }
    // Until a Broker exists, the founders still change with the spec.
    if members.iter().any(|member| member.broker.is_some()) {
        status.founders.clone_from(&facts.founders);
    }
    status.cluster_domain = Some(facts.detected_domain().into());
    status
}

fn broker(member: &Member) -> BrokerReport {
    let mut report = BrokerReport::default();
    report.name.clone_from(&member.name);
    // The next broker with this name must not inherit the ID of one that has left.
    report.node_id = member.id().filter(|_| member.phase() != Some(Phase::Decommissioned)).map(|id| id.0);
    report.serving = member.is_serving();
    (report.since, report.process) = (Some(Time(member.since())), member.process());
    let version = member.listed.and_then(|node| node.version.as_ref()?.split(' ').next());
    report.version = version.map(|version| version.trim_start_matches('v').into());
    report.message = member.client_problem().map(|problem| problem.to_string());
    report
}

fn not_ready(member: &Member) -> Option<Verdict> {
    let (name, stable) = (&member.name, member.message(ConditionType::Stable));
    // Clients connect as soon as the cluster is Ready, and the client Service routes only to ready Pods.
    let (reason, message) = if !member.has_ready_pod() {
        (Reason::PodPending, format!("Waiting for the Pod of {name} to be ready"))
    } else if !member.is(ConditionType::Stable) {
        (Reason::MembersUnhealthy, format!("Broker {name} is not stable: {stable}"))
    } else {
        return None;
    };
    Some(Verdict::new(Truth::False, reason, message))
}
