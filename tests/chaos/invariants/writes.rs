//! At the end, every voter must have every acknowledged write, but for those that a recovery said it might lose.

use std::collections::BTreeSet;

use super::{events::ClusterEvents, revisions::Jumps, verdict::Verdict};
use crate::history::{Event, Keeps, Time};

pub fn check(cluster_events: &ClusterEvents, jumps: &Jumps, verdict: &mut Verdict) {
    let (mut acknowledged, mut voters) = (Vec::new(), Vec::new());
    for (at, event) in &cluster_events.events {
        match event {
            Event::Wrote { serial, revision } => acknowledged.push((*serial, *at, *revision)),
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
    let limits: Vec<_> =
        cluster_events.recoveries().map(|(_, keeps)| keeps).filter(|it| *it != Keeps::Everything).collect();
    // Only the recoveries that came after a write can lose it.
    let may_be_lost = |at: Time, revision: i64| {
        limits.iter().skip(jumps.before(revision)).any(|keeps| match *keeps {
            Keeps::Everything => false,
            Keeps::UpToRevision(last) => revision > last,
            Keeps::UpToTime(last) => at > last,
        })
    };
    let (allowed, required): (Vec<_>, Vec<_>) =
        acknowledged.into_iter().partition(|(_, at, revision)| may_be_lost(*at, *revision));
    if let Some((_, serials)) = voters.first() {
        verdict.lost_in_recoveries += allowed.iter().filter(|(serial, ..)| !serials.contains(serial)).count();
    }
    let required: BTreeSet<_> = required.into_iter().map(|(serial, ..)| serial).collect();
    for (member, serials) in voters {
        let lost: Vec<_> = required.difference(serials).collect();
        if let Some(first) = lost.first() {
            verdict.fail(
                cluster_events,
                format!("{member} lacks {} acknowledged writes, from {first}", lost.len()),
            );
        }
    }
}
