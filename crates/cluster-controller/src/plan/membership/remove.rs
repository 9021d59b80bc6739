//! Removing the member that holds the slot, for a scale-down or a replacement.

use quorate_core::DisruptionKind;
use quorate_etcd::{Alarm, Peer};

use crate::{
    messages::{Cancellation, Postponement, Progress},
    plan::{
        facts::{Member, corruption, needs, problems, safety},
        slot::Slot,
        step::{Activity, Call, Step},
        steps::{join::ask_any_voter, members::apply_template},
    },
};

pub fn continue_removal(slot: &Slot, member: &Member) -> Activity {
    let facts = slot.facts;
    if facts.member_list.is_none() {
        // Nothing can be removed without a quorum, and getting one back may need the slot.
        let needs_fix =
            facts.voters().all(Member::is_down) && facts.voters().any(|it| safety::awaits_fix(facts, it));
        return match needs_fix {
            true => slot.postpone(Postponement::NewTemplate),
            false => slot.says(Progress::NoQuorum(problems(facts.voters()))),
        };
    }
    if member.host.is_some_and(|host| host.is_listed) {
        return slot.cancel(Cancellation::ListedAgain);
    }
    let Some(peer) = member.peer else {
        return slot.does(Progress::StoppingPod, member.edit(|spec| spec.intent = slot.claim_disposition()));
    };
    // A member with wrong data leaves the client Service at once, whatever its removal has to wait for.
    let has_wrong_data = corruption::differs(facts, member);
    let waiting = (slot.drain(member).filter(|_| has_wrong_data))
        .or_else(|| reconsider(slot, member))
        .or_else(|| slot.move_leadership(member))
        .or_else(|| await_gate(slot, member));
    match waiting {
        Some(waiting) if has_wrong_data => waiting.draining(),
        Some(waiting) => waiting,
        None => slot.drain(member).unwrap_or_else(|| remove(slot, member, peer).draining()),
    }
}

/// The member is still in etcd, and the reason for its removal may have gone.
fn reconsider(slot: &Slot, member: &Member) -> Option<Activity> {
    let facts = slot.facts;
    let is_healthy =
        member.is_serving() && !facts.has_alarm(Alarm::Corrupt) && !corruption::differs(facts, member);
    if member.host.is_some() {
        (is_healthy && !facts.has_surplus()).then(|| slot.postpone(Postponement::Replacement))
    } else if slot.kind() == DisruptionKind::ScaleDown {
        (!facts.has_surplus()).then(|| slot.cancel(Cancellation::ReplicasRaised))
    } else if !is_healthy {
        None
    } else if needs::needs_replacement(facts, member) {
        slot.yield_to_growth()
    } else {
        Some(slot.cancel(Cancellation::NotDecommissioned))
    }
}

fn await_gate(slot: &Slot, member: &Member) -> Option<Activity> {
    let facts = slot.facts;
    let missing = safety::removal_gate(facts, slot.member())?;
    // A scale-down keeps the slot, or it would go on to discard a member that may still come back. So a member
    // that is offline gets its new template here.
    let is_scale_down = slot.kind() == DisruptionKind::ScaleDown;
    let can_be_fixed =
        |other: &&Member| safety::is_offline(facts, other) && needs::needs_restart(facts, other);
    if let Some(other) = slot.other_voters().find(can_be_fixed).filter(|_| is_scale_down) {
        let progress = Progress::FixingOther { member: other.name(), problem: other.problem() };
        return Some(slot.does(progress, apply_template(facts, other)));
    }
    slot.yield_to_repair(member, |other| !is_scale_down && slot.needs_repair(other))
        .or_else(|| Some(slot.says(missing)))
}

fn remove(slot: &Slot, member: &Member, peer: &Peer) -> Activity {
    // When Bitnami's script finds its member removed, it wipes the data and adds the member back as a voter.
    if let Some(pod) = member.live_pod().filter(|_| member.is_adopted()) {
        let waiting = slot.stop_gate().filter(|_| member.is_serving());
        return waiting.unwrap_or_else(|| slot.does(Progress::StoppingAdoptedPod, Some(Step::stop(pod))));
    }
    slot.does(
        Progress::Removing,
        ask_any_voter(slot.facts, slot.kind().reason(), Call::Remove(peer.id), Some(member.name())),
    )
}
