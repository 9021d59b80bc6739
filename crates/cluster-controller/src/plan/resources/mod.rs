//! What the members share: two Services, a PodDisruptionBudget, a NetworkPolicy, and certificates to start with.

mod network_policy;

use std::collections::BTreeMap;

use k8s_openapi::api::{core::v1::Service, policy::v1::PodDisruptionBudget};
use quorate_core::metadata::{annotation, label};
use quorate_core::{Reason, Write, named, names, services};
use quorate_lifecycle::limit_evictions;

use crate::messages::Cluster;
use crate::plan::facts::{Facts, auth};
use crate::plan::step::{Activity, Step};

/// How long a deleted Service's address may take to be free again.
const RELEASE_SECONDS: i64 = 5;

pub fn next(facts: &Facts) -> Option<Activity> {
    let (mut steps, security) = (Vec::new(), facts.security);
    if !facts.spec.is_external() {
        let all = [headless(facts), client(facts), budget(facts), network_policy::step(facts)];
        steps.extend(all.into_iter().flatten());
    }
    let activity = match &security.problem {
        Some(problem) if security.lacks_certificates => Activity::held_up(problem),
        _ if security.lacks_certificates => Activity::new(Reason::Updating, Cluster::IssuingCertificates),
        _ if steps.is_empty() => return None,
        _ => Activity::new(Reason::Updating, Cluster::UpdatingResources),
    };
    Some(activity.doing(steps))
}

fn headless(facts: &Facts) -> Option<Step> {
    service(facts, &facts.spec.headless_service(facts.name), |service| {
        let spec = services::shape(service, names::selector(facts.name), &[services::CLIENT, services::PEER]);
        spec.cluster_ip.get_or_insert_with(|| "None".into());
        spec.publish_not_ready_addresses = Some(true);
    })
}

fn client(facts: &Facts) -> Option<Step> {
    service(facts, &facts.spec.client_service(facts.name), |service| {
        if service.spec.is_none() {
            service.spec.get_or_insert_default().cluster_ip = adopted_address(facts).map(Into::into);
        }
        let mut selector = voter_selector(facts);
        selector.extend(auth::should_close_service(facts).then(|| (auth::CLOSED.into(), "true".into())));
        services::shape(service, selector, &[services::CLIENT]).publish_not_ready_addresses = None;
    })
}

fn budget(facts: &Facts) -> Option<Step> {
    let voters = match (facts.replicas(), facts.total_voters()) {
        (replicas, voters) if replicas == 0 || voters == 0 || facts.stored.cluster_id.is_none() => replicas,
        (_, voters) => voters,
    };
    let existing = named(&facts.objects.budgets, facts.name);
    let write = Write::ensure(existing, facts.namespace, facts.name, |budget: &mut PodDisruptionBudget| {
        facts.stamp(None).apply(&mut budget.metadata);
        limit_evictions(budget, voter_selector(facts), voters);
    });
    write.map(Step::Budget)
}

fn voter_selector(facts: &Facts) -> BTreeMap<String, String> {
    let mut selector = names::selector(facts.name);
    selector.insert(names::VOTER_LABEL.into(), "true".into());
    selector
}

fn service(facts: &Facts, name: &str, shape: impl FnOnce(&mut Service)) -> Option<Step> {
    // A member of another cluster may have a Service of this name. That is a conflict, and not ours to change.
    let existing =
        named(&facts.objects.services, name).filter(|it| label(&it.metadata, names::MEMBER_LABEL).is_none());
    let write = Write::ensure(existing, facts.namespace, name, |service: &mut Service| {
        facts.stamp(None).apply(&mut service.metadata);
        shape(service);
    });
    write.map(Step::Service)
}

/// The address that the client Service had before its adoption, unless the API server keeps refusing it.
fn adopted_address<'a>(facts: &Facts<'a>) -> Option<&'a str> {
    let is_early =
        facts.stored.step.as_ref().is_some_and(|step| facts.seconds_since(step.since.0) < RELEASE_SECONDS);
    annotation(&facts.cluster.metadata, names::CLIENT_ADDRESS)
        .filter(|_| !facts.refusals.client_address || is_early)
}
