//! Takes the next step for the broker in the disruption slot.

use quorate_core::broker::{Grant, Phase};
use quorate_core::{ConditionExt, ConditionType, DisruptionKind, Reason, broker_cluster::Disruption};
use quorate_lifecycle::Slot;

use super::grant;
use crate::messages::{Outcome, Progress};
use crate::plan::facts::{Facts, Member, STEADY_SECONDS, safety};
use crate::plan::step::Activity;

/// How long another broker must be down before it gets a spec that the slot's holder fails on.
const LONG_OUTAGE_SECONDS: i64 = 300;

/// The broker that has the slot.
struct Holder<'a> {
    facts: &'a Facts<'a>,
    member: &'a Member<'a>,
    disruption: &'a Disruption,
    slot: Slot<'a>,
}

pub fn advance(facts: &Facts, disruption: &Disruption) -> Activity {
    let slot = Slot { member: &disruption.broker, kind: disruption.kind };
    let Some(member) = facts.members.iter().find(|member| member.name == slot.member) else {
        return as_removal(slot).ends(Outcome::Finished).doing([facts.save_slot(None)]);
    };
    let holder = Holder { facts, member, disruption, slot };
    if member.broker.is_none() {
        slot.says(Progress::NoBroker)
    } else if slot.kind == DisruptionKind::ScaleDown || member.is_marked_to_leave() {
        holder.decommission()
    } else if member.need().is_some() {
        holder.grant()
    } else {
        holder.await_recovery()
    }
}

/// Somebody may decommission a broker while it has the slot for a restart. Status must not call that a restart.
fn as_removal(slot: Slot) -> Slot {
    if slot.kind == DisruptionKind::Restart { Slot { kind: DisruptionKind::ScaleDown, ..slot } } else { slot }
}

