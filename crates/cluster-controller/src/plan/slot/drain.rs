//! Taking a member out of the client Service before it is stopped, removed or defragmented.

use std::time::Duration;

use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::jiff::{SignedDuration, Timestamp};
use kube::ResourceExt;
use quorate_core::metadata::{annotation, label};
use quorate_core::names::{DRAINED_AT, DRAINING, VOTER_LABEL};
use quorate_core::{Reason, Write, pods};

use crate::messages::Cluster;
use crate::plan::facts::{Facts, Member};
use crate::plan::step::{Activity, Step};

/// kube-proxy applies changes at most once a second, and requests in flight have to finish.
const GRACE: SignedDuration = SignedDuration::from_secs(2);
/// The EndpointSlice controller may be down, and a member must still be replaceable then.
const ENDPOINTS_SECONDS: i64 = 60;

/// Adds the next step to `waiting`. `None` once no new connection reaches the member.
pub fn next(facts: &Facts, member: &Member, waiting: Activity) -> Option<Activity> {
    let pod =
        member.live_pod().filter(|pod| pods::is_voter(pod) && (member.reads() || pods::is_ready(pod)))?;
    // With no other member to answer, it serves until the last moment.
    facts.other_voters(member.name()).find(|other| other.is_serving())?;
    let waiting = waiting.draining();
    if !is_draining(pod) {
        return Some(waiting.when_fresh(facts.freshness, set_voter_label(pod, DRAINING)));
    }
    match drained_at(pod) {
        Some(time) => (facts.now.duration_since(time).abs() < GRACE).then_some(waiting),
        None if is_an_endpoint(facts, pod) && !facts.has_waited(waiting.reason, ENDPOINTS_SECONDS) => {
            Some(waiting)
        }
        None => Some(waiting.doing(Step::annotate(pod, DRAINED_AT, facts.now.to_string()))),
    }
}

/// How long until a drained member may be stopped.
pub fn grace_left(facts: &Facts) -> Option<Duration> {
    let drained = facts.members.iter().find_map(|member| drained_at(member.live_pod()?))?;
    Duration::try_from(GRACE - facts.now.duration_since(drained)).ok().filter(|left| !left.is_zero())
}

fn drained_at(pod: &Pod) -> Option<Timestamp> {
    annotation(&pod.metadata, DRAINED_AT)?.parse().ok()
}

/// Puts back a serving member that `activity` does not need drained.
pub fn undrain(facts: &Facts, activity: Option<&Activity>) -> Option<Activity> {
    let kept_out = activity.filter(|it| it.drains).and_then(|it| it.member.as_deref());
    let may_go_back = |member: &&Member| {
        member.is_serving()
            && (facts.member_list.is_none() || member.peer.is_some())
            && Some(member.name()) != kept_out
    };
    let mut members = facts.members.iter().filter(may_go_back);
    let (member, pod) =
        members.find_map(|member| Some((member, member.live_pod().filter(|pod| is_draining(pod))?)))?;
    // Draining uses fresh probes. If this used older ones, each could undo the other for ever.
    let activity = Activity::new(Reason::Updating, Cluster::Undraining(member.name()));
    Some(activity.when_fresh(facts.freshness, set_voter_label(pod, "true")))
}

fn is_draining(pod: &Pod) -> bool {
    label(&pod.metadata, VOTER_LABEL) == Some(DRAINING)
}

fn set_voter_label(pod: &Pod, value: &str) -> Option<Step> {
    let write = Write::update(pod, |pod| {
        pod.labels_mut().insert(VOTER_LABEL.into(), value.into());
        pod.annotations_mut().remove(DRAINED_AT);
    });
    write.map(Step::Pod)
}

fn is_an_endpoint(facts: &Facts, pod: &Pod) -> bool {
    let mut endpoints = facts.objects.endpoint_slices.iter().flat_map(|slice| &slice.endpoints);
    endpoints.any(|endpoint| endpoint.target_ref.as_ref().is_some_and(|it| it.uid == pod.metadata.uid))
}
