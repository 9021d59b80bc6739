//! What a formed cluster does next. The order of the cases in [`next`] is their priority.

use kube::ResourceExt;
use quorate_core::{Amount, DisruptionKind, Intent, Reason, Write, metadata::is_terminating};
use quorate_etcd::Alarm;

use super::{
    Activity, Step, adopted, choose, corrupt, disrupt, evidence, grow, health, seat::Seat, space, view::View,
};

/// Long enough that deleting all members, one after another, is seen as that.
const RECREATE_GRACE_SECONDS: i64 = 5;

pub fn next(view: &View) -> Option<Activity> {
    if view.spec.replicas == 0 {
        return recreate_missing(view).or_else(|| hibernate(view));
    }
    let activity = recreate_missing(view)
        .or_else(|| wake(view))
        .or_else(|| grow::remove_abandoned(view))
        .or_else(|| disrupt::carry_on(view))
        .or_else(|| retire_removed(view))
        .or_else(|| heal(view))
        .or_else(|| decommission_under_alarm(view))
        .or_else(|| corrupt::next(view))
        .or_else(|| space::reclaim(view))
        .or_else(|| adopted::move_first(view))
        .or_else(|| shrink(view))
        .or_else(|| roll(view, |seat| choose::is_out(view, seat)))
        .or_else(|| corrupt::hold(view))
        // etcd admits nobody for as long as it counts a voter that is dead.
        .or_else(|| decommission(view, |seat| choose::is_out(view, seat)))
        .or_else(|| grow::next(view))
        .or_else(|| decommission(view, |_| true))
        // Until certificates and credentials are in order, a member that serves is best left running.
        .or_else(|| view.world.security.problem.as_ref().map(Activity::held_up))
        .or_else(|| roll(view, |_| view.roster.is_some()))
        .or_else(|| start(view))
        .or_else(|| space::defragment(view))
        .or_else(|| view.target.as_ref().err().map(Activity::refused))
        .or_else(|| await_quorum(view))
        .or_else(|| expand(view))
        .map(|activity| with_what_is_coming(view, activity));
    if !evidence::needs_placement(view) {
        return activity;
    }
    let looking =
        || Activity::new(Reason::Replacing, "Checking whether an unschedulable member's node still exists");
    Some(activity.unwrap_or_else(looking).doing([Step::Locate]))
}

/// So that nobody takes a recovery for the only way out, or a wait for a hang.
fn with_what_is_coming(view: &View, activity: Activity) -> Activity {
    // A member that is being restarted keeps the slot for as long as it fails, and then nobody follows.
    let restarting = view.stored.disruption.as_ref().filter(|it| it.kind == DisruptionKind::Restart);
    let may_be_next = |seat: &&Seat| restarting.is_none_or(|it| it.member == seat.name());
    let Some(seat) = view.voters().filter(may_be_next).find(|seat| choose::is_spared_for_now(view, seat))
    else {
        return activity;
    };
    let fate = match choose::is_to_be_removed(view, seat) {
        true => "will be removed",
        false => "will get the new template",
    };
    activity.adding(&format!("{} {fate} anyway after a minute of being unready", seat.name()))
}

fn recreate_missing(view: &View) -> Option<Activity> {
    let missing: Vec<_> = view.seats.iter().filter(|seat| seat.member.is_none()).collect();
    let name = missing.first()?.name();
    let has_survivor = view.world.objects.members.iter().any(|member| !is_terminating(&member.metadata));
    if !has_survivor && view.spec.replicas == 0 {
        return None;
    }
    let message = format!(
        "EtcdMember {name} was deleted. Its Pod and claim are untouched, and a new object will take charge of them"
    );
    let activity = Activity::new(Reason::RecreatingMember, message).on(name);
    let is_due = has_survivor
        && view.seconds_in(Reason::RecreatingMember).is_some_and(|waited| waited >= RECREATE_GRACE_SECONDS);
    Some(activity.doing(missing.into_iter().filter(|_| is_due).filter_map(|seat| recreate(view, seat))))
}

