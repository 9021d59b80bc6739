//! Which node and zone each member is in.

use super::{cluster::Facts, member::Member};

/// A member's node and zone, once the zone has been looked up. Status keeps them, so that is done only once.
pub fn node_and_zone(facts: &Facts, member: &Member) -> Option<(String, Option<String>)> {
    let last = facts.stored.members.iter().find(|report| report.name == member.name());
    // While it has no Pod, it counts as being where it was.
    let node = member.node().or(last.and_then(|report| report.node.as_ref()))?;
    let looked_up = facts.placement.and_then(|placement| placement.zones.get(node));
    let stored = || Some(&facts.stored.members.iter().find(|it| it.node.as_ref() == Some(node))?.zone);
    Some((node.clone(), looked_up.or_else(stored)?.clone()))
}

pub fn lacks_zones(facts: &Facts) -> bool {
    facts.members.iter().all(|member| member.node().is_some())
        && facts.members.iter().any(|member| node_and_zone(facts, member).is_none())
}
