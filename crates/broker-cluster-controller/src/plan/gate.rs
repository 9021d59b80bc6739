//! Whether a broker may be disrupted now. An `Err` reads on from "Waiting to restart X:".

use quorate_core::broker::Need;
use quorate_redpanda::Membership;

use super::{seat::Seat, view::View};

/// Whether a broker may be given a grant.
pub fn restart(view: &View, seat: &Seat) -> Result<(), String> {
    if !view.keeps(seat) {
        return Err("the spec no longer has it".into());
    }
    if seat.need() == Some(Need::DeadNode) {
        return replace(view);
    }
    // Nothing is lost by stopping it, and its new spec may be the only way out.
    if seat.is_down() || (view.seats.len() == 1 && view.members().len() <= 1) {
        return Ok(());
    }
    without(view, seat)?;
    // Two brokers are both needed for a quorum, so no wait takes the risk away.
    if !seat.is_serving() || view.members().len() <= 2 {
        return Ok(());
    }
    let probes = seat.answer().and_then(|answer| answer.restart.as_ref());
    let risks = &probes.ok_or("its restart probe has not answered")?.risks;
    // Every other broker is in sync by now, so this is seldom a risk that passes.
    if let Some(partition) = risks.iter().flat_map(|risks| &risks.unavailable).next() {
        return Err(format!(
            "its restart would put {partition} at risk. If that has two replicas, waiting will not help: give \
             its topic three, or accept the outage by deleting the Pod {}",
            seat.name
        ));
    }
    match risks.iter().flat_map(|risks| risks.avoidable()).next() {
        Some(partition) => Err(format!("its restart would put {partition} at risk")),
        None => Ok(()),
    }
}

/// Whether a broker may keep the grant that it has. Draining it moves leaders about, which must not count.
pub fn go_on(view: &View, seat: &Seat) -> Result<(), String> {
    if !seat.is_wanted || seat.is_down() {
        return restart(view, seat);
    }
    others_serve(view, seat)?;
    none_leaves(view, seat)
}

/// Whether a broker may begin to be decommissioned.
pub fn decommission(view: &View, seat: &Seat) -> Result<(), String> {
    if !seat.is_down() {
        return without(view, seat);
    }
    view.witness.ok_or("there is no controller leader")?;
    // Others that are down and not wanted have their turn afterwards.
    all_serve(view.others(seat).filter(|other| other.is_wanted))
}

/// Giving up a volume is safe only if every partition lives on elsewhere.
fn replace(view: &View) -> Result<(), String> {
    match view.health().ok_or("there is no controller leader")?.leaderless() {
        0 => Ok(()),
        count => Err(format!("{count} partitions have no leader, and its volume may hold their only copy")),
    }
}

fn all_serve<'s, 'a: 's>(mut seats: impl Iterator<Item = &'s Seat<'a>>) -> Result<(), String> {
    let trouble =
        seats.find_map(|seat| Some(format!("{} is not serving: {}", seat.name, seat.trouble.as_ref()?)));
    trouble.map_or(Ok(()), Err)
}

/// Unready Pods hold up only a sound broker. If they held up one another, no edit could mend them.
fn others_serve(view: &View, seat: &Seat) -> Result<(), String> {
    all_serve(view.others(seat))?;
    let unready = view.others(seat).find(|other| other.is_unready() && !seat.is_broken());
    unready.map_or(Ok(()), |other| Err(format!("the Pod {} is not ready", other.name)))
}

fn none_leaves(view: &View, seat: &Seat) -> Result<(), String> {
    let leaving = view.others(seat).find(|other| other.is_leaving());
    leaving.map_or(Ok(()), |other| Err(format!("{} is being decommissioned", other.name)))
}

/// Whether the rest of the cluster is whole. Ill health that the broker itself explains does not count.
fn without(view: &View, seat: &Seat) -> Result<(), String> {
    others_serve(view, seat)?;
    none_leaves(view, seat)?;
    for other in view.others(seat) {
        let name = &other.name;
        if !other.is_steady() {
            return Err(format!("{name} has only just begun to serve, and health data shows up late"));
        }
        if other.answer().is_some_and(|answer| answer.restart.is_none()) {
            return Err(format!("the restart probe of {name} has not answered"));
        }
        if other.is_lagging() {
            return Err(format!("{name} has replicas that are not in sync"));
        }
    }
    for member in view.members().iter().filter(|member| Some(member.node_id) != seat.id()) {
        let id = member.node_id;
        if !member.is_live() {
            return Err(format!("node {id} is down"));
        }
        if member.in_maintenance() {
            return Err(format!("node {id} is in maintenance mode"));
        }
        if member.membership_status != Membership::Active {
            return Err(format!("node {id} is being decommissioned"));
        }
    }

    let health = view.health().ok_or("the cluster's health cannot be read")?;
    if let Some(id) = health.nodes_down.iter().find(|id| Some(**id) != seat.id()) {
        return Err(format!("node {id} is down"));
    }
    if seat.member.is_none_or(|member| !member.is_live()) || seat.is_lagging() {
        return Ok(());
    }
    match (health.leaderless(), health.under_replicated()) {
        (0, 0) if health.unhealthy_reasons.iter().any(|reason| reason == "no_health_report") => {
            Err("a broker has sent no health report".into())
        }
        (0, 0) => Ok(()),
        (0, count) => Err(format!("{count} partitions are under-replicated")),
        (count, _) => Err(format!("{count} partitions have no leader")),
    }
}
