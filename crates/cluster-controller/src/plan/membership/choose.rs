//! Which voter leaves. The choice is made once, and stored in the slot.

use std::hash::{DefaultHasher, Hash, Hasher};

use quorate_core::{Reason, ScaleDownPolicy};
use quorate_etcd::Alarm;

use crate::{
    messages::Membership,
    plan::{
        facts::{Facts, Member, corruption, evidence, needs, safety},
        slot,
        step::{Activity, Step},
    },
};

pub fn replace_lost(facts: &Facts) -> Option<Activity> {
    facts.member_list?;
    facts.voters().find_map(|member| Some(slot::replace_lost(facts, member, evidence::loss(facts, member)?)))
}

/// In a cluster of one or two, the replacement is added first, and [`shrink`] then removes the old member.
pub fn decommission(facts: &Facts, is_eligible: impl Fn(&Member) -> bool) -> Option<Activity> {
    facts.member_list?;
    let members =
        facts.voters().filter(|member| needs::needs_replacement(facts, member) && is_eligible(member));
    Some(slot::replace_decommissioned(facts, members.min_by_key(|member| !member.is_broken())?))
}

/// Nobody joins while data is corrupt, so a decommissioned member cannot wait for its replacement.
pub fn decommission_despite_corruption(facts: &Facts) -> Option<Activity> {
    // Without an alarm the last member keeps serving, so one of two can leave as well.
    let fewest = if facts.has_alarm(Alarm::Corrupt) { 3 } else { 2 };
    let is_allowed = corruption::is_suspected(facts) && facts.voters().count() >= fewest;
    decommission(facts, |member| is_allowed && !safety::would_block_a_fix(facts, member))
}

pub fn shrink(facts: &Facts) -> Option<Activity> {
    facts.member_list.filter(|_| facts.has_surplus())?;
    Some(match surplus_member(facts) {
        Some(member) => slot::remove_surplus(facts, member),
        None => Activity::new(Reason::ScalingDown, Membership::ChoosingMember).doing([Step::LookUpNodes]),
    })
}

/// `None` if the choice depends on zones that have not been looked up.
fn surplus_member<'f, 'a>(facts: &'f Facts<'a>) -> Option<&'f Member<'a>> {
    // One that was promoted a moment ago still refuses reads as a learner, and is not broken.
    let broken =
        facts.voters().find(|member| member.is_broken() && !member.status().is_some_and(|it| it.learner));
    if let Some(member) =
        broken.or_else(|| facts.voters().find(|member| needs::needs_replacement(facts, member)))
    {
        return Some(member);
    }
    let zones = &facts.placement?.zones;
    // Without zones, it balances over nodes.
    let domain = |member: &Member<'a>| {
        member.node().map(|node| zones.get(node).and_then(Option::as_ref).unwrap_or(node))
    };
    let ranked = facts.voters().enumerate().max_by_key(|&(age_rank, member)| {
        let in_same_domain = facts.voters().filter(|other| domain(other) == domain(member)).count();
        let preference = match facts.spec.scale_down_policy {
            ScaleDownPolicy::Newest => age_rank as u64,
            ScaleDownPolicy::Oldest => u64::MAX - age_rank as u64,
            // A hash, so that every plan makes the same choice.
            ScaleDownPolicy::Random => {
                let mut hasher = DefaultHasher::new();
                (&facts.stored.cluster_token, member.name()).hash(&mut hasher);
                hasher.finish()
            }
        };
        (in_same_domain, !facts.is_leader(member), preference)
    });
    ranked.map(|(_, member)| member)
}
