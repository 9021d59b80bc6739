//! Members that are down because they ran out of memory. More memory brings them back with all their data.

use quorate_core::{pods, quorum};

use crate::{
    observations::Contact,
    plan::facts::{Facts, Member, evidence, stability},
};

/// Names the voters that ran out of memory, if more memory would give the cluster a quorum.
pub fn shortage(facts: &Facts) -> Option<String> {
    let killed: Vec<_> = facts.voters().filter(|member| is_out_of_memory(facts, member)).collect();
    // A volume in memory goes with its Pod, so only a replacement brings more memory, and that needs a quorum.
    let can_change = !facts.spec.storage.in_memory() || facts.voters().any(Member::reads);
    let would_serve = || facts.voters().filter(|member| would_serve(facts, member)).count();
    if killed.is_empty() || !can_change || would_serve() < quorum(facts.total_voters()) {
        return None;
    }
    let remedy = match killed
        .iter()
        .filter_map(|it| it.template())
        .any(|it| it.resources.limits.contains_key("memory"))
    {
        true => "Raise spec.resources.limits.memory",
        false => {
            "Raise spec.resources.requests.memory and, if the namespace has a LimitRange, spec.resources.limits.memory"
        }
    };
    let names: Vec<_> = killed.into_iter().map(Member::name).collect();
    Some(format!("These members ran out of memory: {}. {remedy}; no data is lost", names.join(", ")))
}

/// Also true while its container runs for a moment between two kills.
fn is_out_of_memory(facts: &Facts, member: &Member) -> bool {
    !member.is_serving()
        && member.live_pod().is_some_and(pods::was_oom_killed)
        && stability::is_unstable(facts, member)
}

/// A member that has just started answers nothing until there is a quorum, but its port is open.
fn would_serve(facts: &Facts, member: &Member) -> bool {
    let is_restarting = facts.stored.disruption.as_ref().is_some_and(|slot| slot.member == member.name());
    (member.contact() != Contact::Unreachable || is_out_of_memory(facts, member) || is_restarting)
        && !member.is_foreign()
        && evidence::loss(facts, member).is_none()
}
