//! Members that are down because they ran out of memory. More memory brings them back with all their data.

use quorate_core::{pods, quorum};

use super::{evidence, seat::Seat, stability, view::View};
use crate::world::Contact;

/// Also true while its container runs for a moment between two kills.
fn is_out_of_memory(view: &View, seat: &Seat) -> bool {
    !seat.is_serving()
        && seat.live_pod().is_some_and(pods::was_oom_killed)
        && stability::is_unstable(view, seat)
}

/// A member that has just started answers nothing until there is a quorum, but its port is open.
fn would_serve(view: &View, seat: &Seat) -> bool {
    let is_restarting = view.stored.disruption.as_ref().is_some_and(|slot| slot.member == seat.name());
    (seat.contact() != Contact::Unreachable || is_out_of_memory(view, seat) || is_restarting)
        && !seat.is_foreign()
        && evidence::loss(view, seat).is_none()
}

/// Names the voters that ran out of memory, if there is a quorum once they have more.
pub fn shortage(view: &View) -> Option<String> {
    let killed: Vec<_> = view.voters().filter(|seat| is_out_of_memory(view, seat)).collect();
    if killed.is_empty() {
        return None;
    }
    // A volume in memory ends with its Pod, so only a replacement brings more memory, and that takes a quorum.
    let can_change = !view.spec.storage.in_memory() || view.voters().any(Seat::reads);
    let with_more_memory = view.voters().filter(|seat| would_serve(view, seat)).count();
    if !can_change || with_more_memory < quorum(view.electorate()) {
        return None;
    }
    let has_limit =
        |seat: &&Seat| seat.member.is_some_and(|it| it.spec.template.resources.limits.contains_key("memory"));
    let remedy = match killed.iter().any(has_limit) {
        true => "Raise spec.resources.limits.memory",
        false => {
            "Raise spec.resources.requests.memory and, if the namespace has a LimitRange, spec.resources.limits.memory"
        }
    };
    let names: Vec<_> = killed.into_iter().map(Seat::name).collect();
    Some(format!("These members ran out of memory: {}. {remedy}; no data is lost", names.join(", ")))
}
