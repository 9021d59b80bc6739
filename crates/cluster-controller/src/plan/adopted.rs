//! Moves adopted Pods onto Quorate's template before the membership changes.
//!
//! Their entrypoints and flags were written for a fixed list of members. With another list, one may conclude that
//! the cluster is gone, and delete its data or found an empty cluster.

use kube::ResourceExt;
use quorate_core::{Reason, Record, Write, names};

use super::{Activity, Step, choose, grow, membership, seat::Seat, view::View};

/// A revision that no template has.
const OUTDATED: &str = "adopted";

/// For the status of a cluster that still has such Pods.
pub fn note(view: &View) -> Option<String> {
    let adopted: Vec<_> = view.seats.iter().filter(|seat| seat.is_adopted()).map(Seat::name).collect();
    (!adopted.is_empty()).then(|| {
        format!(
            "These adopted Pods will be restarted before any change of membership: {}",
            adopted.join(", ")
        )
    })
}

/// Marks them as out of date, which stores the choice, so that the roll is finished whatever happens next.
pub fn mark(view: &View) -> Vec<Step> {
    let is_changing = view.voters().count() != usize::from(view.spec.replicas)
        || view.seats.iter().any(|seat| !seat.is_voter() || choose::is_marked(view, seat))
        || view.stored.disruption.as_ref().is_some_and(|slot| slot.then.is_some());
    let unmarked = view.seats.iter().filter(|seat| {
        is_changing
            && view.roster.is_some()
            && view.spec.replicas > 0
            && seat.is_adopted()
            && !view.is_outdated(seat)
    });
    let mark = |seat: &Seat| {
        Write::update(seat.live_pod()?, |pod| {
            drop(pod.annotations_mut().insert(names::REVISION.into(), OUTDATED.into()))
        })
    };
    unmarked.filter_map(mark).map(Step::Pod).collect()
}

/// Whether this member is restarted ahead of a change of membership that is waiting.
pub fn goes_first(view: &View, seat: &Seat) -> bool {
    // A member that died could not wait. Until its replacement votes, restarting another may cost the quorum.
    let objects = view.world.objects;
    let has_lost_one = objects.members.iter().any(|member| member.spec.intent.has_left())
        || objects.claims.iter().any(|claim| Record::is_retired(&claim.metadata));
    let is_replacing = has_lost_one && grow::is_short(view) && view.voters().count() < 3;
    seat.is_adopted() && view.voters().all(Seat::is_serving) && !is_replacing
}

pub fn move_first(view: &View) -> Option<Activity> {
    let is_waiting = view.voters().count() != usize::from(view.spec.replicas)
        || view.voters().any(|seat| choose::is_marked(view, seat));
    view.roster.filter(|_| is_waiting)?;
    view.voters().find(|seat| goes_first(view, seat) && !choose::must_be_replaced(view, seat))?;
    let activity = match (&view.target, &view.world.security.problem) {
        (Err(refusal), _) => Activity::refused(refusal),
        (_, Some(problem)) => Activity::held_up(problem),
        _ => membership::roll(view, |seat| goes_first(view, seat))
            .unwrap_or_else(|| Activity::new(Reason::Rolling, "Marking the adopted Pods")),
    };
    Some(activity.adding("Adopted Pods move to Quorate's template before the membership changes"))
}
