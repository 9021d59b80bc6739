//! Members that are down because they ran out of memory. More memory brings them back with all their data.

use k8s_openapi::api::core::v1::Pod;
use quorate_core::{pods, quorum};

use super::{evidence, seat::Seat, stability, view::View};
use crate::world::Contact;

/// It stays so between restarts too, when its container runs for a moment.
fn is_exhausted(view: &View, seat: &Seat) -> bool {
    !seat.is_serving()
        && seat.live_pod().is_some_and(pods::was_oom_killed)
        && stability::is_unstable(view, seat)
}

/// A member that has just started answers nothing until there is a quorum, but its port is open.
fn would_serve(view: &View, seat: &Seat) -> bool {
    let is_restarting = view.stored.disruption.as_ref().is_some_and(|slot| slot.member == seat.name());
    (seat.contact() != Contact::Unreachable || is_exhausted(view, seat) || is_restarting)
        && !seat.is_foreign()
        && evidence::loss(view, seat).is_none()
}

/// The Pod's, because a LimitRange may have added one.
fn has_limit(pod: &Pod) -> bool {
    let etcd =
        pod.spec.as_ref().and_then(|spec| spec.containers.iter().find(|it| it.name == pods::etcd_name(pod)));
    etcd.and_then(|it| it.resources.as_ref()?.limits.as_ref()?.get("memory")).is_some()
}

/// Names the voters that ran out of memory, if there is a quorum once they have more.
pub fn exhausted(view: &View) -> Option<String> {
    let killed: Vec<_> = view.voters().filter(|seat| is_exhausted(view, seat)).collect();
    // A volume in memory ends with its Pod, so only a replacement brings more memory, and that takes a quorum.
    let can_change = !view.spec.storage.in_memory() || view.voters().any(Seat::reads);
    let serving = view.voters().filter(|seat| would_serve(view, seat)).count();
    if killed.is_empty() || !can_change || serving < quorum(view.electorate()) {
        return None;
    }
    let remedy = match killed.iter().filter_map(|seat| seat.live_pod()).any(has_limit) {
        true => "Raise spec.resources.limits.memory",
        false => "They have no limit, so their nodes ran out. Raise spec.resources.requests.memory",
    };
    let names: Vec<_> = killed.into_iter().map(Seat::name).collect();
    Some(format!("These members ran out of memory: {}. {remedy}; no data is lost", names.join(", ")))
}
