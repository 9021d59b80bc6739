//! `FaultTolerant`: whether losing one node or zone would lose the quorum.

use std::collections::BTreeMap;

use quorate_core::{MemberReport, Reason, Truth, Verdict, quorum};

use crate::plan::facts::Facts;

pub fn verdict(facts: &Facts, members: &[MemberReport]) -> Verdict {
    let voters: Vec<_> = members.iter().filter(|member| member.voter).collect();
    let total = voters.len();
    let spare = total.saturating_sub(quorum(total));
    if facts.spec.is_external() || voters.is_empty() || voters.iter().any(|member| member.node.is_none()) {
        let message = "It is not known where every voter runs";
        return Verdict::new(Truth::Unknown, Reason::PlacementUnknown, message);
    }
    let fullest = |domain: fn(&MemberReport) -> Option<&String>| {
        let mut counts = BTreeMap::<_, usize>::new();
        for name in voters.iter().filter_map(|member| domain(member)) {
            *counts.entry(name).or_default() += 1;
        }
        counts.into_iter().max_by_key(|(_, count)| *count).filter(|(_, count)| *count > spare)
    };
    let fails = |reason, what, (name, count)| {
        let message =
            format!("The {what} {name} has {count} of {total} voters, so losing it loses the quorum");
        Verdict::new(Truth::False, reason, message)
    };
    if let Some(node) = fullest(|member| member.node.as_ref()) {
        fails(Reason::NodeHoldsQuorum, "node", node)
    } else if let Some(zone) = fullest(|member| member.zone.as_ref()) {
        fails(Reason::ZoneHoldsQuorum, "zone", zone)
    } else if !voters.iter().any(|member| member.serving) {
        Verdict::new(
            Truth::Unknown,
            Reason::PlacementUnknown,
            "No voter serves, so there is no quorum to keep",
        )
    } else if voters.iter().all(|member| member.zone.is_some()) {
        Verdict::new(Truth::True, Reason::Spread, "The quorum survives the loss of any one node or zone")
    } else {
        let message = "The quorum survives the loss of any one node. Zones are not known";
        Verdict::new(Truth::True, Reason::Spread, message)
    }
}
