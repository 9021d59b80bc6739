//! Seeing the stored disruption through. A grant reaches a Broker only from the slot, and comes off it before
//! the slot is freed.

use k8s_openapi::jiff::SignedDuration;
use quorate_core::{
    ConditionType, DisruptionKind, Reason,
    broker::{Grant, Phase},
    broker_cluster::Disruption,
};

use super::{
    Activity, gate,
    seat::{SETTLE, Seat},
    view::View,
};

/// Short, so that a grant that nobody looks after soon stops counting. It is renewed halfway.
const GRANT_LIFETIME: SignedDuration = SignedDuration::from_secs(60);
/// How long another broker has to be down before it is given a spec that the slot's holder fails on.
const LONG_DOWN: i64 = 300;

pub fn describe(kind: DisruptionKind) -> (Reason, &'static str) {
    match kind {
        DisruptionKind::ScaleDown => (Reason::ScalingDown, "decommission"),
        DisruptionKind::Replace => (Reason::Replacing, "replace"),
        _ => (Reason::Rolling, "restart"),
    }
}

pub fn new_grant(view: &View, seat: &Seat) -> Option<String> {
    let deadline = view.world.now.checked_add(GRANT_LIFETIME).ok()?;
    Some(Grant { checksum: seat.broker?.spec.checksum(), deadline }.to_string())
}

pub fn advance(view: &View, slot: &Disruption) -> Activity {
    let name = &slot.broker;
    let Some(seat) = view.seat(name) else {
        return say(slot, format!("{name} has left")).doing([view.record(None)]);
    };
    if seat.broker.is_none() {
        say(slot, format!("Waiting for Broker {name} to be made again"))
    } else if slot.kind == DisruptionKind::ScaleDown || seat.is_marked_to_leave() {
        leave(view, slot, seat)
    } else if seat.need().is_some() {
        permit(view, slot, seat)
    } else {
        recover(view, slot, seat)
    }
}

fn say(slot: &Disruption, message: String) -> Activity {
    Activity::new(describe(slot.kind).0, message).on(&slot.broker)
}

fn leave(view: &View, slot: &Disruption, seat: &Seat) -> Activity {
    let (name, word) = (&seat.name, seat.word(ConditionType::Quiesced));
    let mark = |leaves| seat.edit(|broker| broker.spec.decommission = leaves);
    if seat.phase() == Some(Phase::Decommissioned) {
        return say(slot, format!("{name} has left, and is being cleaned up"));
    }
    if slot.kind == DisruptionKind::ScaleDown && seat.is_wanted {
        // Recommissioning takes a leader, and that may take a grant for a broker that is down.
        let is_done = !seat.is_leaving() || seat.need().is_some() || is_wanted_elsewhere(view, seat);
        let step = mark(false).or_else(|| (seat.status().is_some() && is_done).then(|| view.record(None)));
        return say(slot, format!("{name} is wanted again, and is being recommissioned")).doing(step);
    }
    if !seat.is_marked_to_leave() {
        let needs_mending = view.keeps(seat) && seat.need().is_some();
        // The slot may have been taken long ago, by a controller that then stopped.
        return match gate::decommission(view, seat) {
            Ok(()) => say(slot, format!("About to decommission {name}")).once_confirmed(view, mark(true)),
            Err(why) => say(slot, format!("Waiting to decommission {name}: {why}"))
                .doing((needs_mending || is_in_the_way(view, seat)).then(|| view.record(None))),
        };
    }
    let activity = say(slot, format!("Decommissioning {name}: {word}")).doing(seat.set_grant(None));
    let is_blocked = (seat.condition(ConditionType::Quiesced))
        .is_some_and(|quiesced| quiesced.reason == Reason::DecommissionBlocked.to_string());
    if is_blocked {
        Activity { reason: Reason::DecommissionBlocked, blocked: true, ..activity }
    } else {
        activity
    }
}

/// The broker has yet to be stopped.
fn permit(view: &View, slot: &Disruption, seat: &Seat) -> Activity {
    let (name, verb) = (&seat.name, describe(slot.kind).1);
    let checksum = seat.broker.map(|broker| broker.spec.checksum()).unwrap_or_default();
    let issued = seat.grant().and_then(|grant| grant.parse::<Grant>().ok());
    let is_issued = issued.is_some_and(|grant| grant.permits(&checksum, view.world.now));
    if let Err(why) = if is_issued { gate::go_on(view, seat) } else { gate::restart(view, seat) } {
        // Once its grant has run out, nothing can be about to stop it, and another may need the slot more.
        let has_run_out = stored(slot).is_none_or(|grant| grant.deadline <= view.world.now);
        let release = || (has_run_out && is_in_the_way(view, seat)).then(|| view.record(None));
        return say(slot, format!("Waiting to {verb} {name}: {why}"))
            .doing(seat.set_grant(None).or_else(release));
    }
    let activity = say(slot, format!("{name} has the grant: {}", seat.word(ConditionType::Quiesced)));
    match renewal(view, slot, seat) {
        Some(step) if !is_issued => activity.once_confirmed(view, [step]),
        step => activity.doing(step),
    }
}

