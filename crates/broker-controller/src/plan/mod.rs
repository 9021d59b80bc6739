//! Every decision about one Broker, as a pure function of the [`Observations`].
//!
//! The policies read the `facts` and do not use one another. This file puts them in order.

mod adoption;
mod decommission;
mod deletion;
mod facts;
mod provision;
mod replace;
mod restart;
mod status;
mod step;
mod unfinished;

use facts::Facts;
use quorate_core::metadata::{is_paused, is_terminating};
use quorate_core::{Reason, broker::Phase};
use step::Work;
pub use step::{Call, Plan, Step};

use crate::observations::Observations;

pub fn plan(observed: &Observations) -> Plan {
    let facts = facts::derive(observed);
    status::report(&facts, work(&facts))
}

fn work(facts: &Facts) -> Work {
    let leave_maintenance = restart::leave_maintenance(facts);
    if let Some(work) = deletion::next(facts, &leave_maintenance).or_else(|| adoption::add_finalizer(facts)) {
        return work;
    }
    let work = next(facts).chain(leave_maintenance).chain(provision::set_rack(facts));
    let stopped = |reason, message| Work { phase: work.phase, ..Work::new(reason, message) };
    if is_paused(&facts.broker.metadata) || facts.objects.cluster.as_ref().is_some_and(is_paused) {
        let message = "quorate.io/paused is set on the Broker or its cluster, so nothing is changed";
        stopped(Reason::Paused, message)
    } else if facts.is_cluster_deleted() && !is_terminating(&facts.broker.metadata) {
        stopped(Reason::Terminating, "The cluster is being deleted")
    } else {
        work
    }
}

fn next(facts: &Facts) -> Work {
    if facts.stored.phase == Phase::Decommissioned {
        return decommission::clean_up(facts);
    }
    if let Some(work) = adoption::take_name(facts) {
        return work;
    }
    let (accept_loss, remove_replaced) = (replace::accept_loss(facts), replace::remove_replaced(facts));
    if facts.is_leaving() {
        let (ensure_pod, restart) = (provision::ensure_pod(facts), restart::restart(facts));
        let other = decommission::OtherWork { ensure_pod, restart, accept_loss, remove_replaced };
        return decommission::next(facts, other);
    }
    let main = adoption::adopt(facts)
        .or(accept_loss)
        .or_else(|| replace::continue_unbinding(facts))
        .or_else(|| restart::drain_deleted_pod(facts))
        .or_else(|| provision::provision(facts))
        .or_else(|| replace::dead_node(facts))
        .or_else(|| restart::restart(facts));
    let updates = provision::update_in_place(facts);
    match (replace::identity_problem(facts), main) {
        (_, Some(main)) if main.verdict.reason == Reason::Adopting => main,
        // A corrected template may be the fix, so a restart still goes ahead.
        (Some(problem), main) => {
            Work { need: main.as_ref().and_then(|main| main.need), ..problem }.beside(main)
        }
        (None, Some(main)) if facts.stored.unbinding.is_some() => main,
        (None, Some(main)) => main.beside(remove_replaced).beside(updates),
        (None, None) if let Some(removal) = remove_replaced => removal.beside(updates),
        (None, None) => updates.or_else(|| restart::maintenance(facts)).unwrap_or_else(|| {
            Work::done(Reason::Reconciled, "Nothing is under way, and no grant is needed")
        }),
    }
}
