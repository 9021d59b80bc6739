//! Making sure that no old member can answer a client beside the new ones.

use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use quorate_core::{Intent, Reason, Record, Write, metadata::is_terminating};

use crate::{
    execute::RESTART_GRACE_SECONDS,
    plan::{Activity, Step, seat::provisioned, view::View},
    world::{Contact, named},
};

/// How long a Pod may outstay its grace before its kubelet is taken to be gone.
const OVERDUE_SECONDS: i64 = 5;

/// The member that the new cluster starts from.
#[derive(Clone, Copy)]
pub enum First<'a> {
    /// It stops with the others.
    Survivor(&'a str),
    Spared(&'a str),
}

/// Gives the old members `intent`, and waits for their Pods to go. `None` once that is so.
pub fn stop(view: &View, intent: Intent, first: First, doing: Activity) -> Option<Activity> {
    let objects = view.world.objects;
    let is_spared = matches!(first, First::Spared(_));
    let (First::Survivor(first) | First::Spared(first)) = first;
    let is_old = |member: &str| !is_spared || member != first;
    let members = || objects.members.iter().filter(|member| is_old(&member.name_any()));
    let is_settled = |now: Intent| match intent {
        Intent::Sleep => now != Intent::Run,
        _ => matches!(now, Intent::Retire | Intent::Discard),
    };
    let edits = members()
        .filter(|member| !is_settled(member.spec.intent))
        .filter_map(|member| Write::update(member.as_ref(), |member| member.spec.intent = intent));
    let writes: Vec<_> = edits.chain(adopt(view, intent, &is_old)).map(Step::Member).collect();
    if !writes.is_empty() {
        return Some(doing.doing(writes));
    }

    let is_its = |pod: &Pod| Record::read(&pod.metadata).is_some_and(|record| record.member == first);
    let pods: Vec<_> = objects.pods.iter().filter(|pod| !is_spared || !is_its(pod)).collect();
    if let Some(pod) = pods.iter().find(|pod| is_overdue(view, pod) && (is_its(pod) || answers(view, pod))) {
        let node = pod.spec.as_ref().and_then(|spec| spec.node_name.as_deref()).unwrap_or_default();
        let state = if is_its(pod) { "has not stopped" } else { "still answers" };
        return Some(doing.adding(&format!(
            "The Pod {} {state}, and the kubelet of {node} does nothing about it. Mend that node or power it off",
            pod.name_any()
        )));
    }
    if pods.iter().any(|pod| is_overdue(view, pod)) {
        let overdue = pods.iter().filter(|pod| is_overdue(view, pod));
        // With no labels it is behind no Service, and its kubelet will stop it if that ever comes back.
        let disown = overdue.filter_map(|pod| Write::update(pod.as_ref(), |pod| pod.labels_mut().clear()));
        return Some(doing.once_confirmed(view, disown.map(Step::Pod)));
    }
    if !pods.is_empty() {
        // The survivor takes its time, because a clean stop is what writes down how much it has committed.
        let is_slow =
            |pod: &Pod| pod.metadata.deletion_grace_period_seconds > Some(RESTART_GRACE_SECONDS.into());
        let hurried = pods.iter().filter(|pod| !is_its(pod) && is_slow(pod));
        return Some(doing.doing(hurried.map(|pod| Step::Restart(Box::new(Pod::clone(pod))))));
    }
    let has_stopped = [Reason::Dormant, Reason::Retired, Reason::Reserved].map(|reason| reason.to_string());
    let unheard =
        members().find(|member| provisioned(member).is_none_or(|it| !has_stopped.contains(&it.reason)))?;
    Some(doing.adding(&format!("Waiting for the member controller to stop {}", unheard.name_any())))
}

/// A Pod is stopped, and a claim retired, through its member.
fn adopt(
    view: &View,
    intent: Intent,
    is_old: &dyn Fn(&str) -> bool,
) -> Option<Write<quorate_core::EtcdMember>> {
    let objects = view.world.objects;
    let claims = objects.claims.iter().map(|claim| &claim.metadata);
    let metas = claims.chain(objects.pods.iter().map(|pod| &pod.metadata));
    let record = metas.filter(|meta| !is_terminating(meta)).filter_map(Record::read).find(|record| {
        !record.retired && is_old(&record.member) && named(&objects.members, &record.member).is_none()
    })?;
    let mut member = view.new_member(&record, view.template()?);
    member.spec.intent = intent;
    Some(Write::create(member))
}

fn is_overdue(view: &View, pod: &Pod) -> bool {
    let due = pod.metadata.deletion_timestamp.as_ref();
    due.is_some_and(|time| view.seconds_since(time.0) >= OVERDUE_SECONDS)
}

fn answers(view: &View, pod: &Pod) -> bool {
    let probe = pod.metadata.uid.as_ref().and_then(|uid| view.world.survey.probes.get(uid));
    probe.is_some_and(|probe| probe.contact != Contact::Unreachable || probe.served_lately)
}
