//! Which member goes next. These choices are made once, and then stored.

use std::hash::{DefaultHasher, Hash, Hasher};

use quorate_core::{ScaleDownPolicy, pods, quorum};

use super::{grow, seat::Seat, stability, view::View};

/// How long a member that runs is given to come back by itself, when the cluster cannot spare it.
const PATIENCE_SECONDS: i64 = 60;

/// A volume in memory ends with its Pod, and so does one whose claim was deleted. Such a member is not restarted.
pub fn must_be_replaced(view: &View, seat: &Seat) -> bool {
    let in_memory = seat.member.is_some_and(|member| member.spec.template.memory_volume.is_some());
    seat.is_losing_claim() || ((in_memory || view.spec.storage.in_memory()) && view.is_outdated(seat))
}

pub fn is_marked(view: &View, seat: &Seat) -> bool {
    seat.member.is_some_and(|member| member.spec.decommission) || must_be_replaced(view, seat)
}

/// It is down and casts no vote, so stopping it takes nothing away.
pub fn is_out(view: &View, seat: &Seat) -> bool {
    let others = view.voters().filter(|other| other.name() != seat.name() && other.reads());
    // Readiness lags, so a member that we cannot reach may be what the quorum rests on.
    let may_hold_quorum = view.roster.is_some()
        && seat.live_pod().is_some_and(|pod| pods::last_exit(pod).is_none())
        && others.count() < quorum(view.electorate());
    seat.is_down() && !is_leader_of_others(view, seat) && !may_hold_quorum && !may_return(view, seat)
}

/// Others read through it as their leader, so it runs, whatever its kubelet last said.
pub fn is_leader_of_others(view: &View, seat: &Seat) -> bool {
    let mut leaders = view.voters().filter(|other| other.reads()).filter_map(|other| other.status()?.leader);
    leaders.any(|id| Some(id) == seat.id())
}

/// Without a quorum every member is unready, whatever its template, and a restart would prolong a passing outage.
/// While a voter is missing, stopping one that has just returned would make two.
fn may_return(view: &View, seat: &Seat) -> bool {
    let running = seat.live_pod().filter(|pod| pods::is_running(pod));
    let since = running.and_then(|pod| pods::condition(pod, "Ready")?.last_transition_time.as_ref());
    (view.roster.is_none() || grow::is_short(view))
        && since.is_some_and(|time| view.seconds_since(time.0) < PATIENCE_SECONDS)
}

/// Only the clock keeps it from being chosen for a restart or a removal.
pub fn is_spared_for_now(view: &View, seat: &Seat) -> bool {
    seat.is_down()
        && may_return(view, seat)
        && (is_to_be_removed(view, seat) || (view.is_outdated(seat) && !must_be_replaced(view, seat)))
}

/// It is marked, and there is the quorum that a removal takes.
pub fn is_to_be_removed(view: &View, seat: &Seat) -> bool {
    view.roster.is_some() && is_marked(view, seat)
}

/// It is out, and the spec's template may bring it back.
pub fn awaits_fix(view: &View, seat: &Seat) -> bool {
    is_out(view, seat) && view.is_outdated(seat)
}

/// Its removal might wait at the gate for another's fix, which needs the slot.
pub fn is_behind_a_fix(view: &View, seat: &Seat) -> bool {
    !is_out(view, seat) && view.voters().any(|other| awaits_fix(view, other))
}

/// The voter to remove, or `None` if that depends on zones that have not been looked up.
pub fn victim<'v, 'a>(view: &'v View<'a>) -> Option<&'v Seat<'a>> {
    // One that was promoted a moment ago has yet to hear of it, and is not broken.
    let is_broken = |seat: &&Seat| seat.is_broken() && !seat.status().is_some_and(|status| status.learner);
    if let Some(seat) =
        view.voters().find(is_broken).or_else(|| view.voters().find(|seat| is_marked(view, seat)))
    {
        return Some(seat);
    }
    let zones = &view.world.placement?.zones;
    // Without zones, balancing over nodes is the next best thing.
    let domain = |seat: &Seat<'a>| {
        let node = seat.pod?.spec.as_ref()?.node_name.as_ref()?;
        Some(zones.get(node).and_then(Option::as_ref).unwrap_or(node))
    };
    let ranked = view.voters().enumerate().max_by_key(|&(age_rank, seat)| {
        let crowding = view.voters().filter(|other| domain(other) == domain(seat)).count();
        let preference = match view.spec.scale_down_policy {
            ScaleDownPolicy::Oldest => u64::MAX - age_rank as u64,
            ScaleDownPolicy::Random => {
                let mut hasher = DefaultHasher::new();
                (&view.stored.cluster_token, seat.name()).hash(&mut hasher);
                hasher.finish()
            }
            _ => age_rank as u64,
        };
        (crowding, !is_leader(view, seat), preference)
    });
    ranked.map(|(_, seat)| seat)
}

/// Crashing members first, then other broken ones, then those that have just crashed, then followers, and the leader last.
pub fn next_to_restart<'v, 'a>(
    view: &View,
    outdated: impl Iterator<Item = &'v Seat<'a>>,
) -> Option<&'v Seat<'a>> {
    outdated.min_by_key(|seat| {
        let is_crashing = seat.live_pod().and_then(pods::last_exit).is_some();
        (!is_crashing, !seat.is_broken(), !stability::is_unstable(view, seat), is_leader(view, seat))
    })
}

pub fn is_leader(view: &View, seat: &Seat) -> bool {
    view.leader().is_some_and(|leader| leader.name() == seat.name())
}