/// The broker has been stopped, or no longer has to be.
fn recover(view: &View, slot: &Disruption, seat: &Seat) -> Activity {
    let name = &seat.name;
    let release = || [seat.set_grant(None).unwrap_or_else(|| view.record(None))];
    let Err(why) = has_recovered(view, seat) else {
        return say(slot, format!("{name} has recovered")).once_confirmed(view, release());
    };
    let activity = say(slot, format!("Waiting for {name} to recover: {why}"));
    if seat.status().is_some() && is_wanted_elsewhere(view, seat) {
        return activity.once_confirmed(view, release());
    }
    // Losing the grant takes a broker out of maintenance mode early. One for another spec is never renewed here.
    let checksum = seat.broker.map(|broker| broker.spec.checksum());
    let keeps = seat.grant().is_some()
        && stored(slot).map(|grant| grant.checksum) == checksum
        && !seat.holds(ConditionType::Quiesced);
    activity.doing(keeps.then(|| renewal(view, slot, seat)).flatten())
}

fn has_recovered(view: &View, seat: &Seat) -> Result<(), String> {
    if let Some(trouble) = seat.complaint() {
        return Err(trouble.into());
    }
    if seat.is_outdated() || !seat.holds(ConditionType::Quiesced) {
        return Err(seat.word(ConditionType::Quiesced).into());
    }
    if !seat.is_steady() {
        return Err("it has only just begun to serve, and health data shows up late".into());
    }
    let probes = seat.answer().and_then(|answer| answer.restart.as_ref());
    match probes.ok_or("its restart probe has not answered")?.percent_in_sync {
        Some(100..) => Ok(()),
        Some(percent) => Err(format!("{percent}% of its replicas are in sync")),
        None => match view.health().ok_or("the cluster's health cannot be read")?.under_replicated() {
            0 => Ok(()),
            count => Err(format!("{count} partitions are under-replicated")),
        },
    }
}

/// Whether a holder that is untouched, and has to wait, waits for a broker that needs the slot to be mended.
fn is_in_the_way(view: &View, holder: &Seat) -> bool {
    let is_ailing = |other: &Seat| other.is_broken() && !other.is_down() && other.need().is_some();
    is_wanted_elsewhere(view, holder)
        || view.others(holder).any(|other| is_ailing(other) && gate::restart(view, other).is_ok())
}

/// Whether the holder should give way to a broker that is down and can be helped. The holder may not be able to
/// recover before that, as when none of them starts without the others.
fn is_wanted_elsewhere(view: &View, holder: &Seat) -> bool {
    let is_spec_sound = !holder.is_unready() && (holder.is_serving() || holder.has_started_well());
    let is_due = |seat: &Seat, seconds| seat.is_down() && seat.seconds_so() >= seconds;
    let needs_grant = view.others(holder).any(|other| {
        other.need().is_some()
            && is_due(other, if is_spec_sound { SETTLE } else { LONG_DOWN })
            && gate::restart(view, other).is_ok()
    });
    // A holder that is no longer wanted gets no spec that could mend it.
    let is_stranded = holder.need().is_some() || (holder.is_unready() && holder.is_steady());
    let is_scaled_down =
        view.stored.disruption.as_ref().is_some_and(|slot| slot.kind != DisruptionKind::ScaleDown)
            && view.seats.iter().any(|seat| {
                !seat.is_wanted && (is_due(seat, SETTLE) || seat.name == holder.name && is_stranded)
            });
    needs_grant || is_scaled_down
}

fn stored(slot: &Disruption) -> Option<Grant> {
    slot.grant.as_ref()?.parse().ok()
}

/// The next step towards the Broker having a grant that will last: store one, or issue the one that is stored.
fn renewal(view: &View, slot: &Disruption, seat: &Seat) -> Option<super::Step> {
    let halfway = view.world.now.checked_add(GRANT_LIFETIME / 2).ok()?;
    let checksum = seat.broker?.spec.checksum();
    if stored(slot).is_some_and(|grant| grant.permits(&checksum, halfway)) {
        return seat.set_grant(slot.grant.as_deref());
    }
    let mut slot = slot.clone();
    slot.grant = new_grant(view, seat);
    Some(view.record(Some(slot)))
}
