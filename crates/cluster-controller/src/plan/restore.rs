//! Founding a cluster from a snapshot: one member is restored, and the rest join it.

use quorate_core::{Intent, Reason, metadata::annotation, names, recovery::Seed};

use super::{Activity, bootstrap, seat::Seat, seed, view::View};

pub fn next(view: &View) -> Option<Activity> {
    let founder = view.stored.founders.first()?;
    let seat = view.seat_named(founder);
    let is_prepared = seat.is_some_and(is_prepared);
    let has_begun = seat.is_some_and(|seat| seat.record.identity.member_id.is_some());
    let restoring = |uri: &str| Activity::new(Reason::Restoring, format!("Restoring {founder} from {uri}"));
    let (source, stored) = (view.spec.restore_source(), view.stored.restored_from.as_deref()?);
    let is_misfit = seat.is_some_and(|seat| bootstrap::is_misfit(view, seat));
    // No client has reached it before it has an ID, so it can be given up for a corrected spec.
    let is_changed = source.is_none_or(|source| is_prepared && source.uri() != stored);
    if !has_begun && (is_misfit || is_changed) {
        return Some(restoring(stored).doing(bootstrap::choose_founders(view)));
    }
    if let Some(source) = source.filter(|_| !is_prepared) {
        let uri = source.uri();
        if view.spec.replicas == 0 {
            let sleep = seat?.edit(|spec| spec.intent = Intent::Sleep)?;
            return Some(Activity::new(Reason::Hibernating, "Stopping the restore").doing([sleep]));
        }
        if let Some(step) = view.record(|status| status.restored_from = Some(uri.clone())) {
            return Some(restoring(&uri).doing([step]));
        }
        let mut wanted = Seed::default();
        wanted.snapshot = Some(source.clone());
        let record = seat.map_or_else(|| view.new_record(founder), |seat| seat.record.clone());
        if let Some(waiting) = seed::prepare(view, &record, &wanted, restoring(&uri)) {
            return Some(waiting);
        }
    }
    let formed = || restoring(stored).doing(bootstrap::formed(view));
    Some(seed::start(view, seat?, restoring(stored)).unwrap_or_else(formed))
}

/// A restore that has failed is tried again after a pause.
pub fn is_timed(view: &View) -> bool {
    view.stored.restored_from.is_some() && view.stored.cluster_id.is_none()
}

fn is_prepared(seat: &Seat) -> bool {
    match seat.member {
        Some(member) => member.spec.seed.is_none(),
        None => seat.claim.is_some_and(|claim| annotation(&claim.metadata, names::SEED).is_none()),
    }
}
