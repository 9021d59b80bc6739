//! Every decision of the controller, as a pure function of the [`Observations`].
//!
//! The policies read the `facts` and do not use one another. This file puts them in order.

mod brokers;
mod config;
mod deletion;
mod disruption;
mod expose;
mod facts;
mod preconditions;
mod resources;
mod security;
mod status;
mod step;

use std::collections::BTreeMap;

use facts::Facts;
use k8s_openapi::jiff::Timestamp;
use quorate_core::{Reason, metadata::is_paused};
use step::Activity;
pub use step::{Plan, Step};

use crate::defaults;
use crate::messages::{SpecError, Work};
use crate::observations::{Freshness, Observations};

pub fn plan(observed: &Observations) -> Plan {
    plan_with_expiries(observed).0
}

/// Also returns when each managed certificate expires.
pub(crate) fn plan_with_expiries(observed: &Observations) -> (Plan, BTreeMap<&'static str, Timestamp>) {
    let effective = defaults::effective(observed.cluster, observed.objects);
    let mut facts = Facts::new(observed, &effective);
    facts.security = security::plan(&facts);
    (decide(&facts), facts.security.expiries)
}

fn decide(facts: &Facts) -> Plan {
    let observed = facts.observed;
    // These steps protect data, so a pause, an error or the initial sync does not delay them.
    let deletion = deletion::steps(facts);
    if observed.probes.freshness == Freshness::InitialSync {
        return Plan::unchanged(facts.stored.clone(), deletion);
    }
    let mut activity = preconditions::check(facts).or_else(|| {
        next_activity(facts).unwrap_or_else(|error| Some(Activity::blocked(error.reason(), error)))
    });
    // Certificates are renewed whatever else is wrong.
    activity = Activity::merge([activity, security::next(facts)]);
    let mut steps = match &mut activity {
        Some(activity) if !is_paused(&observed.cluster.metadata) => std::mem::take(&mut activity.steps),
        _ => Vec::new(),
    };
    if !deletion.is_empty() {
        // The other steps would conflict with them on the same Broker, or make them wait for a probe.
        steps.retain(|step| matches!(step, Step::Service(_) | Step::Budget(_) | Step::ConfigMap(_)));
        steps.splice(0..0, deletion);
        if activity.as_ref().is_none_or(|activity| activity.reason == Reason::Updating) {
            activity = Some(Activity::new(Reason::Updating, Work::DeletionPolicy));
        }
    }
    status::report(facts, activity.as_ref(), steps)
}

fn next_activity(facts: &Facts) -> Result<Option<Activity>, SpecError> {
    let properties = quorate_pods::properties(facts.spec, facts.superuser()).map_err(SpecError::Render)?;
    security::check(facts)?;
    let mut resources = resources::steps(facts, &properties)?;
    resources.extend(expose::steps(facts)?);
    if let Some(blocker) = facts.uuid_mismatch() {
        return Ok(Some(Activity::blocked(Reason::ClusterUUIDChanged, blocker).doing(resources)));
    }
    let (updates, growth) = (brokers::updates(facts, &properties)?, brokers::growth(facts, &properties)?);
    let config = config::next(facts, &properties);
    let [first, second] = match &facts.stored.disruption {
        Some(slot) => [Some(disruption::advance(facts, slot)), growth],
        None => [growth, disruption::choose(facts)],
    };
    let [license, address] = [config::license(facts), expose::await_address(facts)];
    let waits = disruption::await_window(facts).or_else(|| brokers::missing_rack(facts));
    let mut activity = Activity::merge([first, second, config, license, address]);
    // The quorum may need the brokers whose claims are unused. Say so, whatever else is under way.
    if let Some(unused) = facts.unused_claims().filter(|_| facts.awaits_first_leader()) {
        activity = activity.map(|activity| activity.adding(unused));
    }
    // These go first, because Pods need the resources and a grant names the updated spec. The activity keeps
    // its reason, so that its deadline keeps running.
    let first = if resources.is_empty() { updates } else { resources };
    if !first.is_empty() {
        activity.get_or_insert_with(|| Activity::new(Reason::Updating, Work::Updating)).steps = first;
    }
    Ok(activity.or(waits).or_else(|| Some(Activity::blocked(Reason::QuorumLost, facts.lost_claims()?))))
}
