//! Issues and renews roll grants.

use k8s_openapi::jiff::SignedDuration;
use quorate_core::{broker::Grant, broker_cluster::Disruption};

use crate::plan::facts::{Facts, Member};
use crate::plan::step::Step;

/// Short, so that a grant soon expires if this controller stops. It is renewed halfway.
const LIFETIME: SignedDuration = SignedDuration::from_secs(60);

pub fn new(member: &Member) -> Option<String> {
    let deadline = member.now.checked_add(LIFETIME).ok()?;
    Some(Grant { checksum: member.broker?.spec.checksum(), deadline }.to_string())
}

pub fn stored(slot: &Disruption) -> Option<Grant> {
    slot.grant.as_ref()?.parse().ok()
}

/// Puts the slot's grant on the Broker. If that grant expires soon, stores a new one in the slot first.
pub fn renew(facts: &Facts, slot: &Disruption, member: &Member) -> Option<Step> {
    let halfway = member.now.checked_add(LIFETIME / 2).ok()?;
    let checksum = member.broker?.spec.checksum();
    if stored(slot).is_some_and(|grant| grant.permits(&checksum, halfway)) {
        return member.set_grant(slot.grant.as_deref());
    }
    let mut slot = slot.clone();
    slot.grant = new(member);
    Some(facts.save_slot(Some(slot)))
}