/// A sealed member object for a Pod and claim that have lost theirs.
pub fn recreate(view: &View, seat: &Seat) -> Option<Step> {
    // During a roll, a member keeps the template that it has until its turn comes.
    let siblings = view.seats.iter().filter_map(|seat| Some(&seat.member?.spec.template));
    let proven =
        view.voters().filter(|seat| seat.is_serving()).filter_map(|seat| Some(&seat.member?.spec.template));
    let same = siblings.into_iter().find(|template| seat.pod_revision() == Some(&template.revision()));
    let template = same.or(proven.min_by_key(|template| template.version)).or(view.template())?;
    let mut member = view.new_member(&seat.record, template);
    member.spec.identity.incarnation = seat.record.identity.incarnation.max(view.identity().incarnation);
    member.spec.voter = seat.is_voter();
    member.spec.intent = if view.spec.replicas == 0 { Intent::Sleep } else { Intent::Run };
    Some(Step::Member(Write::create(member)))
}

/// The next step towards the spec's template: first the member takes it, then its Pod is made again.
pub fn correct(view: &View, seat: &Seat) -> Option<Step> {
    let target = view.target.as_ref().ok()?;
    seat.edit(|spec| spec.template = target.clone()).or_else(|| {
        // Only once the member controller has shown that it is there to bring the Pod back.
        let pod = seat.live_pod().filter(|_| seat.provisioned().is_some() && view.is_outdated(seat))?;
        Some(Step::Restart(Box::new(pod.clone())))
    })
}

fn hibernate(view: &View) -> Option<Activity> {
    if let Some(claims) = health::claims_being_lost(view) {
        let message = format!(
            "{claims}. Raise replicas to have the members replaced first, or delete their Pods to give the data up"
        );
        return Some(Activity::blocked(Reason::ClaimTerminating, message));
    }
    let is_awake =
        |seat: &&Seat| seat.member.is_some() && (seat.pod.is_some() || seat.intent() == Some(Intent::Run));
    let awake: Vec<_> = view.seats.iter().filter(is_awake).map(Seat::name).collect();
    (!awake.is_empty()).then(|| {
        Activity::new(Reason::Hibernating, format!("Stopping {}; volumes are kept", awake.join(", ")))
    })
}

fn wake(view: &View) -> Option<Activity> {
    let is_asleep = view.seats.iter().any(|seat| seat.intent() == Some(Intent::Sleep));
    is_asleep.then(|| Activity::new(Reason::Waking, "Starting the members on their volumes"))
}

/// Waking or resuming lasts until every member is back, so that its deadline covers the wait.
fn start(view: &View) -> Option<Activity> {
    let reason = [Reason::Waking, Reason::Resuming, Reason::Bootstrapping]
        .into_iter()
        .find(|reason| view.seconds_in(*reason).is_some())?;
    let waiting = health::troubles(view.seats.iter().filter(|seat| !seat.is_serving()));
    let is_short =
        reason == Reason::Resuming && view.roster.is_none() && view.seats.len() < view.spec.replicas.into();
    let hint = if is_short {
        " If the cluster had more members than these, a quorum may take their claims too."
    } else {
        ""
    };
    (!waiting.is_empty())
        .then(|| Activity::new(reason, format!("Waiting for members to start. {waiting}{hint}")))
}

/// A member that etcd no longer lists, because someone removed it by hand, can never rejoin.
fn retire_removed(view: &View) -> Option<Activity> {
    view.roster?;
    let seat =
        view.seats.iter().find(|seat| seat.peer.is_none() && seat.intent() != Some(Intent::Reserve))?;
    let message = format!("{} is no longer a member of etcd; its claim is kept", seat.name());
    let retire = seat.edit(|spec| spec.intent = Intent::Retire);
    Some(Activity::new(Reason::Replacing, message).on(seat.name()).once_confirmed(view, retire))
}

fn heal(view: &View) -> Option<Activity> {
    view.roster?;
    let (seat, loss) = view.voters().find_map(|seat| Some((seat, evidence::loss(view, seat)?)))?;
    Some(disrupt::begin(view, seat, DisruptionKind::Replace, Some(loss.fate()), loss.describe()))
}

