//! Adding a voter: reserve its address, add it as a learner, start it, seal it, promote it.

use quorate_core::{Intent, Reason, names};
use quorate_etcd::Peer;

use crate::messages::{Abandonment, Join, Membership};
use crate::plan::facts::{Facts, Member, evidence, needs, placement};
use crate::plan::step::{Activity, Step};
use crate::plan::steps::members::{self, apply_template};

pub fn grow(facts: &Facts) -> Option<Activity> {
    let member_list = facts.member_list?;
    if let Some(member) = facts.members.iter().find(|member| !member.is_voter()) {
        return Some(abandon(facts, member).unwrap_or_else(|| continue_join(facts, member, member_list)));
    }
    if !needs::lacks_voters(facts) {
        return None;
    }
    let name = &names::member(facts.name, facts.next_serial());
    let mut object = facts.new_member(&facts.new_record(name), &placement::joining_template(facts)?);
    object.spec.intent = Intent::Reserve;
    Some(Activity::new(Reason::ScalingUp, Membership::Creating(name)).on(name).doing([Step::create(object)]))
}

/// A learner has no vote, so it leaves without the slot. Its intent is set first, which stores the decision.
fn abandon(facts: &Facts, member: &Member) -> Option<Activity> {
    let has_other_storage = member.object.is_some_and(|object| object.spec.storage != facts.storage);
    let (why, intent) = match evidence::loss(facts, member) {
        Some(loss) => (Abandonment::Lost(loss), evidence::claim_disposition(loss)),
        None if !needs::lacks_voters(facts) => (Abandonment::NotWanted, Intent::Discard),
        None if needs::needs_replacement(facts, member) || has_other_storage => {
            (Abandonment::SpecChanged, Intent::Discard)
        }
        None => return None,
    };
    let activity =
        Activity::new(Reason::ScalingDown, Membership::Abandoning(member.name(), why)).on(member.name());
    Some(activity.when_fresh(facts.freshness, member.edit(|spec| spec.intent = intent)))
}

pub fn remove_abandoned_learner(facts: &Facts) -> Option<Activity> {
    let mut learners = facts.member_list?.iter().filter(|peer| peer.learner);
    let (peer, name) = learners.find_map(|peer| Some((peer, facts.leaving(peer)?)))?;
    Some(members::remove_learner(facts, name, peer))
}

fn continue_join(facts: &Facts, member: &Member, member_list: &[Peer]) -> Activity {
    let says = |stage| members::adding(member, stage);
    let does = |stage, step| says(stage).when_fresh(facts.freshness, step);
    if facts.is_outdated(member) {
        return does(Join::Fixing, apply_template(facts, member));
    }
    let Some(peer) = member.peer else {
        // Peers dial a learner at once, and DNS would cache that its name does not exist.
        if !member.is_reported(Reason::Reserved) {
            return says(Join::Waiting(member.problem()));
        }
        return members::add_learner(facts, member);
    };
    let start = member.edit(|spec| {
        if spec.intent == Intent::Reserve || spec.join.is_some() {
            let initial_cluster = members::initial_cluster(facts, member_list);
            let apart_from = staying_voters(facts);
            spec.join = Some(quorate_core::Join { initial_cluster, founding: false, apart_from });
            spec.intent = Intent::Run;
        }
    });
    if start.is_some() {
        does(Join::Starting, start)
    } else if member.is_sealed() && member.status().is_some() {
        // It must answer: etcd may count a dead learner as in sync, and a voter gets requests.
        members::promote(facts, member, peer)
    } else if !peer.started && member.status().is_some() {
        // The member list is older than the member's answer, and sealing waits for a new one.
        does(Join::Waiting(member.problem()), None)
    } else {
        says(Join::Waiting(member.problem()))
    }
}

/// The voters that a replacement should avoid. Topology spread cannot tell them from the voters that are about to
/// leave. Empty if none is about to leave.
fn staying_voters(facts: &Facts) -> Vec<String> {
    let (leaving, staying): (Vec<_>, Vec<_>) =
        facts.voters().partition(|member| needs::needs_replacement(facts, member));
    staying.into_iter().filter(|_| !leaving.is_empty()).map(|member| member.name().into()).collect()
}
