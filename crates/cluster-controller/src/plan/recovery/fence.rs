//! Making sure that no old member can answer a client beside the new ones.

use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use quorate_core::{ConditionExt, EtcdMember, Intent, Reason, Record, Write};

use crate::messages::Fencing;
use crate::observations::Contact;
use crate::plan::facts::{Facts, provisioned};
use crate::plan::step::{Activity, STOP_GRACE_SECONDS, Step};

/// How long a Pod may outlast its grace period before its kubelet counts as gone.
const OVERDUE_SECONDS: i64 = 5;

/// The member that the new cluster starts from.
#[derive(Clone, Copy, PartialEq)]
pub enum First<'a> {
    Stops(&'a str),
    KeepsRunning(&'a str),
}

/// Gives the old members `intent`, and waits for their Pods to stop. `None` once they have.
pub fn stop(facts: &Facts, intent: Intent, first: First, activity: Activity) -> Option<Activity> {
    let is_old = |member: &str| first != First::KeepsRunning(member);
    let objects = || facts.objects.members.iter().filter(|object| is_old(&object.name_any()));
    let is_done = |current: Intent| match intent == Intent::Sleep {
        true => current != Intent::Run,
        false => matches!(current, Intent::Retire | Intent::Discard),
    };
    let pending = objects().filter(|object| !is_done(object.spec.intent));
    let edits = pending.filter_map(|object| Step::edit(object, |spec| spec.intent = intent));
    // A Pod can be stopped, and a claim retired, only through its member object.
    let unmanaged = facts.objects.live_records().find(|it| facts.is_without_object(it) && is_old(&it.member));
    let writes: Vec<_> = edits.chain(unmanaged.and_then(|it| facts.create_member(&it, intent))).collect();
    if !writes.is_empty() {
        return Some(activity.doing(writes));
    }
    let pods = facts.objects.pods.iter().map(AsRef::as_ref);
    let pods: Vec<&Pod> =
        pods.filter(|pod: &&Pod| Record::read(&pod.metadata).is_none_or(|it| is_old(&it.member))).collect();
    if !pods.is_empty() {
        return Some(await_pods(facts, &pods, first, activity));
    }
    let has_stopped = |object: &EtcdMember| {
        let reason = provisioned(object).and_then(ConditionExt::reason);
        matches!(reason, Some(Reason::Dormant | Reason::Retired | Reason::Reserved))
    };
    let running = objects().find(|object| !has_stopped(object))?;
    Some(activity.adding(Fencing::MemberController(&running.name_any())))
}

fn await_pods(facts: &Facts, pods: &[&Pod], first: First, activity: Activity) -> Activity {
    let is_survivor =
        |pod: &Pod| Record::read(&pod.metadata).is_some_and(|it| first == First::Stops(&it.member));
    let is_overdue =
        |pod: &&Pod| facts.is_seconds_ago(pod.metadata.deletion_timestamp.as_ref(), OVERDUE_SECONDS);
    let overdue: Vec<&Pod> = pods.iter().copied().filter(is_overdue).collect();
    // A port-forward needs the kubelet, so silence through one does not show that etcd has stopped.
    let may_run = |pod: &Pod| facts.environment.is_forwarded || answers(facts, pod);
    if let Some(stuck) = overdue.iter().find(|pod| is_survivor(pod) || may_run(pod)) {
        let pod = &stuck.name_any();
        let node = stuck.spec.as_ref().and_then(|it| it.node_name.as_deref()).unwrap_or_default();
        return activity.adding(match is_survivor(stuck) {
            true => Fencing::NotStopped { pod, node },
            false if answers(facts, stuck) => Fencing::StillAnswers { pod, node },
            false => Fencing::CannotCheck { namespace: facts.namespace, pod, node },
        });
    }
    if !overdue.is_empty() {
        // With no labels a Pod is behind no Service. Its kubelet will stop it if that ever comes back.
        let unlabel =
            overdue.into_iter().filter_map(|pod| Write::update(pod, |pod| pod.labels_mut().clear()));
        return activity.when_fresh(facts.freshness, unlabel.map(Step::Pod));
    }
    // The survivor keeps its whole grace period, because only a clean stop records how much it has committed.
    let is_slow = |pod: &&Pod| {
        !is_survivor(pod) && pod.metadata.deletion_grace_period_seconds > Some(STOP_GRACE_SECONDS.into())
    };
    activity.doing(pods.iter().copied().filter(is_slow).map(Step::stop))
}

fn answers(facts: &Facts, pod: &Pod) -> bool {
    let probe = pod.metadata.uid.as_ref().and_then(|uid| facts.results.probes.get(uid));
    probe.is_some_and(|probe| probe.contact != Contact::Unreachable || probe.served_lately)
}