fn shrink(view: &View) -> Option<Activity> {
    view.roster?;
    if view.voters().count() <= usize::from(view.spec.replicas) {
        return None;
    }
    Some(match choose::victim(view) {
        Some(seat) => disrupt::begin(
            view,
            seat,
            DisruptionKind::ScaleDown,
            Some(Intent::Discard),
            "there are more voters than replicas",
        ),
        None => Activity::new(Reason::ScalingDown, "Choosing the member to remove").doing([Step::Locate]),
    })
}

/// In a cluster of one or two, [`grow`] has added the replacement first, and [`shrink`] does the rest.
fn decommission(view: &View, is_eligible: impl Fn(&Seat<'_>) -> bool) -> Option<Activity> {
    view.roster?;
    let marked = view.voters().filter(|seat| choose::is_marked(view, seat) && is_eligible(seat));
    let seat = marked.min_by_key(|seat| !seat.is_broken())?;
    Some(disrupt::begin(
        view,
        seat,
        DisruptionKind::Replace,
        Some(Intent::AwaitReplacement),
        "it was decommissioned",
    ))
}

/// Under CORRUPT nobody joins, so a member that a person has picked cannot wait for its replacement.
fn decommission_under_alarm(view: &View) -> Option<Activity> {
    // Without an alarm the last member goes on serving, so one of two can go as well.
    let fewest = if view.has_alarm(Alarm::Corrupt) { 3 } else { 2 };
    let is_allowed = corrupt::is_suspected(view) && view.voters().count() >= fewest;
    decommission(view, |seat| is_allowed && !choose::is_behind_a_fix(view, seat))
}

pub fn roll(view: &View, is_eligible: impl Fn(&Seat<'_>) -> bool) -> Option<Activity> {
    // Claims do not say who votes, so members resumed from them are not known as voters until there is a quorum.
    let may_vote =
        |seat: &&Seat| seat.is_voter() || (view.roster.is_none() && seat.record.identity.member_id.is_some());
    let outdated =
        view.seats.iter().filter(may_vote).filter(|seat| {
            is_eligible(seat) && view.is_outdated(seat) && !choose::must_be_replaced(view, seat)
        });
    let seat = choose::next_to_restart(view, outdated)?;
    let why = match view.final_target {
        Some(_) => "it needs a raft snapshot on 3.5 before the upgrade to 3.6",
        None => "its Pod is out of date",
    };
    Some(disrupt::begin(view, seat, DisruptionKind::Restart, None, why))
}

/// A change that cannot begin is still a step under way, with a deadline.
fn await_quorum(view: &View) -> Option<Activity> {
    let reason = match view.voters().count().cmp(&view.spec.replicas.into()) {
        std::cmp::Ordering::Less => Reason::ScalingUp,
        std::cmp::Ordering::Greater => Reason::ScalingDown,
        _ if view.voters().any(|seat| choose::is_marked(view, seat)) => Reason::Replacing,
        _ if view.voters().any(|seat| view.is_outdated(seat)) => Reason::Rolling,
        _ => return None,
    };
    let needs = view.roster_takes();
    Some(Activity::new(reason, format!("Waiting for etcd to give its member list, which takes {needs}")))
}

fn expand(view: &View) -> Option<Activity> {
    view.seats.iter().find_map(|seat| {
        let claim = seat.claim?;
        let capacity = Amount(claim.status.as_ref()?.capacity.as_ref()?.get("storage")?.clone());
        let refusal = seat
            .provisioned()
            .filter(|condition| condition.status != "True")
            .map(|c| format!(". {}", c.message));
        let message = format!(
            "Expanding the claim {} to {}{}",
            claim.name_any(),
            view.spec.storage.size.0.0,
            refusal.unwrap_or_default()
        );
        (capacity.value() < view.spec.storage.size.value())
            .then(|| Activity::new(Reason::Updating, message).on(seat.name()))
    })
}
