//! Keeps the cluster properties set.

use quorate_core::{Reason, broker_cluster::AppliedConfig};
use quorate_pods::SUPERUSERS;
use quorate_redpanda::{ConfigPatch, Properties};
use serde_json::json;

use super::facts::Facts;
use super::step::{Activity, Step};
use crate::messages::{Blocker, Work};

pub fn next(facts: &Facts, properties: &Properties) -> Option<Activity> {
    let (via, answer) = facts.source?;
    let applying = |work: Work| Activity::new(Reason::ApplyingConfig, work);
    let Some(statuses) = &answer.config else { return Some(applying(Work::NoConfigStatus)) };
    let none = AppliedConfig::default();
    let last = facts.stored.applied_config.as_ref().unwrap_or(&none);
    // Empty for no properties, like the status of a cluster that never had any.
    let checksum =
        if properties.is_empty() { String::new() } else { quorate_core::broker::hash(json!(properties)) };
    // Somebody else may have changed one of our properties. If they did not, setting ours again changes
    // nothing.
    let was_changed = !properties.is_empty() && statuses.iter().any(|it| it.config_version > last.version);
    if checksum != last.checksum || was_changed {
        let dropped = last.properties.iter().filter(|name| !properties.contains_key(*name));
        // Without a list of superusers, Quorate would be locked out.
        let remove =
            dropped.filter(|name| *name != SUPERUSERS || facts.spec.auth.is_none()).cloned().collect();
        let mut applied = AppliedConfig::default();
        (applied.checksum, applied.properties) = (checksum, properties.keys().cloned().collect());
        let patch = ConfigPatch { upsert: properties.clone(), remove };
        let step = Step::Configure { via: via.into(), patch, applied };
        return Some(applying(Work::Configuring).doing([step]));
    }

    facts.members.iter().filter(|member| member.is_serving() && !member.is_leaving()).find_map(|member| {
        let Some(status) = facts.config_status(member).filter(|it| it.config_version >= last.version) else {
            return Some(applying(Work::ConfigPending(&member.name, last.version)));
        };
        let mut rejected = status.invalid.iter().chain(&status.unknown);
        if let Some(property) = rejected.find(|property| properties.contains_key(*property)) {
            let blocker = Blocker::PropertyRejected(&member.name, property);
            return Some(Activity::blocked(Reason::ConfigRejected, blocker));
        }
        status.restart.then(|| applying(Work::ConfigNeedsRestart(&member.name)))
    })
}
