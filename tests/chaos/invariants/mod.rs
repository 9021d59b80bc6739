//! Checks a history against Quorate's guarantees. Nothing here does I/O.

mod disruptions;
mod events;
mod outages;
#[cfg(test)]
mod tests;
mod verdict;
mod writes;

use std::collections::BTreeSet;

use self::{events::ClusterEvents, verdict::Verdict};
use crate::history::{Entry, Event};

pub fn check(history: &[Entry]) -> Verdict {
    let cluster_events = |cluster| {
        let own = history.iter().filter(|entry| entry.cluster == cluster);
        let mut events: Vec<_> = own.map(|entry| (entry.at, &entry.event)).collect();
        events.sort_by_key(|(at, _)| *at);
        ClusterEvents { cluster, events }
    };
    let exemptions = outages::exemptions(&cluster_events(""));
    let mut verdict =
        Verdict { exempt: exemptions.iter().map(|it| it.end - it.start).sum(), ..Verdict::default() };
    for entry in history {
        match &entry.event {
            Event::Fault { kind } => *verdict.faults.entry(kind.clone()).or_default() += 1,
            Event::Skipped => verdict.skipped += 1,
            Event::Stuck(why) => {
                verdict.failures.push(format!("{}: it did not recover: {why}", entry.cluster))
            }
            _ => {}
        }
    }
    let clusters: BTreeSet<_> = history.iter().map(|entry| entry.cluster.as_str()).collect();
    for cluster_events in clusters.into_iter().filter(|cluster| !cluster.is_empty()).map(cluster_events) {
        writes::check(&cluster_events, &mut verdict);
        disruptions::check(&cluster_events, &mut verdict);
        outages::check(&cluster_events, &exemptions, &mut verdict);
    }
    if verdict.faults.contains_key("Roll") && verdict.restarts == 0 {
        verdict.failures.push("the run proves nothing: a roll was asked for, and no restart was seen".into());
    }
    if verdict.tested_outages == 0 {
        verdict
            .failures
            .push("the run proves nothing: no outage lasted long enough to test the status".into());
    }
    verdict
}
