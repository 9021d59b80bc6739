//! Where the members are, and whether losing one node or zone would lose the quorum.

use std::collections::BTreeMap;

use quorate_core::{MemberReport, Reason, Truth, Verdict, quorum};

use super::{Step, seat::Seat, view::View};

fn node<'a>(seat: &Seat<'a>) -> Option<&'a String> {
    seat.pod?.spec.as_ref()?.node_name.as_ref()
}

/// A member's node and zone, once the zone has been looked up. Status keeps them, so that is done only once.
pub fn locate(view: &View, seat: &Seat) -> Option<(String, Option<String>)> {
    let last = view.stored.members.iter().find(|member| member.name == seat.name());
    // Between two Pods, it is taken to be where it was.
    let node = node(seat).or(last.and_then(|member| member.node.as_ref()))?;
    let looked_up = view.world.placement.and_then(|placement| placement.zones.get(node));
    let stored = || Some(&view.stored.members.iter().find(|it| it.node.as_ref() == Some(node))?.zone);
    Some((node.clone(), looked_up.or_else(stored)?.clone()))
}

pub fn look_up(view: &View) -> Option<Step> {
    let are_placed = view.seats.iter().all(|seat| node(seat).is_some());
    (are_placed && view.seats.iter().any(|seat| locate(view, seat).is_none())).then_some(Step::Locate)
}

/// `FaultTolerant`.
pub fn verdict(view: &View, members: &[MemberReport]) -> Verdict {
    let voters: Vec<_> = members.iter().filter(|member| member.voter).collect();
    let spare = voters.len().saturating_sub(quorum(voters.len()));
    if view.spec.is_external() || voters.is_empty() || voters.iter().any(|member| member.node.is_none()) {
        return Verdict::new(
            Truth::Unknown,
            Reason::PlacementUnknown,
            "It is not known where every voter runs",
        );
    }
    let fullest = |domain: fn(&MemberReport) -> Option<&String>| {
        let mut counts = BTreeMap::<_, usize>::new();
        voters
            .iter()
            .filter_map(|member| domain(member))
            .for_each(|name| *counts.entry(name).or_default() += 1);
        counts.into_iter().max_by_key(|(_, count)| *count).filter(|(_, count)| *count > spare)
    };
    let fails = |reason, what, (name, count)| {
        let message = format!(
            "The {what} {name} has {count} of {} voters, so losing it loses the quorum",
            voters.len()
        );
        Verdict::new(Truth::False, reason, message)
    };
    if let Some(node) = fullest(|member| member.node.as_ref()) {
        fails(Reason::NodeHoldsQuorum, "node", node)
    } else if let Some(zone) = fullest(|member| member.zone.as_ref()) {
        fails(Reason::ZoneHoldsQuorum, "zone", zone)
    } else if voters.iter().all(|member| member.zone.is_some()) {
        Verdict::new(Truth::True, Reason::Spread, "The quorum survives the loss of any one node or zone")
    } else {
        Verdict::new(
            Truth::True,
            Reason::Spread,
            "The quorum survives the loss of any one node. Zones are not known",
        )
    }
}
