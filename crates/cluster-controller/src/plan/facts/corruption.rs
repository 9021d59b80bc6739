//! Which member's data is wrong, by the periodic comparison of hashes or under a CORRUPT alarm.
//!
//! etcd blames whoever differs from the leader, even when the leader is wrong. So the majority of hashes decides.

use quorate_core::quorum;
use quorate_etcd::{Alarm, KvHash};

use super::{cluster::Facts, member::Member};
use crate::messages::{Corruption, Remedy};

pub enum Finding<'f, 'a> {
    /// Not every voter has given its hash.
    Pending,
    Corrupt(&'f Member<'a>),
    /// The remaining voters agree.
    Consistent,
    /// There is no majority to tell right from wrong.
    Undecided,
}

/// `None` while there is neither an alarm nor a mismatch.
pub fn finding<'f, 'a>(facts: &'f Facts<'a>) -> Option<Finding<'f, 'a>> {
    if facts.has_alarm(Alarm::Corrupt) { Some(under_alarm(facts)) } else { mismatch(facts) }
}

pub fn is_suspected(facts: &Facts) -> bool {
    finding(facts).is_some()
}

/// The periodic comparison has found that its data differs from a majority's.
pub fn differs(facts: &Facts, member: &Member) -> bool {
    matches!(mismatch(facts), Some(Finding::Corrupt(corrupt)) if corrupt.name() == member.name())
}

/// The hash that was taken under the alarm, if it is of the member's latest revision.
pub fn hash(facts: &Facts, member: &Member) -> Option<KvHash> {
    let hash = *facts.maintenance.hashes.get(&member.id()?)?;
    (hash.revision == member.store()?.revision).then_some(hash)
}

pub fn describe<'f>(facts: &'f Facts) -> Option<Corruption<'f>> {
    let finding = finding(facts)?;
    let next = match finding {
        Finding::Pending => Remedy::Compare,
        Finding::Corrupt(member) if member.host.is_some() => Remedy::ReplaceHost(member.name()),
        Finding::Corrupt(member) => Remedy::Replace(member.name()),
        Finding::Consistent => Remedy::Disarm,
        Finding::Undecided => Remedy::ByHand,
    };
    Some(if facts.has_alarm(Alarm::Corrupt) {
        let members = facts.members.iter().filter(|member| is_named_by_alarm(facts, member));
        Corruption::Alarm { members: members.map(Member::name).collect(), next }
    } else if let Finding::Corrupt(member) = finding {
        Corruption::Differs { member: member.name(), next }
    } else {
        Corruption::NoMajority
    })
}

fn is_named_by_alarm(facts: &Facts, member: &Member) -> bool {
    let mut statuses = facts.members.iter().filter_map(Member::status);
    member.id().is_some_and(|id| statuses.any(|status| status.corrupt_members.contains(&id)))
}

fn under_alarm<'f, 'a>(facts: &'f Facts<'a>) -> Finding<'f, 'a> {
    let Some(hashes) = facts.voters().map(|member| hash(facts, member)).collect::<Option<Vec<_>>>() else {
        return Finding::Pending;
    };
    let voters = hashes.len();
    let is_in_majority = |member: &Member| {
        hashes.iter().filter(|other| Some(**other) == hash(facts, member)).count() >= quorum(voters)
    };
    if !facts.voters().any(is_in_majority) {
        return Finding::Undecided;
    }
    // A member that the alarm names is replaced even if its hash agrees, unless another has been removed already.
    let is_complete = voters >= facts.replicas().max(3);
    let named = facts.voters().find(|member| is_named_by_alarm(facts, member));
    match (facts.voters().find(|member| !is_in_majority(member)), named) {
        (Some(member), _) => Finding::Corrupt(member),
        (None, Some(member)) if is_complete => Finding::Corrupt(member),
        (None, Some(_)) if voters == 1 => Finding::Undecided,
        (None, _) => Finding::Consistent,
    }
}

/// What the periodic comparison has found among the current voters, if they differ.
fn mismatch<'f, 'a>(facts: &'f Facts<'a>) -> Option<Finding<'f, 'a>> {
    let hash = |member: &Member| facts.maintenance.mismatch.get(&member.id()?);
    let compared = || facts.voters().filter(|member| hash(member).is_some());
    let agreeing = |member: &Member| compared().filter(|other| hash(other) == hash(member)).count();
    let rarest =
        compared().min_by_key(|member| agreeing(member)).filter(|it| agreeing(it) < compared().count())?;
    let has_majority = compared().any(|member| agreeing(member) >= quorum(facts.voters().count()));
    Some(if has_majority { Finding::Corrupt(rarest) } else { Finding::Undecided })
}
