//! Scaling to zero and back. The in-place steps change the members' intents, and this reports on that.

use quorate_core::{Intent, Reason};

use crate::{
    messages::Membership,
    plan::{
        facts::{Facts, Member, needs, problems},
        step::Activity,
    },
};

pub fn hibernate(facts: &Facts) -> Option<Activity> {
    if let Some(claims) = needs::deleted_claims(facts) {
        return Some(Activity::blocked(Reason::ClaimTerminating, Membership::CannotHibernate(claims)));
    }
    let is_awake = |member: &&Member| {
        member.object.is_some() && (member.pod.is_some() || member.intent() == Some(Intent::Run))
    };
    let awake: Vec<_> = facts.members.iter().filter(is_awake).map(Member::name).collect();
    (!awake.is_empty()).then(|| Activity::new(Reason::Hibernating, Membership::Hibernating(awake)))
}

pub fn wake(facts: &Facts) -> Option<Activity> {
    let is_asleep = facts.members.iter().any(|member| member.intent() == Some(Intent::Sleep));
    is_asleep.then(|| Activity::new(Reason::Waking, Membership::Waking))
}

/// A start lasts until every member serves, so that its deadline covers the wait.
pub fn await_start(facts: &Facts) -> Option<Activity> {
    let starts = [Reason::Waking, Reason::Resuming, Reason::Bootstrapping];
    let reason = starts.into_iter().find(|reason| facts.seconds_in(*reason).is_some())?;
    let waiting = Some(problems(&facts.members)).filter(|problems| !problems.is_empty())?;
    let activity = Activity::new(reason, Membership::Starting(waiting));
    let may_lack_claims =
        reason == Reason::Resuming && facts.member_list.is_none() && facts.members.len() < facts.replicas();
    Some(if may_lack_claims { activity.adding(Membership::ClaimsMayBeMissing) } else { activity })
}
