//! Adding a voter: reserve its address, add it as a learner, start it, seal it, promote it.

use quorate_core::{Intent, Join, Reason, Write, names};
use quorate_etcd::Peer;

use super::{Activity, Call, Step, choose, evidence, membership, seat::Seat, view::View};

/// Longer than etcd makes a new member wait after any change.
const LEADERS_TURN_SECONDS: i64 = 10;

pub fn next(view: &View) -> Option<Activity> {
    let roster = view.roster?;
    let is_short = is_short(view);
    if let Some(seat) = view.seats.iter().find(|seat| !seat.is_voter()) {
        return Some(match why_abandon(view, seat, is_short) {
            Some(why) => abandon(view, seat, why),
            None => join(view, seat, roster),
        });
    }
    if !is_short {
        return None;
    }
    let name = names::member(view.name, view.next_serial());
    let mut member = view.new_member(&view.new_record(&name), view.template()?);
    member.spec.intent = Intent::Reserve;
    let activity = Activity::new(Reason::ScalingUp, format!("Adding {name}")).on(&name);
    Some(activity.doing([Step::Member(Write::create(member))]))
}

/// Takes a learner out of etcd once its member has been told to leave.
pub fn remove_abandoned(view: &View) -> Option<Activity> {
    let (peer, name) =
        view.roster?.iter().filter(|peer| peer.learner).find_map(|peer| Some((peer, view.leaver(peer)?)))?;
    let activity = Activity::new(Reason::ScalingDown, format!("Undoing the join of {name}")).on(name);
    Some(activity.once_confirmed(view, view.ask_leader(Call::Remove(peer.id))))
}

pub fn is_short(view: &View) -> bool {
    view.voters().count() < voters_wanted(view)
}

/// One more than `replicas` while a healthy member is to be replaced and cannot be spared first.
fn voters_wanted(view: &View) -> usize {
    let replicas = usize::from(view.spec.replicas);
    let needs_cover = |seat: &Seat| {
        choose::is_marked(view, seat)
            && !seat.is_broken()
            && (replicas < 3 || choose::must_be_replaced(view, seat))
    };
    replicas + usize::from(view.voters().any(needs_cover))
}

fn why_abandon(view: &View, seat: &Seat, is_wanted: bool) -> Option<(&'static str, Intent)> {
    if let Some(loss) = evidence::loss(view, seat) {
        Some((loss.describe(), loss.fate()))
    } else if !is_wanted {
        Some(("it is no longer wanted", Intent::Discard))
    } else if choose::is_marked(view, seat)
        || seat.member.is_some_and(|member| member.spec.storage != view.spec.storage)
    {
        Some(("the spec has changed", Intent::Discard))
    } else {
        None
    }
}

/// A learner has no vote, so it can go without the disruption slot.
fn abandon(view: &View, seat: &Seat, (why, fate): (&str, Intent)) -> Activity {
    // The member goes first, which stores the choice. `remove_abandoned` then takes it out of etcd.
    let step = seat.edit(|spec| spec.intent = fate);
    let activity = Activity::new(Reason::ScalingDown, format!("Undoing the join of {}: {why}", seat.name()));
    activity.on(seat.name()).once_confirmed(view, step)
}

fn join(view: &View, seat: &Seat, roster: &[Peer]) -> Activity {
    let activity = |what: &str| {
        Activity::new(Reason::ScalingUp, format!("Adding {}: {what}", seat.name())).on(seat.name())
    };
    if view.is_outdated(seat) {
        return activity("giving it the corrected spec")
            .once_confirmed(view, membership::correct(view, seat));
    }
    let Some(peer) = seat.peer else {
        // Peers dial a learner at once, and DNS would remember that its name did not exist.
        if !seat.is_reported(Reason::Reserved) {
            return activity(&seat.trouble());
        }
        let add = Call::AddLearner { peer_url: seat.record.layout.peer_url.clone() };
        return activity("as a learner")
            .once_confirmed(view, ask_in_turn(view, Reason::ScalingUp, add, None));
    };
    let brief = seat.edit(|spec| {
        if spec.intent == Intent::Reserve || spec.join.is_some() {
            spec.join = Some(Join { initial_cluster: initial_cluster(view, roster), founding: false });
            spec.intent = Intent::Run;
        }
    });
    if brief.is_some() {
        activity("starting it").once_confirmed(view, brief)
    } else if seat.is_sealed() && seat.status().is_some() {
        // Only one that answers clients: a dead learner may still count as in sync, and a voter gets requests.
        activity("promoting it").once_confirmed(view, view.ask_leader(Call::Promote(peer.id)))
    } else {
        activity(&seat.trouble())
    }
}

/// Whoever is asked to change membership refuses by its own record of its links, which can stay wrong while
/// every voter serves. So once the leader has had its chance in this step, each voter that stays is asked in turn.
pub fn ask_in_turn(view: &View, step: Reason, call: Call, leaver: Option<&str>) -> Option<Step> {
    let Some(waited) = view.seconds_in(step).filter(|waited| *waited >= LEADERS_TURN_SECONDS) else {
        return view.ask_leader(call);
    };
    let serving: Vec<_> =
        view.voters().filter(|seat| seat.is_serving() && Some(seat.name()) != leaver).collect();
    let turn = usize::try_from(waited).ok()?.checked_rem(serving.len())?;
    Some(Step::Etcd { via: serving.get(turn)?.via()?, call })
}

/// etcd checks this against its member list, where a member has no name until it has started.
pub fn initial_cluster(view: &View, roster: &[Peer]) -> String {
    let entries = roster.iter().flat_map(|peer| {
        let seat = view.seats.iter().find(|seat| seat.peer == Some(peer));
        let name = seat.map_or_else(|| peer.id.to_string(), |seat| seat.name().into());
        peer.urls.iter().map(move |url| format!("{name}={url}"))
    });
    entries.collect::<Vec<_>>().join(",")
}
