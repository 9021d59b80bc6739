//! Checks a history against Quorate's guarantees. Nothing here does I/O.

mod disruptions;
mod events;
mod outages;
mod registers;
mod revisions;
#[cfg(test)]
mod tests;
mod verdict;
mod watches;
mod writes;

use std::collections::BTreeSet;

use self::{events::ClusterEvents, revisions::Jumps, verdict::Verdict};
pub use self::{outages::TAKEOVER, registers::Register};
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
            Event::Recovered { source, crashes, .. } => {
                let (count, stages) = verdict.recoveries.entry(*source).or_default();
                *count += 1;
                crashes.iter().for_each(|stage| *stages.entry(format!("{stage:?}")).or_default() += 1);
            }
            Event::Stuck(why) => {
                verdict.failures.push(format!("{}: it did not recover: {why}", entry.cluster))
            }
            _ => {}
        }
    }
    let clusters: BTreeSet<_> = history.iter().map(|entry| entry.cluster.as_str()).collect();
    for cluster_events in clusters.into_iter().filter(|cluster| !cluster.is_empty()).map(cluster_events) {
        let jumps = &Jumps::of(&cluster_events);
        writes::check(&cluster_events, jumps, &mut verdict);
        revisions::check(&cluster_events, &mut verdict);
        watches::check(&cluster_events, jumps, &mut verdict);
        registers::collect(&cluster_events, jumps, &mut verdict);
        disruptions::check(&cluster_events, &mut verdict);
        outages::check(&cluster_events, &exemptions, &mut verdict);
    }
    if verdict.registers.is_empty() {
        verdict.failures.push("the run proves nothing: no request to a register was answered".into());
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
