//! What the spec asks of each member, and of the number of voters.

use quorate_core::Record;

use super::{cluster::Facts, member::Member};
use crate::messages::DeletedClaims;

/// A volume in memory goes with its Pod, and so does one whose claim was deleted. So the member must be replaced.
pub fn cannot_be_restarted(facts: &Facts, member: &Member) -> bool {
    let in_memory = member.template().is_some_and(|template| template.memory_volume.is_some());
    member.is_losing_claim() || ((in_memory || facts.spec.storage.in_memory()) && facts.is_outdated(member))
}

pub fn needs_replacement(facts: &Facts, member: &Member) -> bool {
    member.object.is_some_and(|object| object.spec.decommission) || cannot_be_restarted(facts, member)
}

pub fn needs_restart(facts: &Facts, member: &Member) -> bool {
    facts.is_outdated(member) && !cannot_be_restarted(facts, member)
}

/// It needs a replacement, and there is the quorum that a removal needs.
pub fn is_to_be_removed(facts: &Facts, member: &Member) -> bool {
    facts.member_list.is_some() && needs_replacement(facts, member)
}

/// One more than `replicas` is wanted while a healthy member needs a replacement and cannot leave first.
pub fn lacks_voters(facts: &Facts) -> bool {
    let cannot_leave_first = |member: &Member| {
        needs_replacement(facts, member)
            && !member.is_broken()
            && (facts.replicas() < 3 || cannot_be_restarted(facts, member))
    };
    facts.voters().count() < facts.replicas() + usize::from(facts.voters().any(cannot_leave_first))
}

/// Some voter is to be added, removed or replaced.
pub fn is_membership_to_change(facts: &Facts) -> bool {
    facts.voters().count() != facts.replicas()
        || facts.voters().any(|member| needs_replacement(facts, member))
}

/// Whether an adopted Pod moves to Quorate's template before a pending change of membership.
pub fn restarts_before_membership_change(facts: &Facts, member: &Member) -> bool {
    // A member that died could not wait. Until its replacement votes, restarting another may cost the quorum.
    let has_lost_one = facts.objects.members.iter().any(|object| object.spec.intent.has_left())
        || facts.objects.claims.iter().any(|claim| Record::is_retired(&claim.metadata));
    let is_replacing = has_lost_one && lacks_voters(facts) && facts.voters().count() < 3;
    member.is_adopted() && facts.voters().all(Member::is_serving) && !is_replacing
}

pub fn deleted_claims<'f>(facts: &'f Facts) -> Option<DeletedClaims<'f>> {
    let losing = facts.members.iter().filter(|member| member.is_losing_claim());
    let claims: Vec<_> = losing.map(|member| member.record.layout.claim_name.as_str()).collect();
    (!claims.is_empty()).then_some(DeletedClaims(claims))
}
