//! When a healthy broker may be restarted: in a maintenance window, and after `minReadySeconds`.

use quorate_core::broker::Need;
use quorate_core::metadata::annotation;
use quorate_core::names::{RESTART_REQUESTED, REVISION};
use quorate_lifecycle::Window;

use super::{cluster::Facts, exposure, member::Member};
use crate::messages::Obstacle;

/// How long before a CA expires the roll that replaces it must be able to start.
const EXPIRY_MARGIN_SECONDS: i64 = 86_400;

/// A broker that is failing never waits. Nor does one that a person has marked for a restart.
pub fn waits_for_window(facts: &Facts, member: &Member) -> bool {
    let opens = match &facts.window {
        Window::Open => return false,
        Window::Closed { until } => *until,
        Window::Invalid(_) => facts.observed.now,
    };
    // A certificate is renewed with no restart, so only the CAs count.
    let mut expiries = ["peer-ca", "client-ca"].into_iter().filter_map(|ca| facts.security.expiries.get(ca));
    let has_stale_address = exposure::running(member).is_some_and(|address| Some(address) != member.external);
    let is_urgent = has_stale_address
        || expiries.any(|expiry| expiry.duration_since(opens).as_secs() < EXPIRY_MARGIN_SECONDS);
    let is_requested =
        member.pod.and_then(|pod| annotation(&pod.metadata, REVISION)) == Some(RESTART_REQUESTED);
    let is_planned = member.is_wanted
        && !member.is_marked_to_leave()
        && member.need().is_none_or(|it| it == Need::Outdated);
    is_planned && !is_urgent && !is_requested && !member.is_broken()
}

pub fn others_have_been_ready<'a>(facts: &'a Facts, member: &'a Member) -> Result<(), Obstacle<'a>> {
    let is_new = |other: &&Member| other.seconds_in_state() < facts.spec.min_ready_seconds.into();
    let new = facts.others(member).find(is_new).filter(|_| !member.is_broken());
    new.map_or(Ok(()), |other| Err(Obstacle::MinReady(&other.name)))
}
