//! What the members share: two Services, a PodDisruptionBudget, a NetworkPolicy, and certificates to start with.

mod network_policy;
mod services;

use quorate_core::Reason;

use super::{facts::Facts, step::Activity};
use crate::messages::Cluster;

pub fn next(facts: &Facts) -> Option<Activity> {
    let steps = match facts.spec.is_external() {
        true => Default::default(),
        false => [
            services::headless(facts),
            services::client(facts),
            services::budget(facts),
            network_policy::step(facts),
        ],
    };
    let (steps, security): (Vec<_>, _) = (steps.into_iter().flatten().collect(), facts.security);
    let activity = match &security.problem {
        Some(problem) if security.lacks_certificates => Activity::held_up(problem),
        _ if security.lacks_certificates => Activity::new(Reason::Updating, Cluster::IssuingCertificates),
        _ if steps.is_empty() => return None,
        _ => Activity::new(Reason::Updating, Cluster::UpdatingResources),
    };
    Some(activity.doing(steps))
}
