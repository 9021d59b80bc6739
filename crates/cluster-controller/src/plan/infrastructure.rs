//! What the members share: two Services, a disruption budget, a NetworkPolicy, and certificates to start with.

use k8s_openapi::{
    api::{core::v1::Service, policy::v1::PodDisruptionBudget},
    apimachinery::pkg::{apis::meta::v1::LabelSelector, util::intstr::IntOrString},
};
use quorate_core::{
    ConditionType, Reason, Write, find_condition,
    metadata::{annotation, label},
    names, quorum, services,
};

use super::{Activity, Step, auth, policy, view::View};
use crate::world::named;

/// How long a deleted Service's address may take to be free again.
const RELEASE_SECONDS: i64 = 5;

pub fn next(view: &View) -> Option<Activity> {
    let steps = match view.spec.is_external() {
        true => Default::default(),
        false => [headless_service(view), client_service(view), budget(view), policy::step(view)],
    };
    let (steps, security): (Vec<_>, _) = (steps.into_iter().flatten().collect(), view.world.security);
    let activity = match &security.problem {
        Some(problem) if security.is_unfit => Activity::held_up(problem),
        _ if security.is_unfit => Activity::new(Reason::Updating, "Issuing certificates"),
        _ if steps.is_empty() => return None,
        _ => Activity::new(Reason::Updating, "Updating the Services, budget and policy"),
    };
    Some(activity.doing(steps))
}

fn voter_selector(view: &View) -> std::collections::BTreeMap<String, String> {
    let mut selector = names::selector(view.name);
    selector.insert(names::VOTER_LABEL.into(), "true".into());
    selector
}

fn service(view: &View, name: &str, shape: impl FnOnce(&mut Service)) -> Option<Step> {
    // A member of another cluster may have a Service of this name, which is a conflict and not ours to change.
    let existing = named(&view.world.objects.services, name)
        .filter(|s| label(&s.metadata, names::MEMBER_LABEL).is_none());
    let write = Write::ensure(existing, view.namespace, name, |service: &mut Service| {
        view.stamp(None).apply(&mut service.metadata);
        shape(service);
    });
    write.map(Step::Service)
}

fn headless_service(view: &View) -> Option<Step> {
    service(view, &view.spec.headless_service(view.name), |service| {
        let spec = services::shape(service, names::selector(view.name), &[services::CLIENT, services::PEER]);
        spec.cluster_ip.get_or_insert_with(|| "None".into());
        spec.publish_not_ready_addresses = Some(true);
    })
}

fn client_service(view: &View) -> Option<Step> {
    service(view, &view.spec.client_service(view.name), |service| {
        if service.spec.is_none() {
            service.spec.get_or_insert_default().cluster_ip = old_address(view).map(Into::into);
        }
        let mut selector = voter_selector(view);
        selector.extend(auth::should_be_closed(view).then(|| (auth::CLOSED.into(), "true".into())));
        services::shape(service, selector, &[services::CLIENT]).publish_not_ready_addresses = None;
    })
}

/// The address that an adopted client Service had, unless it has turned out to be taken.
fn old_address<'a>(view: &View<'a>) -> Option<&'a str> {
    let address = annotation(&view.world.cluster.metadata, names::CLIENT_ADDRESS)?;
    let last = find_condition(&view.stored.conditions, ConditionType::Progressing);
    let was_refused = last.is_some_and(|last| last.message.contains(address));
    let waited = view.stored.step.as_ref().map(|step| view.seconds_since(step.since.0));
    (!was_refused || waited.is_some_and(|waited| waited < RELEASE_SECONDS)).then_some(address)
}

/// An integer, because a percentage would need the Pods' owner to say how many there should be.
fn budget(view: &View) -> Option<Step> {
    let voters = match (view.spec.replicas, view.electorate()) {
        (0, _) => 0,
        (replicas, voters) if voters == 0 || view.stored.cluster_id.is_none() => replicas.into(),
        (_, voters) => voters,
    };
    // One at a time, even where a quorum could spare two.
    let min_available = if voters == 0 { 0 } else { quorum(voters).max(voters - 1) };
    let existing = named(&view.world.objects.budgets, view.name);
    let write = Write::ensure(existing, view.namespace, view.name, |budget: &mut PodDisruptionBudget| {
        view.stamp(None).apply(&mut budget.metadata);
        let spec = budget.spec.get_or_insert_default();
        spec.selector =
            Some(LabelSelector { match_labels: Some(voter_selector(view)), match_expressions: None });
        spec.min_available = Some(IntOrString::Int(min_available.try_into().unwrap_or(i32::MAX)));
        spec.max_unavailable = None;
    });
    write.map(Step::Budget)
}
