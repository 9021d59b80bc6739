//! A cluster whose members another tool runs. Quorate publishes what they are to run, and changes membership.

mod config;
mod manifest;
pub mod publish;
pub mod seats;

use quorate_core::{DisruptionKind, Reason, external};

use super::{
    Activity, Call, auth, bootstrap, corrupt, disrupt, grow, health, infrastructure, seat::Seat, space,
    template, view::View,
};

pub fn next(view: &View) -> Option<Activity> {
    if let Some(activity) = bootstrap::await_cleanup(view).or_else(|| settle_identity(view)) {
        return Some(activity);
    }
    if view.world.security.is_unfit {
        return infrastructure::next(view);
    }
    let publishing = publish::step(view);
    let activity = match view.stored.cluster_id {
        None => Some(found(view, publishing.is_some())),
        Some(_) => change(view, publishing.is_none()),
    };
    let rotation = view.world.security.rotation.as_ref().map(|it| Activity::new(Reason::RotatingCA, it));
    let publishing = publishing.map(|step| {
        let activity = Activity::new(Reason::Updating, "Publishing the members' configuration");
        // Members may be running already, and must not be offered a configuration that founds a cluster.
        if view.cluster_id().is_some() {
            activity.doing([step])
        } else {
            activity.once_confirmed(view, [step])
        }
    });
    [activity, auth::next(view), publishing, rotation]
        .into_iter()
        .flatten()
        .reduce(|first, more| first.doing(more.steps))
}

/// The ConfigMap outlives the object's status, so it is where the cluster is known from.
fn settle_identity(view: &View) -> Option<Activity> {
    let (token, id) = publish::identity(view);
    let step = view.record(|status| {
        let fresh = || format!("{}-1", view.world.cluster.metadata.uid.as_deref().unwrap_or_default());
        status.cluster_token.get_or_insert_with(|| token.map_or_else(fresh, Into::into));
        status.incarnation.get_or_insert(1);
        status.defaults.get_or_insert_with(template::defaults);
        status.cluster_id = id.or(status.cluster_id);
    })?;
    Some(Activity::new(Reason::Bootstrapping, "Recording the cluster's identity").doing([step]))
}

fn found(view: &View, is_publishing: bool) -> Activity {
    if let Some(blocked) = foreign(view) {
        return blocked;
    }
    let waiting = health::troubles(view.seats.iter().filter(|seat| !seat.reads()));
    let next = if is_publishing {
        "Publishing the members' configuration".into()
    } else {
        place(view, view.seats.iter())
    };
    Activity::new(Reason::Bootstrapping, format!("{next}. {waiting}"))
}

/// The order of the cases is their priority. A dead member goes before another is added, and a live one after.
fn change(view: &View, is_published: bool) -> Option<Activity> {
    disrupt::carry_on(view)
        .or_else(|| drop_learner(view))
        .or_else(|| remove(view, |seat| seat.is_broken() || view.has_alarm(quorate_etcd::Alarm::Corrupt)))
        .or_else(|| corrupt::next(view))
        .or_else(|| corrupt::hold(view))
        .or_else(|| space::reclaim(view))
        .or_else(|| foreign(view))
        .or_else(|| promote(view, is_published))
        .or_else(|| view.world.security.problem.as_ref().map(Activity::held_up))
        .or_else(|| add(view))
        .or_else(|| remove(view, |_| true))
        .or_else(|| view.target.as_ref().err().map(|it| Activity::blocked(Reason::VersionRefused, it)))
        .or_else(|| space::defragment(view))
        .or_else(|| await_hosts(view))
}

fn is_dropped(seat: &&Seat) -> bool {
    seat.host.is_some_and(|host| !host.is_listed)
}

fn drop_learner(view: &View) -> Option<Activity> {
    let (seat, peer) = view
        .seats
        .iter()
        .filter(is_dropped)
        .find_map(|seat| Some((seat, seat.peer.filter(|it| it.learner)?)))?;
    let activity = Activity::new(Reason::ScalingDown, format!("Undoing the join of {}", seat.name()));
    Some(activity.on(seat.name()).once_confirmed(view, view.ask_leader(Call::Remove(peer.id))))
}

