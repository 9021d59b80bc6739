//! Whether a broker may be disrupted now, and whether it has recovered.

use quorate_core::{ConditionType, broker::Need};
use quorate_redpanda::Membership;

use super::{cluster::Facts, member::Member};
use crate::messages::{Obstacle, Problem};

pub type Gate<'a> = Result<(), Obstacle<'a>>;

pub fn may_get_grant<'a>(facts: &'a Facts, member: &'a Member) -> Gate<'a> {
    if !facts.follows_spec(member) {
        return Err(Obstacle::NotInSpec);
    }
    if member.need() == Some(Need::DeadNode) {
        // Abandoning a volume is safe only if every partition has a copy elsewhere.
        let health = facts.health().ok_or(Obstacle::NoLeader)?;
        return require_none(health.leaderless(), Obstacle::MayHoldOnlyCopy);
    }
    // Stopping it does no harm, and its new spec may be the only fix.
    if member.is_down() || (facts.members.len() == 1 && facts.nodes().len() <= 1) {
        return Ok(());
    }
    rest_is_healthy(facts, member)?;
    // With two brokers the quorum needs both, so waiting cannot remove the risk.
    if !member.is_serving() || facts.nodes().len() <= 2 {
        return Ok(());
    }
    member.restart_probes().ok_or(Obstacle::NoRestartProbe(&member.name))?;
    let Some(risks) = member.restart_risks() else { return Ok(()) };
    // Every other broker is in sync by now, so this risk is unlikely to pass.
    if let Some(partition) = risks.unavailable.first() {
        return Err(Obstacle::PartitionUnavailable { partition, pod: &member.name });
    }
    risks.avoidable().next().map_or(Ok(()), |partition| Err(Obstacle::PartitionAtRisk(partition)))
}

/// Partition health is not checked here, because the broker's own drain moves leaders.
pub fn may_keep_grant<'a>(facts: &'a Facts, member: &'a Member) -> Gate<'a> {
    if !member.is_wanted || member.is_down() {
        return may_get_grant(facts, member);
    }
    others_serve_and_stay(facts, member)
}

pub fn may_decommission<'a>(facts: &'a Facts, member: &'a Member) -> Gate<'a> {
    if !member.is_down() {
        return rest_is_healthy(facts, member);
    }
    facts.source.ok_or(Obstacle::NoLeader)?;
    // Other unwanted brokers that are down are decommissioned afterwards.
    all_serve(facts.others(member).filter(|other| other.is_wanted))
}

pub fn has_recovered<'a>(facts: &'a Facts, member: &'a Member) -> Gate<'a> {
    if let Some(problem) = member.client_problem() {
        return Err(Obstacle::Own(problem));
    }
    if member.is_outdated() || !member.is(ConditionType::Quiesced) {
        return Err(Obstacle::Own(Problem::Reported(member.message(ConditionType::Quiesced))));
    }
    if !member.is_steady() {
        return Err(Obstacle::JustStarted(&member.name));
    }
    let health = facts.health().ok_or(Obstacle::NoHealth);
    match member.restart_probes().ok_or(Obstacle::NoRestartProbe(&member.name))?.percent_in_sync {
        Some(100..) => Ok(()),
        Some(percent) => Err(Obstacle::Lagging(&member.name, percent)),
        None => require_none(health?.under_replicated(), Obstacle::UnderReplicated),
    }
}

fn require_none<'a>(count: u64, obstacle: fn(u64) -> Obstacle<'a>) -> Gate<'a> {
    if count == 0 { Ok(()) } else { Err(obstacle(count)) }
}

fn all_serve<'a>(mut members: impl Iterator<Item = &'a Member<'a>>) -> Gate<'a> {
    members.find_map(|it| Some(Obstacle::NotServing(&it.name, it.problem?))).map_or(Ok(()), Err)
}

fn others_serve_and_stay<'a>(facts: &'a Facts, member: &'a Member) -> Gate<'a> {
    all_serve(facts.others(member))?;
    // An unready Pod delays only a healthy broker. If unready Pods delayed one another, no edit could fix them.
    if let Some(other) = facts.others(member).find(|other| other.is_unready() && !member.is_broken()) {
        return Err(Obstacle::PodNotReady(&other.name));
    }
    facts.others(member).find(|it| it.is_leaving()).map_or(Ok(()), |it| Err(Obstacle::Leaving(&it.name)))
}

/// Problems that `member` itself causes do not count.
fn rest_is_healthy<'a>(facts: &'a Facts, member: &'a Member) -> Gate<'a> {
    others_serve_and_stay(facts, member)?;
    for other in facts.others(member) {
        if !other.is_steady() {
            return Err(Obstacle::JustStarted(&other.name));
        }
        other.restart_probes().ok_or(Obstacle::NoRestartProbe(&other.name))?;
        if let Some(percent) = other.lag() {
            return Err(Obstacle::Lagging(&other.name, percent));
        }
    }
    for node in facts.nodes().iter().filter(|node| Some(node.node_id) != member.id()) {
        if !node.is_live() {
            return Err(Obstacle::NodeDown(node.node_id));
        }
        if node.in_maintenance() {
            return Err(Obstacle::NodeInMaintenance(node.node_id));
        }
        if node.membership_status != Membership::Active {
            return Err(Obstacle::NodeLeaving(node.node_id));
        }
    }

    let health = facts.health().ok_or(Obstacle::NoHealth)?;
    if let Some(id) = health.nodes_down.iter().find(|id| Some(**id) != member.id()) {
        return Err(Obstacle::NodeDown(*id));
    }
    if member.listed.is_none_or(|node| !node.is_live()) || member.lag().is_some() {
        return Ok(());
    }
    require_none(health.leaderless(), Obstacle::Leaderless)?;
    require_none(health.under_replicated(), Obstacle::UnderReplicated)?;
    if health.is_incomplete() { Err(Obstacle::IncompleteHealth) } else { Ok(()) }
}
