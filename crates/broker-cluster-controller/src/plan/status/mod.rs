//! The status to publish. Every measured field is computed again on each pass, whatever the plan is.

mod health;
mod secured;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use quorate_core::broker::{Phase, names};
use quorate_core::broker_cluster::{BrokerClusterStatus, BrokerReport};
use quorate_core::{ConditionType, Reason, Truth, Verdict};
use quorate_lifecycle::{Conditions, QuorumCluster, Report, TICK, Window};

use super::facts::{Facts, Member, exposure};
use super::step::{Activity, Plan, Step};

pub fn report(facts: &Facts, activity: Option<&Activity>, steps: Vec<Step>) -> Plan {
    let observed = facts.observed;
    // Waiting for `minReadySeconds` is not a stall.
    let is_rolling = activity.is_some_and(|activity| activity.reason == Reason::Rolling);
    let pause = if is_rolling { facts.spec.min_ready_seconds } else { 0 };
    let deadline = i64::from(facts.spec.progress_deadline_seconds) + i64::from(pause);
    let report = Report::new(observed.cluster, activity, deadline, observed.now);
    let work = report.work(activity, observed.failure.filter(|_| !steps.is_empty()));
    let health = health::assess(facts, activity.is_some(), &work);
    let ready = health.ready(&work, || facts.members.iter().find_map(not_ready));
    let conditions = Conditions { progressing: report.progressing(&work), health, ready };

    let mut status = measure(facts);
    let notices = report.notices(&conditions, []);
    status.conditions = report.conditions(conditions, [(ConditionType::Secured, secured::assess(facts))]);
    status.step = report.step;
    let is_timing =
        status.step.is_some() || facts.members.iter().any(|it| it.is_unready() && !it.is_steady());
    let opens_in = match facts.window {
        Window::Closed { until } => Some(until.duration_since(observed.now).unsigned_abs()),
        Window::Open | Window::Invalid(_) => None,
    };
    let again_in = [is_timing.then_some(TICK), opens_in, facts.security.again_in].into_iter().flatten().min();
    Plan { steps, status, notices, again_in, is_urgent: false, is_settled: false }
}

fn measure(facts: &Facts) -> BrokerClusterStatus {
    let (members, mut status) = (&facts.members, facts.stored.clone());
    status.observed_generation = facts.observed.cluster.metadata.generation;
    status.wanted_brokers = facts.observed.cluster.wanted_members();
    let ready = || members.iter().filter(|member| member.client_problem().is_none());
    status.ready_brokers = ready().map(|_| 1).sum();
    status.ready_replicas = ready().map(|member| u16::from(member.pool.is_none())).sum();
    status.selector = Some(format!("{},!{}", names::selector_string(facts.name), names::POOL_LABEL));
    let count = |count: u64| count.try_into().ok();
    status.leaderless_partitions = facts.health().and_then(|health| count(health.leaderless()));
    status.under_replicated_partitions = facts.health().and_then(|health| count(health.under_replicated()));
    status.leader = members.iter().find(|member| facts.is_leader(member)).map(|member| member.name.clone());
    status.brokers = members.iter().map(|member| broker(facts, member)).collect();
    let numbers =
        |version: &&String| version.split('.').map(|part| part.parse().ok()).collect::<Vec<Option<u32>>>();
    let lowest = status.brokers.iter().filter_map(|broker| broker.version.as_ref()).min_by_key(numbers);
    status.version = lowest.cloned().or(status.version.take());

    if facts.source.is_some() {
        status.cluster_uuid = facts.uuid.map(Into::into);
    }
    // Until a Broker exists, the founders still change with the spec, and the defaults with what a cache shows.
    if members.iter().any(|member| member.broker.is_some()) {
        status.founders.clone_from(&facts.founders);
        status.defaults_version = Some(facts.effective.defaults_version);
    }
    status.cluster_domain = Some(facts.detected_domain().into());
    status
}

fn broker(facts: &Facts, member: &Member) -> BrokerReport {
    let mut report = BrokerReport::default();
    report.name.clone_from(&member.name);
    // The next broker with this name must not inherit the ID of one that has left.
    report.node_id = member.id().filter(|_| member.phase() != Some(Phase::Decommissioned)).map(|id| id.0);
    report.serving = member.is_serving();
    (report.since, report.process) = (Some(Time(member.since())), member.process());
    report.version = member.version().map(Into::into);
    report.disk_used_percent = member.listed.and_then(|node| facts.disk_used(node));
    report.rack = member.listed.and_then(|node| node.rack.clone());
    report.external_address = exposure::address(member);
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