fn remove(view: &View, is_eligible: impl Fn(&Seat) -> bool) -> Option<Activity> {
    view.roster?;
    let dropped = view.voters().filter(is_dropped).filter(|seat| is_eligible(seat));
    let seat = dropped.min_by_key(|seat| (!seat.is_broken(), super::choose::is_leader(view, seat)))?;
    Some(disrupt::begin(view, seat, DisruptionKind::ScaleDown, None, "its address was dropped"))
}

fn foreign(view: &View) -> Option<Activity> {
    let seat = view.seats.iter().find(|seat| seat.is_foreign() && !is_dropped(seat))?;
    let data = external::directory(view.namespace, view.name);
    let message = format!(
        "{}: {}. Stop that etcd and move {data}/data aside if it is an earlier member, or list another address",
        seat.name(),
        seat.trouble()
    );
    Some(Activity::blocked(Reason::ForeignMember, message))
}

fn promote(view: &View, is_published: bool) -> Option<Activity> {
    let (seat, peer) = view.seats.iter().find_map(|seat| Some((seat, seat.peer.filter(|it| it.learner)?)))?;
    let activity = |what: &str| {
        Activity::new(Reason::ScalingUp, format!("Adding {}: {what}", seat.name())).on(seat.name())
    };
    Some(if !is_published {
        activity("publishing its configuration")
    } else if peer.started && seat.status().is_some() {
        // etcd refuses this until the learner is in sync.
        activity("promoting it").once_confirmed(view, view.ask_leader(Call::Promote(peer.id)))
    } else {
        let data = external::directory(view.namespace, view.name);
        activity(&format!(
            "it is a learner. See that {data}/data does not exist on its host. {}",
            place(view, [seat].into_iter())
        ))
    })
}

fn add(view: &View) -> Option<Activity> {
    let is_new = |seat: &&Seat| if view.roster.is_some() { seat.peer.is_none() } else { seat.id().is_none() };
    let seat = view.seats.iter().find(is_new)?;
    let activity =
        |what| Activity::new(Reason::ScalingUp, format!("Adding {}: {what}", seat.name())).on(seat.name());
    Some(if view.roster.is_none() {
        activity("waiting for etcd to give its member list, which takes a quorum")
    } else if !view.world.security.steps.is_empty() {
        activity("putting its address in the certificates")
    } else {
        let add = Call::AddLearner { peer_url: seat.record.layout.peer_url.clone() };
        activity("as a learner").once_confirmed(view, grow::ask_in_turn(view, Reason::ScalingUp, add, None))
    })
}

fn await_hosts(view: &View) -> Option<Activity> {
    let unstarted: Vec<_> =
        view.seats.iter().filter(|seat| seat.peer.is_some_and(|it| !it.started)).collect();
    if !unstarted.is_empty() {
        return Some(Activity::new(Reason::AwaitingHosts, place(view, unstarted.into_iter())));
    }
    let behind: Vec<_> =
        view.seats.iter().filter(|seat| publish::is_behind(view, seat) != Some(false)).collect();
    let next = behind
        .iter()
        .filter(|seat| seat.status().is_some())
        .min_by_key(|seat| super::choose::is_leader(view, seat))?;
    let names: Vec<_> =
        behind.iter().filter(|seat| seat.status().is_some()).map(|seat| seat.name()).collect();
    let step = match view.voters().all(Seat::is_serving) {
        true => place(view, [*next].into_iter()),
        false => "Update none of them until every voter serves".into(),
    };
    let message = format!("These members do not run what is published: {}. {step}", names.join(", "));
    Some(Activity::new(Reason::AwaitingHosts, message).on(next.name()))
}

/// What the outside tool must do for these members.
fn place<'v, 'a: 'v>(view: &View, seats: impl Iterator<Item = &'v Seat<'a>>) -> String {
    let addresses: Vec<_> = seats.filter_map(|seat| Some(seat.host?.address.to_string())).collect();
    let (hosts, address) = match &*addresses {
        [only] => (only.clone(), only.as_str()),
        all => (format!("each of {}", all.join(", ")), "ADDRESS"),
    };
    format!(
        "Next, on {hosts}: write the files with `kubectl quorate -n {} export {} --member {address} --root /`, then put \
         {}-{address}.yaml from the ConfigMap {} in the kubelet's manifest folder",
        view.namespace,
        view.name,
        view.name,
        external::config_map(view.name),
    )
}
