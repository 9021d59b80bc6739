//! Taking a member out of the client Service before it is stopped, removed or defragmented.

use k8s_openapi::{
    api::core::v1::Pod,
    jiff::{SignedDuration, Timestamp},
};
use kube::ResourceExt;
use quorate_core::{
    Reason, Write,
    metadata::{annotation, label},
    names::{DRAINED_AT, DRAINING, VOTER_LABEL},
    pods,
};

use super::{Activity, Step, seat::Seat, view::View};

/// kube-proxy applies changes at most once a second, and requests that it has routed already have to end.
const GRACE: SignedDuration = SignedDuration::from_secs(2);
/// Kubernetes' own controller may be down, and a member must still be replaceable then.
const ENDPOINTS_SECONDS: i64 = 60;

fn is_draining(pod: &Pod) -> bool {
    label(&pod.metadata, VOTER_LABEL) == Some(DRAINING)
}

/// The next step, or `None` once no new connection reaches the member. `says` gives the activity for a message.
pub fn next(view: &View, seat: &Seat, says: impl Fn(&str) -> Activity) -> Option<Activity> {
    let pod = seat.live_pod().filter(|pod| pods::is_voter(pod) && (seat.reads() || pods::is_ready(pod)))?;
    // With nobody else to answer, it serves until the last moment.
    view.voters().find(|other| other.name() != seat.name() && other.is_serving())?;
    let waiting = says("taking it out of the client Service").draining();
    let edit = |edit: &dyn Fn(&mut Pod)| Write::update(pod, edit).map(Step::Pod);
    if !is_draining(pod) {
        let drain = edit(&|pod| {
            pod.labels_mut().insert(VOTER_LABEL.into(), DRAINING.into());
            pod.annotations_mut().remove(DRAINED_AT);
        });
        return Some(waiting.once_confirmed(view, drain));
    }
    let now = view.world.now;
    match annotation(&pod.metadata, DRAINED_AT).and_then(|time| time.parse::<Timestamp>().ok()) {
        Some(time) => (now.duration_since(time).abs() < GRACE).then_some(waiting),
        None if is_listed(view, pod)
            && view.seconds_in(waiting.reason).is_none_or(|it| it < ENDPOINTS_SECONDS) =>
        {
            Some(waiting)
        }
        None => Some(
            waiting
                .doing(edit(&|pod| drop(pod.annotations_mut().insert(DRAINED_AT.into(), now.to_string())))),
        ),
    }
}

fn is_listed(view: &View, pod: &Pod) -> bool {
    let mut endpoints = view.world.objects.endpoint_slices.iter().flat_map(|slice| &slice.endpoints);
    endpoints.any(|endpoint| endpoint.target_ref.as_ref().is_some_and(|it| it.uid == pod.metadata.uid))
}

/// Puts back the members that serve and that `activity` does not need drained.
pub fn undo(view: &View, activity: Option<&Activity>) -> Option<Activity> {
    let kept_out = activity.filter(|it| it.drains).and_then(|it| it.member.as_deref());
    let is_member = |seat: &&Seat| seat.is_serving() && (view.roster.is_none() || seat.peer.is_some());
    let mut members = view.seats.iter().filter(is_member).filter(|seat| Some(seat.name()) != kept_out);
    let (seat, pod) =
        members.find_map(|seat| Some((seat, seat.live_pod().filter(|pod| is_draining(pod))?)))?;
    let back = Write::update(pod, |pod| {
        pod.labels_mut().insert(VOTER_LABEL.into(), "true".into());
        pod.annotations_mut().remove(DRAINED_AT);
    });
    let message = format!("Putting {} back in the client Service", seat.name());
    // Draining goes by fresh probes. If this went by older ones, each could undo the other for ever.
    Some(Activity::new(Reason::Updating, message).once_confirmed(view, back.map(Step::Pod)))
}
