//! Keeping the member objects in line with etcd, after somebody has changed one or the other by hand.

use quorate_core::{Intent, Reason, metadata::is_terminating};

use crate::messages::Membership;
use crate::plan::{facts::Facts, step::Activity, steps::members};

/// If somebody deletes all members one after another, none is recreated meanwhile.
const RECREATE_GRACE_SECONDS: i64 = 5;

pub fn recreate_deleted(facts: &Facts) -> Option<Activity> {
    let name = facts.members.iter().find(|member| member.object.is_none())?.name();
    let has_others = facts.objects.members.iter().any(|object| !is_terminating(&object.metadata));
    let activity = Activity::new(Reason::RecreatingMember, Membership::Recreating(name)).on(name);
    if has_others && facts.has_waited(Reason::RecreatingMember, RECREATE_GRACE_SECONDS) {
        return Some(activity.doing(members::recreate_missing(facts)));
    }
    (has_others || facts.replicas() > 0).then_some(activity)
}

/// A member that etcd no longer lists can never rejoin.
pub fn retire_removed(facts: &Facts) -> Option<Activity> {
    facts.member_list?;
    let member = facts.members.iter().find(|it| it.peer.is_none() && it.intent() != Some(Intent::Reserve))?;
    let activity =
        Activity::new(Reason::Replacing, Membership::RemovedByHand(member.name())).on(member.name());
    Some(activity.when_fresh(facts.freshness, member.edit(|spec| spec.intent = Intent::Retire)))
}