impl Holder<'_> {
    fn decommission(&self) -> Activity {
        let Self { facts, member, slot, .. } = *self;
        let mark = |leaves| member.edit(|broker| broker.spec.decommission = leaves);
        if member.phase() == Some(Phase::Decommissioned) {
            return as_removal(slot).says(Progress::CleaningUp);
        }
        if slot.kind == DisruptionKind::ScaleDown && member.is_wanted {
            // Recommissioning needs a leader, and electing one may need a grant for a broker that is down.
            let may_free = !member.is_leaving() || member.need().is_some() || self.must_yield();
            let free = || (member.status().is_some() && may_free).then(|| facts.save_slot(None));
            return slot.ends(Outcome::WantedAgain).doing(mark(false).or_else(free));
        }
        if !member.is_marked_to_leave() {
            // Check again: the slot may have been taken long ago, by a controller that then stopped.
            let Err(obstacle) = safety::may_decommission(facts, member) else {
                return slot.says(Progress::Starting).when_fresh(facts.observed.probes.freshness, mark(true));
            };
            let needs_fix = facts.follows_spec(member) && member.need().is_some();
            let free = (needs_fix || self.blocks_a_fix()).then(|| facts.save_slot(None));
            return slot.says(Progress::Waiting(obstacle)).doing(free);
        }
        if let Some(spare) = facts.members.iter().find(|it| it.is_spare && !it.is_steady()) {
            let activity = match spare.need() {
                Some(_) => as_removal(slot)
                    .says(Progress::SpareNeedsGrant(&spare.name))
                    .blocked_by(Reason::DecommissionBlocked),
                None => as_removal(slot)
                    .says(Progress::AddingSpare(&spare.name, spare.message(ConditionType::Stable))),
            };
            return activity.doing(member.set_grant(None));
        }
        let progress = Progress::Decommissioning(member.message(ConditionType::Quiesced));
        let activity = as_removal(slot).says(progress).doing(member.set_grant(None));
        let quiesced = member.condition(ConditionType::Quiesced);
        let is_blocked = quiesced.is_some_and(|it| it.has_reason(Reason::DecommissionBlocked));
        if is_blocked { activity.blocked_by(Reason::DecommissionBlocked) } else { activity }
    }

    /// The broker has not been stopped yet.
    fn grant(&self) -> Activity {
        let Self { facts, member, disruption, slot } = *self;
        let checksum = member.broker.map(|broker| broker.spec.checksum()).unwrap_or_default();
        let issued = member.grant().and_then(|grant| grant.parse::<Grant>().ok());
        let is_issued = issued.is_some_and(|grant| grant.permits(&checksum, member.now));
        let gate = if is_issued { safety::may_keep_grant } else { safety::may_get_grant };
        if let Err(obstacle) = gate(facts, member) {
            // Until the grant expires, the broker controller may be about to stop the broker.
            let has_expired = grant::stored(disruption).is_none_or(|grant| grant.deadline <= member.now);
            let free = || (has_expired && self.blocks_a_fix()).then(|| facts.save_slot(None));
            return slot.says(Progress::Waiting(obstacle)).doing(member.set_grant(None).or_else(free));
        }
        let activity = slot.says(Progress::Granted(member.message(ConditionType::Quiesced)));
        match grant::renew(facts, disruption, member) {
            Some(step) if !is_issued => activity.when_fresh(facts.observed.probes.freshness, [step]),
            step => activity.doing(step),
        }
    }

    /// The broker has been stopped, or no longer needs to be.
    fn await_recovery(&self) -> Activity {
        let Self { facts, member, disruption, slot } = *self;
        let free = |activity: Activity| {
            let step = member.set_grant(None).unwrap_or_else(|| facts.save_slot(None));
            activity.when_fresh(facts.observed.probes.freshness, [step])
        };
        let Err(obstacle) = safety::has_recovered(facts, member) else {
            return free(slot.ends(Outcome::Finished));
        };
        let activity = slot.says(Progress::Recovering(obstacle));
        if member.status().is_some() && self.must_yield() {
            return free(activity);
        }
        // If the grant expired, the broker would leave maintenance mode early. A grant for another spec is
        // not renewed.
        let checksum = member.broker.map(|broker| broker.spec.checksum());
        let keeps_grant = member.grant().is_some()
            && grant::stored(disruption).map(|grant| grant.checksum) == checksum
            && !member.is(ConditionType::Quiesced);
        activity.doing(keeps_grant.then(|| grant::renew(facts, disruption, member)).flatten())
    }

    /// Whether a holder that has not been disrupted yet is waiting for a broker that needs the slot, to be fixed
    /// or to leave.
    fn blocks_a_fix(&self) -> bool {
        let can_be_fixed = |other: &Member| {
            other.is_broken()
                && !other.is_down()
                && other.need().is_some()
                && safety::may_get_grant(self.facts, other).is_ok()
        };
        let leaves_first = |other: &Member| {
            other.is_marked_to_leave() || (!other.is_wanted && other.is_down() && !self.member.is_down())
        };
        self.must_yield()
            || self.facts.others(self.member).any(|other| can_be_fixed(other) || leaves_first(other))
    }

    /// Whether a broker that is down needs the slot more. The holder may be unable to recover before that one
    /// does, for example if neither starts without the other.
    fn must_yield(&self) -> bool {
        let Self { facts, member, slot, .. } = *self;
        let spec_works = !member.is_unready() && (member.is_serving() || member.runs_without_restarts());
        let is_down_for = |other: &Member, seconds| other.is_down() && other.seconds_in_state() >= seconds;
        let other_needs_grant = facts.others(member).any(|other| {
            other.need().is_some()
                && is_down_for(other, if spec_works { STEADY_SECONDS } else { LONG_OUTAGE_SECONDS })
                && safety::may_get_grant(facts, other).is_ok()
        });
        // An unwanted holder gets no new spec, so nothing would ever fix it.
        let is_stuck = member.need().is_some() || (member.is_unready() && member.is_steady());
        let needs_removal = |it: &Member| {
            !it.is_wanted && (is_down_for(it, STEADY_SECONDS) || (it.name == member.name && is_stuck))
        };
        other_needs_grant
            || (slot.kind != DisruptionKind::ScaleDown && facts.members.iter().any(needs_removal))
    }
}
