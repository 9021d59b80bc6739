//! What every policy does with the member that holds the slot.

use quorate_core::{Disruption, DisruptionKind, Intent, named};

use super::drain;
use crate::messages::{Cancellation, Outcome, Postponement, Progress};
use crate::plan::facts::{Facts, Member, corruption, evidence, needs, safety};
use crate::plan::step::{Activity, Call, Step};

/// How long a Pod may outlast its grace period before its node counts as dead.
const OVERDUE_SECONDS: i64 = 15;

pub struct Slot<'f, 'a> {
    pub facts: &'f Facts<'a>,
    shared: quorate_lifecycle::Slot<'f>,
    /// What becomes of the claim of a member that leaves.
    then: Option<Intent>,
}

impl<'f, 'a> Slot<'f, 'a> {
    pub fn stored(facts: &'f Facts<'a>) -> Option<Self> {
        let Disruption { member, kind, then, .. } = facts.stored.disruption.as_ref()?;
        Some(Self { facts, shared: quorate_lifecycle::Slot { member, kind: *kind }, then: *then })
    }

    pub fn member(&self) -> &'f str {
        self.shared.member
    }

    pub fn kind(&self) -> DisruptionKind {
        self.shared.kind
    }

    /// The intent that the member gets once it has left etcd.
    pub fn claim_disposition(&self) -> Intent {
        self.then.filter(|intent| intent.has_left()).unwrap_or(Intent::Retire)
    }

    pub fn other_voters(&self) -> impl Iterator<Item = &'f Member<'a>> + Clone {
        self.facts.other_voters(self.member())
    }

    pub fn says(&self, progress: Progress) -> Activity {
        self.shared.says(progress)
    }

    /// The step waits for fresh probes.
    pub fn does(&self, progress: Progress, step: Option<Step>) -> Activity {
        self.says(progress).when_fresh(self.facts.freshness, step)
    }

    pub fn release(&self, outcome: Outcome) -> Activity {
        self.shared.ends(outcome).when_fresh(self.facts.freshness, self.free())
    }

    pub fn cancel(&self, why: Cancellation) -> Activity {
        self.release(Outcome::Cancelled(why))
    }

    pub fn postpone(&self, why: Postponement) -> Activity {
        self.release(Outcome::Postponed(why))
    }

    fn free(&self) -> Option<Step> {
        self.facts.save(|status| status.disruption = None)
    }

    /// `None` once no new connection reaches the member.
    pub fn drain(&self, member: &Member) -> Option<Activity> {
        drain::next(self.facts, member, self.says(Progress::Draining))
    }

    pub fn stop_gate(&self) -> Option<Activity> {
        safety::stop_gate(self.facts, self.member()).map(|missing| self.says(missing))
    }

    /// This comes before any gate, because a broken link between two followers shows only once one of them leads.
    pub fn move_leadership(&self, member: &Member) -> Option<Activity> {
        let facts = self.facts;
        self.other_voters().next()?;
        if facts.leader().is_none() {
            let is_leader = safety::is_leader_of_others(facts, member);
            return Some(self.says(if is_leader { Progress::UnreachableLeader } else { Progress::NoLeader }));
        }
        let candidates = self.other_voters().filter(|other| other.is_serving() && facts.is_leader(member));
        let new_leader = candidates.min_by_key(|other| (facts.is_outdated(other), other.is_dropped()))?;
        let step = facts.ask_leader(Call::MoveLeader(new_leader.id()?));
        Some(self.does(Progress::MovingLeadership(new_leader.name()), step))
    }

    /// A broken member gets the slot even while a voter is missing. If it recovers by itself, it cannot be spared.
    pub fn yield_to_growth(&self) -> Option<Activity> {
        let facts = self.facts;
        (needs::lacks_voters(facts) && !corruption::is_suspected(facts)).then(|| match facts.member_list {
            Some(_) => self.postpone(Postponement::MissingVoter),
            // Nobody can join yet. It keeps the slot, or it would not be chosen again if replicas were lowered.
            None if self.other_voters().next().is_none() => {
                self.says(Progress::MissingSecondVoter(facts.lacking()))
            }
            None => self.says(Progress::MissingVoter(facts.lacking())),
        })
    }

    /// The member has not been stopped yet, and the gate stays shut until another has had the slot.
    pub fn yield_to_repair(&self, member: &Member, goes_first: impl Fn(&Member) -> bool) -> Option<Activity> {
        let is_in_the_way = |other: &Member| evidence::loss(self.facts, other).is_some() || goes_first(other);
        (member.is_serving() && self.other_voters().any(is_in_the_way))
            .then(|| self.postpone(Postponement::BrokenMember))
    }

    /// One that may still vote counts too if it is to be removed, because a removal has its own gate.
    pub fn needs_repair(&self, other: &Member) -> bool {
        (other.is_down() && needs::needs_replacement(self.facts, other))
            || safety::awaits_fix(self.facts, other)
    }

    pub fn is_pod_overdue(&self) -> bool {
        let pod = named(&self.facts.objects.pods, self.member());
        self.facts
            .is_seconds_ago(pod.and_then(|pod| pod.metadata.deletion_timestamp.as_ref()), OVERDUE_SECONDS)
    }

    /// The member has left etcd. Its Pod stops before the next disruption, unless a replacement is waiting.
    pub fn await_departure(&self) -> Activity {
        let has_pod = named(&self.facts.objects.pods, self.member()).is_some();
        let is_replaced = self.kind() != DisruptionKind::ScaleDown && needs::lacks_voters(self.facts);
        if has_pod && !is_replaced && !self.is_pod_overdue() {
            return self.says(Progress::PodStopping);
        }
        match self.kind() {
            DisruptionKind::ScaleDown => self.shared.ends(Outcome::Finished),
            DisruptionKind::Restart | DisruptionKind::Replace | DisruptionKind::Defragment => {
                self.says(Progress::Left)
            }
        }
        .doing(self.free())
    }
}
