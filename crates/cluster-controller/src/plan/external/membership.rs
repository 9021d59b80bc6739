//! Bringing etcd's member list in line with the spec's addresses, one member at a time.

use quorate_core::{DisruptionKind, Reason};

use super::hosts::{data_dir, export};
use crate::messages::{External, Join, Postponement, Progress, Trigger};
use crate::plan::facts::{Facts, Member, corruption};
use crate::plan::slot::{self, Slot};
use crate::plan::step::Activity;
use crate::plan::steps::members::{self, adding};

/// While etcd counts a dead member, the quorum may be unable to spare the one in the slot.
pub fn yield_to_broken(facts: &Facts) -> Option<Activity> {
    let slot = Slot::stored(facts).filter(|slot| slot.kind() == DisruptionKind::ScaleDown)?;
    let is_in_the_way = facts.voters().any(|other| other.is_dropped() && other.is_broken());
    (facts.member(slot.member())?.is_serving() && is_in_the_way)
        .then(|| slot.postpone(Postponement::BrokenMember))
}

/// Says what to do on the host of the member in the slot, if it is leaving.
pub fn with_cleanup_advice(facts: &Facts, activity: Activity) -> Activity {
    let slot = Slot::stored(facts).filter(|slot| slot.kind() == DisruptionKind::ScaleDown);
    let is_leaving = slot.and_then(|slot| facts.member(slot.member())).is_some_and(Member::is_dropped);
    if is_leaving { activity.adding(External::CleanUp(&data_dir(facts))) } else { activity }
}

/// A learner has no vote, so it leaves without the slot.
pub fn remove_learner(facts: &Facts) -> Option<Activity> {
    let mut dropped = facts.members.iter().filter(|member| member.is_dropped());
    let (name, peer) =
        dropped.find_map(|member| Some((member.name(), member.peer.filter(|it| it.learner)?)))?;
    Some(members::remove_learner(facts, name, peer).adding(External::CleanUp(&data_dir(facts))))
}

pub fn remove_broken(facts: &Facts) -> Option<Activity> {
    // One that has never been probed is not known to be dead.
    remove(facts, |member| (member.probe.is_some() && member.is_broken()) || corruption::is_suspected(facts))
}

pub fn remove_surplus(facts: &Facts) -> Option<Activity> {
    remove(facts, |_| facts.has_surplus())
}

fn remove(facts: &Facts, is_eligible: impl Fn(&Member) -> bool) -> Option<Activity> {
    facts.member_list?;
    let dropped = facts.voters().filter(|member| member.is_dropped() && is_eligible(member));
    let member = dropped.min_by_key(|member| (!member.is_broken(), facts.is_leader(member)))?;
    let activity = slot::take(facts, member, DisruptionKind::ScaleDown, None, Trigger::AddressDropped);
    Some(activity.adding(External::CleanUp(&data_dir(facts))))
}

pub fn add(facts: &Facts) -> Option<Activity> {
    facts.member_list?;
    let member = facts.members.iter().find(|member| member.peer.is_none())?;
    if !facts.security.hosts.covered.contains(&member.host?.address) {
        return Some(adding(member, Join::AwaitingCertificates));
    }
    Some(members::add_learner(facts, member))
}

pub fn promote(facts: &Facts, is_published: bool) -> Option<Activity> {
    let (member, peer) =
        facts.members.iter().find_map(|member| Some((member, member.peer.filter(|it| it.learner)?)))?;
    Some(if !is_published {
        // For a member that has started, this seals it.
        adding(member, Join::Publishing)
    } else if !peer.started {
        adding(member, Join::StartEmpty(&data_dir(facts))).adding(External::Start(export(facts, [member])))
    } else if member.status().is_none() {
        // etcd may count a dead learner as in sync, and as a voter it could cost the quorum.
        adding(member, Join::SilentLearner(member.problem()))
    } else {
        // etcd refuses this until the learner is in sync.
        members::promote(facts, member, peer)
    })
}

/// A change that cannot start is still a step under way, with a deadline.
pub fn await_member_list(facts: &Facts) -> Option<Activity> {
    let member =
        facts.members.iter().find(|it| facts.member_list.is_none() && (it.is_dropped() || !it.is_voter()))?;
    let reason = if member.is_dropped() { Reason::ScalingDown } else { Reason::ScalingUp };
    let (name, waiting) = (member.name(), Progress::NoMemberList(facts.lacking()));
    Some(Activity::new(reason, format_args!("{name}: {waiting}")).on(name))
}
