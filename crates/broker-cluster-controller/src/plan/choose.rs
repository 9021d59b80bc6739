//! Who takes the disruption slot when it is free.

use std::cmp::Reverse;

use quorate_core::{ConditionType, DisruptionKind, Reason, broker::Need, broker_cluster::Disruption};

use super::{Activity, gate, seat::Seat, slot, view::View};

struct Candidate<'v, 'a> {
    seat: &'v Seat<'a>,
    kind: DisruptionKind,
    gate: Result<(), String>,
}

pub fn next(view: &View) -> Option<Activity> {
    let mut candidates = candidates(view);
    let Some(first) = candidates.next() else { return unanswered(view) };
    // A broken broker that has to wait holds up no other broken one. Sound ones keep their order.
    let Candidate { seat, kind, gate } = match first.gate {
        Ok(()) => first,
        Err(_) => candidates.find(|other| other.gate.is_ok() && other.seat.is_broken()).unwrap_or(first),
    };
    let (reason, verb) = slot::describe(kind);
    let reservation =
        view.stored.reservation.as_ref().filter(|reservation| reservation.lasts(view.world.now));
    let gate =
        reservation.map_or(gate, |it| Err(format!("somebody was allowed to delete the Pod {}", it.pod)));
    if let Err(why) = gate {
        return Some(Activity::new(reason, format!("Waiting to {verb} {}: {why}", seat.name)).on(&seat.name));
    }
    let mut slot = Disruption::new(&seat.name, kind, view.world.now);
    slot.grant = slot::new_grant(view, seat)
        .filter(|_| kind != DisruptionKind::ScaleDown && !seat.is_marked_to_leave());
    let activity = Activity::new(reason, format!("About to {verb} {}", seat.name)).on(&seat.name);
    Some(activity.once_confirmed(view, [view.record(Some(slot))]))
}

/// Broken brokers first. Then those that leave, so that they are not restarted for nothing. The leader last.
fn candidates<'v, 'a>(view: &'v View<'a>) -> impl Iterator<Item = Candidate<'v, 'a>> {
    let has_turn = |seat: &&Seat| {
        seat.broker.is_some() && (!seat.is_wanted || seat.is_marked_to_leave() || seat.need().is_some())
    };
    let mut seats: Vec<_> = view.seats.iter().filter(has_turn).collect();
    seats.sort_by_key(|seat| {
        let in_maintenance = seat.member.is_some_and(|member| member.in_maintenance());
        (
            !(seat.is_down() && seat.need().is_some() && view.keeps(seat)),
            !seat.is_marked_to_leave(),
            !seat.is_broken(),
            // While one is in maintenance, no other can be.
            !in_maintenance,
            seat.is_wanted,
            view.is_leader(seat),
            Reverse(seat.index),
        )
    });
    seats.into_iter().map(|seat| {
        let (kind, gate) = match (
            seat.is_wanted || (view.keeps(seat) && seat.need().is_some()),
            seat.is_marked_to_leave(),
        ) {
            // Somebody else has decided, and it is under way. The slot only keeps others off.
            (true, true) => (DisruptionKind::Replace, Ok(())),
            (false, true) => (DisruptionKind::ScaleDown, Ok(())),
            (false, false) => (DisruptionKind::ScaleDown, gate::decommission(view, seat)),
            _ if seat.need() == Some(Need::DeadNode) => (DisruptionKind::Replace, gate::restart(view, seat)),
            _ => (DisruptionKind::Restart, gate::restart(view, seat)),
        };
        // Until a Broker has seen its new spec, it cannot ask for its turn.
        let is_late = |other: &&Seat| other.is_outdated() && other.status().is_none();
        let gate = match view.others(seat).find(is_late).filter(|_| !seat.is_down()) {
            Some(late) => Err(format!("the broker controller has not reported on {}", late.name)),
            None => gate,
        };
        Candidate { seat, kind, gate }
    })
}

/// A Pod is outdated, but its Broker asks for no grant.
fn unanswered(view: &View) -> Option<Activity> {
    let seat = view.seats.iter().find(|seat| seat.is_outdated())?;
    let message = format!("Waiting to restart {}: {}", seat.name, seat.word(ConditionType::Stable));
    Some(Activity::new(Reason::Rolling, message).on(&seat.name))
}
