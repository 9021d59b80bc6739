//! Saying what a change of membership is waiting for.

use std::cmp::Ordering;

use quorate_core::{DisruptionKind, Reason};

use crate::{
    messages::Membership,
    plan::{
        facts::{Facts, evidence, needs, safety},
        step::{Activity, Step},
    },
};

/// A change that cannot start is still a step under way, with a deadline.
pub fn await_member_list(facts: &Facts) -> Option<Activity> {
    let reason = match facts.voters().count().cmp(&facts.replicas()) {
        Ordering::Less => Reason::ScalingUp,
        Ordering::Greater => Reason::ScalingDown,
        Ordering::Equal if needs::is_membership_to_change(facts) => Reason::Replacing,
        Ordering::Equal if facts.voters().any(|member| facts.is_outdated(member)) => Reason::Rolling,
        Ordering::Equal => return None,
    };
    Some(Activity::new(reason, Membership::NoMemberList(facts.lacking())))
}

/// Adds what will be decided later: the end of a grace period, and the lookup of an unschedulable member's node.
pub fn with_pending_checks(facts: &Facts, activity: Option<Activity>) -> Option<Activity> {
    let activity = activity.map(|activity| match end_of_grace_period(facts) {
        Some(next) => activity.adding(next),
        None => activity,
    });
    if !evidence::needs_placement(facts) {
        return activity;
    }
    Some(
        activity
            .unwrap_or_else(|| Activity::new(Reason::Replacing, Membership::CheckingNode))
            .doing([Step::LookUpNodes]),
    )
}

/// Without this, a person might take the wait for a hang, and start a recovery.
fn end_of_grace_period<'f>(facts: &'f Facts) -> Option<Membership<'f>> {
    // A member that is being restarted keeps the slot for as long as it fails, and then no other follows.
    let restarting = facts.stored.disruption.as_ref().filter(|slot| slot.kind == DisruptionKind::Restart);
    let mut may_be_next =
        facts.voters().filter(|member| restarting.is_none_or(|slot| slot.member == member.name()));
    let member = may_be_next.find(|member| safety::is_in_grace_period(facts, member))?;
    Some(match needs::is_to_be_removed(facts, member) {
        true => Membership::WillBeRemoved(member.name()),
        false => Membership::WillBeRestarted(member.name()),
    })
}
