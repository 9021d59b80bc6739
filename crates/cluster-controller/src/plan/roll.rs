//! Restarting members for a new template, one at a time.

use quorate_core::{DisruptionKind, Reason, pods};
use quorate_etcd::Alarm;

use crate::messages::{Cancellation, Membership, Outcome, Postponement, Progress, Trigger};
use crate::plan::facts::{Facts, Member, evidence, needs, safety, stability};
use crate::plan::slot::{self, Slot};
use crate::plan::step::{Activity, refused};
use crate::plan::steps::members::apply_template;

/// How long a member that has no quorum to join must run, to show that its new template works.
const PROOF_SECONDS: i64 = 10;

/// Crashing members go first, then other broken ones, then those that crashed recently. The leader goes last.
pub fn next(facts: &Facts, is_eligible: impl Fn(&Member) -> bool) -> Option<Activity> {
    // Claims do not say who votes, so members that resumed from them are not known as voters until there is a quorum.
    let may_vote =
        |member: &Member| member.is_voter() || (facts.member_list.is_none() && member.has_recorded_id());
    let outdated =
        facts.members.iter().filter(|it| may_vote(it) && is_eligible(it) && needs::needs_restart(facts, it));
    let member = outdated.min_by_key(|member| {
        let is_crashing = member.live_pod().and_then(pods::last_exit).is_some();
        (!is_crashing, !member.is_broken(), !stability::is_unstable(facts, member), facts.is_leader(member))
    })?;
    let trigger = if facts.final_target.is_some() { Trigger::NeedsRaftSnapshot } else { Trigger::Outdated };
    Some(slot::take(facts, member, DisruptionKind::Restart, None, trigger))
}

/// Adopted Pods get Quorate's template before the membership changes.
///
/// Their entrypoints were written for a fixed list of members. With another list, one may conclude that the cluster
/// is gone, and delete its data or start an empty cluster.
pub fn adopted_pods_first(facts: &Facts) -> Option<Activity> {
    facts.member_list.filter(|_| needs::is_membership_to_change(facts))?;
    let goes_first = |member: &Member| needs::restarts_before_membership_change(facts, member);
    facts.voters().find(|member| goes_first(member) && !needs::cannot_be_restarted(facts, member))?;
    let activity = match (&facts.target, &facts.security.problem) {
        (Err(refusal), _) => refused(refusal),
        (Ok(_), Some(problem)) => Activity::held_up(problem),
        (Ok(_), None) => next(facts, goes_first)
            .unwrap_or_else(|| Activity::new(Reason::Rolling, Membership::MarkingAdoptedPods)),
    };
    Some(activity.adding(Membership::AdoptedPodsFirst))
}

pub fn continue_restart(slot: &Slot, member: &Member) -> Activity {
    let facts = slot.facts;
    if let Some(activity) = end_early(slot, member) {
        return activity;
    }
    if !needs::needs_restart(facts, member) {
        return await_return(slot, member);
    }
    if safety::is_offline(facts, member) {
        return slot.does(Progress::Fixing, apply_template(facts, member));
    }
    if facts.member_list.is_none() && safety::is_in_grace_period(facts, member) {
        return match slot.other_voters().any(|other| safety::awaits_fix(facts, other)) {
            true => slot.postpone(Postponement::BrokenMember),
            false => slot.says(Progress::NoMemberList(facts.lacking())),
        };
    }
    let is_unproven = || slot::await_template_proof(facts, member, DisruptionKind::Restart).is_some();
    slot.yield_to_repair(member, |other| (facts.has_surplus() && other.is_down()) || slot.needs_repair(other))
        .or_else(|| {
            slot.yield_to_growth().filter(|_| !needs::restarts_before_membership_change(facts, member))
        })
        .or_else(|| is_unproven().then(|| slot.postpone(Postponement::UnprovenTemplate)))
        .or_else(|| slot.move_leadership(member))
        .or_else(|| slot.stop_gate())
        .or_else(|| slot.drain(member))
        .unwrap_or_else(|| match apply_template(facts, member) {
            None if member.provisioned().is_none() => slot.says(Progress::MemberController).draining(),
            step => slot.does(Progress::Restarting, step).draining(),
        })
}

/// The cases in which a restart would not help.
fn end_early(slot: &Slot, member: &Member) -> Option<Activity> {
    let facts = slot.facts;
    facts.member_list?;
    let Some(peer) = member.peer else { return Some(slot.cancel(Cancellation::NotMember)) };
    // It counted as a voter while there was no member list. A learner never serves, and needs no slot.
    if peer.learner && !member.is_voter() {
        return Some(slot.cancel(Cancellation::Learner));
    }
    // A member that will not come back keeps the slot, for its removal.
    match evidence::loss(facts, member) {
        _ if !member.is_broken() => None,
        Some(loss) => Some(slot::replace_lost(facts, member, loss)),
        None => needs::needs_replacement(facts, member).then(|| slot::replace_decommissioned(facts, member)),
    }
}

fn await_return(slot: &Slot, member: &Member) -> Activity {
    let facts = slot.facts;
    if let Some((running, wanted)) = member.version().zip(member.template().map(|it| it.version))
        && running != wanted
        && facts.target.is_ok()
    {
        return slot.says(Progress::WrongVersion { running, wanted });
    }
    // Under a CORRUPT alarm every member fails its readiness probe.
    if member.is_serving() && (member.is_pod_ready() || facts.has_alarm(Alarm::Corrupt)) {
        return slot.release(Outcome::Finished);
    }
    if facts.member_list.is_some() && facts.has_surplus() && member.is_down() {
        return slot::remove_surplus(facts, member);
    }
    // Without a quorum it cannot serve until others are fixed too, so they must not wait for that.
    let started = member.live_pod().and_then(pods::started_at);
    let has_stayed_up = started.is_some_and(|at| facts.seconds_since(at) >= PROOF_SECONDS);
    if facts.voters().all(Member::is_down)
        && (has_stayed_up || slot.is_pod_overdue() || evidence::cannot_return(facts, member))
    {
        return slot.postpone(Postponement::NoQuorum);
    }
    match &facts.target {
        Err(refusal) => refused(refusal),
        Ok(_) if member.is_serving() => slot.says(Progress::PodNotReady),
        Ok(_) => slot.says(Progress::NotServing(member.problem())),
    }
}
