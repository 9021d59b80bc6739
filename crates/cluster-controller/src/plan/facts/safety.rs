//! Whether a member can be stopped or removed without losing the quorum.

use quorate_core::{pods, quorum};

use super::member::{Member, problems};
use super::{cluster::Facts, needs};
use crate::messages::Progress;

/// How long a running member gets to recover by itself, when the cluster cannot spare it.
const GRACE_SECONDS: i64 = 60;

/// Before a healthy member is stopped, every other voter must serve, and together they must make a quorum.
/// Returns what is missing.
pub fn stop_gate<'f>(facts: &'f Facts, name: &'f str) -> Option<Progress<'f>> {
    let problems = problems(facts.other_voters(name));
    if !problems.is_empty() {
        return Some(Progress::OthersNotServing(problems));
    }
    // One or two voters cannot spare any, and are restarted anyway.
    let total = facts.total_voters();
    (total > facts.voters().count() && facts.other_voters(name).count() < quorum(total))
        .then_some(Progress::UnknownMembers)
}

/// Before a member is removed, enough others must serve for a quorum of the smaller cluster. Returns what is missing.
pub fn removal_gate<'f>(facts: &'f Facts, name: &'f str) -> Option<Progress<'f>> {
    let serving = facts.other_voters(name).filter(|member| member.is_serving()).count();
    let needed = quorum(facts.total_voters().saturating_sub(1));
    let problems = problems(facts.other_voters(name));
    (serving < needed).then_some(Progress::TooFewWouldServe { serving, needed, problems })
}

/// It is down and casts no vote, so stopping it loses nothing.
pub fn is_offline(facts: &Facts, member: &Member) -> bool {
    let others = facts.other_voters(member.name()).filter(|other| other.reads());
    // Readiness lags, so the quorum may depend on a member that the controller cannot reach.
    let may_hold_quorum = facts.member_list.is_some()
        && member.live_pod().is_some_and(|pod| pods::last_exit(pod).is_none())
        && others.count() < quorum(facts.total_voters());
    member.is_down() && !is_leader_of_others(facts, member) && !may_hold_quorum && !may_recover(facts, member)
}

/// Others serve reads with it as their leader, so it runs, whatever its kubelet last said.
pub fn is_leader_of_others(facts: &Facts, member: &Member) -> bool {
    let mut leaders = facts.voters().filter(|other| other.reads()).filter_map(|other| other.status()?.leader);
    leaders.any(|id| Some(id) == member.id())
}

/// Without a quorum every member is unready, whatever its template, and a restart would prolong a brief outage.
/// While one voter is missing, stopping another that has just come back would make it two.
fn may_recover(facts: &Facts, member: &Member) -> bool {
    let unready_since =
        member.live_pod().filter(|pod| pods::is_running(pod)).and_then(pods::readiness_changed_at);
    (facts.member_list.is_none() || needs::lacks_voters(facts))
        && unready_since.is_some_and(|time| facts.seconds_since(time) < GRACE_SECONDS)
}

/// It will be restarted or removed once its grace period ends.
pub fn is_in_grace_period(facts: &Facts, member: &Member) -> bool {
    member.is_down()
        && may_recover(facts, member)
        && (needs::is_to_be_removed(facts, member) || needs::needs_restart(facts, member))
}

/// It is offline, and the spec's template may bring it back.
pub fn awaits_fix(facts: &Facts, member: &Member) -> bool {
    is_offline(facts, member) && facts.is_outdated(member)
}

/// If it took the slot, it might wait at the gate for a fix of another member, which needs the slot too.
pub fn would_block_a_fix(facts: &Facts, member: &Member) -> bool {
    !is_offline(facts, member) && facts.voters().any(|other| awaits_fix(facts, other))
}
