//! A cluster whose members another tool runs. Quorate publishes what they are to run, and changes membership.

mod advice;
mod config;
mod manifest;
mod membership;
pub mod publish;
pub mod seats;

#[cfg(test)]
mod tests;

use quorate_core::Reason;

use super::{
    Activity, bootstrap, corrupt, defaults, health, infrastructure, seat::Seat, space, template, together,
    view::View,
};

const PUBLISHING: &str = "Publishing the members' configuration";

pub fn next(view: &View) -> Option<Activity> {
    if let Some(activity) = bootstrap::await_cleanup(view).or_else(|| settle_identity(view)) {
        return Some(activity);
    }
    if view.world.security.is_unfit {
        return infrastructure::next(view);
    }
    let publishing = publish::step(view);
    let activity = match view.stored.cluster_id {
        None => Some(found(view, publishing.is_none())),
        Some(_) => change(view, publishing.is_none()),
    };
    let publishing = publishing.map(|step| {
        let activity = Activity::new(Reason::Updating, PUBLISHING);
        // Members may be running already, and must not be offered a configuration that founds a cluster.
        if view.cluster_id().is_some() {
            activity.doing([step])
        } else {
            activity.once_confirmed(view, [step])
        }
    });
    together(view, activity, publishing)
}

/// The ConfigMap outlives the object's status, so it is where the cluster is known from.
fn settle_identity(view: &View) -> Option<Activity> {
    let (token, id) = publish::identity(view);
    let step = view.record(|status| {
        let fresh = || format!("{}-1", view.world.cluster.metadata.uid.as_deref().unwrap_or_default());
        status.cluster_token.get_or_insert_with(|| token.map_or_else(fresh, Into::into));
        status.incarnation.get_or_insert(1);
        let stored = status.defaults.get_or_insert_with(|| {
            let mut defaults = template::defaults();
            defaults.client_tls = publish::has_client_tls(view);
            defaults
        });
        defaults::follow_tls(view, stored);
        status.cluster_id = id.or(status.cluster_id);
    })?;
    Some(Activity::new(Reason::Bootstrapping, "Recording the cluster's identity").doing([step]))
}

fn found(view: &View, is_published: bool) -> Activity {
    advice::foreign(view).unwrap_or_else(|| {
        let waiting = health::troubles(view.seats.iter().filter(|seat| !seat.reads()));
        let next = if is_published { advice::start(view, &view.seats) } else { PUBLISHING.into() };
        Activity::new(Reason::Bootstrapping, format!("{next}. {waiting}"))
    })
}

/// The order of the cases is their priority. A dead member goes before another is added, and a live one after.
fn change(view: &View, is_published: bool) -> Option<Activity> {
    let has_surplus = view.voters().count() > usize::from(view.spec.replicas);
    // One that has never been asked is not known to be dead.
    let goes_first = |seat: &Seat| (seat.probe.is_some() && seat.is_broken()) || corrupt::is_suspected(view);
    membership::carry_on(view)
        .or_else(|| membership::drop_learner(view))
        .or_else(|| membership::remove(view, goes_first))
        .or_else(|| corrupt::next(view))
        .or_else(|| corrupt::hold(view))
        .or_else(|| space::reclaim(view))
        .or_else(|| advice::foreign(view))
        .or_else(|| membership::promote(view, is_published))
        .or_else(|| membership::remove(view, |_| has_surplus))
        .or_else(|| view.world.security.problem.as_ref().map(Activity::held_up))
        .or_else(|| membership::add(view))
        .or_else(|| membership::await_roster(view))
        .or_else(|| view.target.as_ref().err().map(Activity::refused))
        .or_else(|| space::defragment(view))
        // Whoever acts on this must find the ConfigMap up to date.
        .or_else(|| advice::await_hosts(view).filter(|_| is_published))
}
