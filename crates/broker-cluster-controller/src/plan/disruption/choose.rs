//! Chooses the broker that gets the free disruption slot.

use std::cmp::Reverse;

use itertools::Itertools;
use quorate_core::{ConditionType, DisruptionKind, Reason, broker::Need, broker_cluster::Disruption};
use quorate_lifecycle::{Slot, Window};

use super::grant;
use crate::messages::{Blocker, Obstacle, Progress};
use crate::plan::facts::{Facts, Member, pacing, safety, safety::Gate};
use crate::plan::step::Activity;

pub fn choose(facts: &Facts) -> Option<Activity> {
    let mut candidates = in_order(facts).map(|member| candidate(facts, member));
    let Some(first) = candidates.next() else {
        let member =
            facts.members.iter().find(|it| it.is_outdated() && !pacing::waits_for_window(facts, it))?;
        let slot = Slot { member: &member.name, kind: DisruptionKind::Restart };
        return Some(slot.says(Progress::GrantNotRequested(member.message(ConditionType::Stable))));
    };
    // A broken broker may go ahead of one that has to wait. Healthy brokers keep their order.
    let (member, kind, gate) = match first {
        (.., Ok(())) => first,
        (.., Err(_)) => {
            candidates.find(|(other, _, gate)| gate.is_ok() && other.is_broken()).unwrap_or(first)
        }
    };
    let (slot, now) = (Slot { member: &member.name, kind }, facts.observed.now);
    if let Some(waiting) = slot.await_reservation(facts.stored.reservation.as_ref(), now) {
        return Some(waiting);
    }
    if let Err(obstacle) = gate {
        return Some(slot.says(Progress::Waiting(obstacle)));
    }
    let mut disruption = Disruption::new(&member.name, kind, now);
    disruption.grant =
        grant::new(member).filter(|_| kind != DisruptionKind::ScaleDown && !member.is_marked_to_leave());
    let save = facts.save_slot(Some(disruption));
    Some(slot.says(Progress::Starting).when_fresh(facts.observed.probes.freshness, [save]))
}

/// Reports the restarts that wait for a maintenance window, or a window that cannot be read.
pub fn await_window(facts: &Facts) -> Option<Activity> {
    let until = match &facts.window {
        Window::Open => return None,
        Window::Closed { until } => *until,
        Window::Invalid(why) => return Some(Activity::blocked(Reason::ScheduleInvalid, why)),
    };
    let waiting = facts.members.iter().filter(|it| it.is_outdated() && pacing::waits_for_window(facts, it));
    let names = waiting.map(|member| &*member.name).collect_vec();
    (!names.is_empty()).then(|| Activity::blocked(Reason::WaitingForWindow, Blocker::Window(names, until)))
}

/// Broken brokers go first. Then those that leave, to spare them a restart. The leader goes last.
fn in_order<'a>(facts: &'a Facts) -> impl Iterator<Item = &'a Member<'a>> {
    let needs_slot = |it: &&Member| {
        it.broker.is_some() && (!it.is_wanted || it.is_marked_to_leave() || it.need().is_some())
    };
    facts.members.iter().filter(needs_slot).filter(|it| !pacing::waits_for_window(facts, it)).sorted_by_key(
        |member| {
            (
                !(member.is_down() && member.need().is_some() && facts.follows_spec(member)),
                !member.is_marked_to_leave(),
                !member.is_broken(),
                // Redpanda allows only one broker in maintenance mode.
                !member.listed.is_some_and(|node| node.in_maintenance()),
                member.is_wanted,
                facts.is_leader(member),
                Reverse(member.index),
            )
        },
    )
}

/// The broker, what would be done to it, and whether that is safe now.
fn candidate<'a>(facts: &'a Facts, member: &'a Member) -> (&'a Member<'a>, DisruptionKind, Gate<'a>) {
    let stays = member.is_wanted || (facts.follows_spec(member) && member.need().is_some());
    let is_lost = member.need() == Some(Need::DeadNode);
    let (kind, gate) = match (stays, member.is_marked_to_leave()) {
        // Somebody else has started the decommission. The slot only keeps other disruptions from starting.
        (true, true) => (DisruptionKind::Replace, Ok(())),
        (false, true) => (DisruptionKind::ScaleDown, Ok(())),
        (false, false) => (DisruptionKind::ScaleDown, safety::may_decommission(facts, member)),
        (true, false) if is_lost => (DisruptionKind::Replace, safety::may_get_grant(facts, member)),
        (true, false) => {
            let gate = safety::may_get_grant(facts, member);
            (DisruptionKind::Restart, gate.and_then(|()| pacing::others_have_been_ready(facts, member)))
        }
    };
    // A Broker that has not seen its new spec cannot ask for a grant yet, and it may have to go first.
    let late = facts.others(member).find(|other| other.is_outdated() && other.status().is_none());
    let gate = late.filter(|_| !member.is_down()).map_or(gate, |late| Err(Obstacle::NotReported(&late.name)));
    (member, kind, gate)
}
