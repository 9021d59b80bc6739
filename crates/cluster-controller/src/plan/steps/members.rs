//! Changing one member: its entry in etcd, its object, or its template.

use quorate_core::{Intent, Reason, pods};
use quorate_etcd::Peer;

use crate::messages::{Join, Membership};
use crate::plan::facts::{Facts, Member, storage};
use crate::plan::step::{Activity, Call, Step};

/// Longer than etcd makes a new member wait after any change.
const LEADER_ONLY_SECONDS: i64 = 10;

pub fn adding(member: &Member, stage: Join) -> Activity {
    Activity::new(Reason::ScalingUp, Membership::Adding(member.name(), stage)).on(member.name())
}

pub fn add_learner(facts: &Facts, member: &Member) -> Activity {
    let add = Call::AddLearner { peer_url: member.record.layout.peer_url.clone() };
    let step = match just_started(facts).and_then(Member::via) {
        Some(via) => Some(Step::Etcd { via, call: add }),
        None => ask_any_voter(facts, Reason::ScalingUp, add, None),
    };
    adding(member, Join::AsLearner).when_fresh(facts.freshness, step)
}

/// With up to three voters, etcd admits a member only once all have been connected for 5 s. The one that started last
/// counts from its start. The others count from their last failed attempt to reach it, which can end a second later.
fn just_started<'f, 'a>(facts: &'f Facts<'a>) -> Option<&'f Member<'a>> {
    let starts = facts.serving_voters().filter_map(|it| Some((pods::started_at(it.live_pod()?)?, it)));
    let (started, member) = starts.max_by_key(|(started, _)| *started)?;
    let is_recent = (0..LEADER_ONLY_SECONDS).contains(&facts.seconds_since(started));
    (is_recent && facts.total_voters() <= 3).then_some(member)
}

pub fn promote(facts: &Facts, member: &Member, peer: &Peer) -> Activity {
    adding(member, Join::Promoting).when_fresh(facts.freshness, facts.ask_leader(Call::Promote(peer.id)))
}

pub fn remove_learner(facts: &Facts, name: &str, peer: &Peer) -> Activity {
    let activity = Activity::new(Reason::ScalingDown, Membership::RemovingLearner(name)).on(name);
    activity.when_fresh(facts.freshness, facts.ask_leader(Call::Remove(peer.id)))
}

/// The member that gets the call refuses it by its own record of its connections, which can stay wrong while every
/// voter serves. So once this step has tried the leader for a while, it tries each remaining voter in turn.
pub fn ask_any_voter(facts: &Facts, step: Reason, call: Call, leaving: Option<&str>) -> Option<Step> {
    let Some(waited) = facts.seconds_in(step).filter(|waited| *waited >= LEADER_ONLY_SECONDS) else {
        return facts.ask_leader(call);
    };
    let serving: Vec<_> = facts.voters().filter(|it| it.is_serving() && Some(it.name()) != leaving).collect();
    let index = usize::try_from(waited).ok()?.checked_rem(serving.len())?;
    Some(Step::Etcd { via: serving.get(index)?.via()?, call })
}

/// `--initial-cluster` for a new member. etcd checks it against its list, where a member has no name until it starts.
pub fn initial_cluster(facts: &Facts, member_list: &[Peer]) -> String {
    let entries = member_list.iter().flat_map(|peer| {
        let member = facts.members.iter().find(|member| member.peer == Some(peer));
        let name = member.map_or_else(|| peer.id.to_string(), |member| member.name().into());
        peer.urls.iter().map(move |url| format!("{name}={url}"))
    });
    entries.collect::<Vec<_>>().join(",")
}

/// A sealed member object for each Pod and claim that have lost theirs. Empty if there is no template to use.
pub fn recreate_missing(facts: &Facts) -> Vec<Step> {
    let missing = facts.members.iter().filter(|member| member.object.is_none());
    missing.filter_map(|member| recreate(facts, member)).collect()
}

pub fn recreate(facts: &Facts, member: &Member) -> Option<Step> {
    // During a roll, a member keeps its template until its turn comes.
    let same = facts.templates().find(|template| member.pod_revision() == Some(&template.revision()));
    let proven = facts.serving_voters().filter_map(Member::template);
    let template = same.or(proven.min_by_key(|template| template.version)).or(facts.template())?;
    let mut object = facts.new_member(&member.record, template);
    object.spec.identity.incarnation = member.record.identity.incarnation.max(facts.identity().incarnation);
    (object.spec.voter, object.spec.storage) = (member.is_voter(), storage::recreated(facts, member));
    object.spec.intent = if facts.spec.replicas == 0 { Intent::Sleep } else { Intent::Run };
    Some(Step::create(object))
}

/// The next step towards the target template: first the member object gets it, then the Pod is stopped.
pub fn apply_template(facts: &Facts, member: &Member) -> Option<Step> {
    let target = facts.target.as_ref().ok()?;
    member.edit(|spec| spec.template = target.clone()).or_else(|| {
        // Only once the member controller has shown that it is there to recreate the Pod.
        let may_stop = member.provisioned().is_some() && facts.is_outdated(member);
        member.live_pod().filter(|_| may_stop).map(Step::stop)
    })
}
