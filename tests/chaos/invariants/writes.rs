//! At the end, every voter must have every acknowledged write.

use std::collections::BTreeSet;

use super::{events::ClusterEvents, verdict::Verdict};
use crate::history::Event;

pub fn check(cluster_events: &ClusterEvents, verdict: &mut Verdict) {
    let (mut acknowledged, mut voters) = (BTreeSet::new(), Vec::new());
    for (_, event) in &cluster_events.events {
        match event {
            Event::Wrote(serial) => drop(acknowledged.insert(*serial)),
            Event::Holds { member, serials } => voters.push((member, serials)),
            _ => {}
        }
    }
    verdict.writes += acknowledged.len();
    if acknowledged.is_empty() {
        verdict.fail(cluster_events, "the run proves nothing: no write was acknowledged");
    } else if voters.is_empty() {
        verdict.fail(cluster_events, "the run proves nothing: the writes were not read back");
    }
    for (member, serials) in voters {
        let lost: Vec<_> = acknowledged.difference(serials).collect();
        if let Some(first) = lost.first() {
            verdict.fail(
                cluster_events,
                format!("{member} lacks {} acknowledged writes, from {first}", lost.len()),
            );
        }
    }
}
