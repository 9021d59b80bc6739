//! What stops every policy except deletion.

use quorate_core::Reason;

use super::{facts::Facts, step::Activity};
use crate::messages::{Blocker, Work};

pub fn check(facts: &Facts) -> Option<Activity> {
    let (objects, probes) = (facts.observed.objects, facts.observed.probes);
    let has_colon = probes.superuser.as_ref().is_some_and(|user| user.password_has_colon);
    let (reason, blocker) = if facts.observed.is_being_deleted() {
        let left: Vec<_> = objects.brokers.iter().filter_map(|it| it.metadata.name.as_deref()).collect();
        let blocker = if left.is_empty() { Blocker::Deleting } else { Blocker::ReleasingBrokers(left) };
        (Reason::Terminating, blocker)
    } else if let Some(name) = objects.unreadable.first() {
        (Reason::InvalidObject, Blocker::UnreadableBroker(name))
    } else if let Some(name) = facts.leftover {
        return Some(Activity::new(Reason::WaitingForCleanup, Work::Leftover(name)));
    } else if facts.security.lacks_certificates {
        let creating = || Activity::new(Reason::CertificatePending, Work::CreatingSecrets);
        return Some(facts.security.problem.as_ref().map_or_else(creating, Activity::held_up));
    } else if let Some((reason, cause)) = &probes.secret_error {
        (*reason, Blocker::Secret(cause))
    } else if facts.is_formed {
        return None;
    } else if let Some(blocker) = facts.unused_claims() {
        (Reason::ExistingDataFound, blocker)
    } else if objects.pods.is_empty() && has_colon {
        (Reason::CredentialsInvalid, Blocker::ColonInPassword)
    } else {
        return None;
    };
    Some(Activity::blocked(reason, blocker))
}
