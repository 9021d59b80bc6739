//! Taking the slot.

use quorate_core::{Disruption, DisruptionKind, Intent, Reason};
use quorate_lifecycle::Slot;

use crate::ephemeral;
use crate::messages::{Flags, Loss, Trigger};
use crate::plan::facts::flags::{self, Check};
use crate::plan::facts::{Facts, Member, corruption, evidence, needs, stability};
use crate::plan::step::{Activity, Step};

/// `disposition` is what becomes of the claim of a member that leaves.
pub fn take(
    facts: &Facts,
    member: &Member,
    kind: DisruptionKind,
    disposition: Option<Intent>,
    trigger: Trigger,
) -> Activity {
    let slot = Slot { member: member.name(), kind };
    let waiting = slot.await_reservation(facts.stored.reservation.as_ref(), facts.now);
    waiting.or_else(|| await_template_proof(facts, member, kind)).unwrap_or_else(|| {
        // While any member is corrupt, the data of every member that leaves is worth keeping.
        let disposition =
            disposition.map(|it| if corruption::is_suspected(facts) { Intent::Retire } else { it });
        let take =
            facts.save(|status| status.disruption = Some(Disruption::new(member.name(), kind, disposition)));
        slot.says(trigger).when_fresh(facts.freshness, take)
    })
}

pub fn replace_lost(facts: &Facts, member: &Member, loss: Loss) -> Activity {
    take(facts, member, DisruptionKind::Replace, Some(evidence::claim_disposition(loss)), Trigger::Lost(loss))
}

pub fn replace_decommissioned(facts: &Facts, member: &Member) -> Activity {
    take(facts, member, DisruptionKind::Replace, Some(Intent::AwaitReplacement), Trigger::Decommissioned)
}

pub fn remove_surplus(facts: &Facts, member: &Member) -> Activity {
    take(facts, member, DisruptionKind::ScaleDown, Some(Intent::Discard), Trigger::Surplus)
}

/// What must happen before a serving member is stopped for a new template. The slot stays free meanwhile.
pub fn await_template_proof(facts: &Facts, member: &Member, kind: DisruptionKind) -> Option<Activity> {
    let is_restart = kind == DisruptionKind::Restart;
    let is_for_template =
        is_restart || (needs::cannot_be_restarted(facts, member) && facts.is_outdated(member));
    if !is_for_template || !member.is_serving() {
        return None;
    }
    is_restart.then(|| check_flags(facts, member)).flatten().or_else(|| {
        // A member that is itself crashing gets the template at once, because that may be its fix.
        let hold = stability::hold(facts, member).filter(|_| !stability::is_unstable(facts, member))?;
        let mut activity = Slot { member: member.name(), kind }.says(hold);
        // The restart that follows then gets its own Event and deadline.
        activity.member = None;
        Some(activity)
    })
}

fn check_flags(facts: &Facts, member: &Member) -> Option<Activity> {
    Some(match flags::check(facts, member)? {
        Check::Needed(pod, template) => Activity::new(Reason::Rolling, Flags::Checking(template.version))
            .doing([Step::add_container(pod, ephemeral::flag_check(template, &member.record.layout))]),
        Check::NotPassed(state @ Flags::Refused { .. }) => Activity::blocked(Reason::FlagsRefused, state),
        Check::NotPassed(state) => Activity::new(Reason::Rolling, state),
    })
}
