//! Revisions never fall, not even in a recovery, and no two writes get the same one.

use std::collections::BTreeMap;

use super::{events::ClusterEvents, verdict::Verdict};
use crate::history::{Event, Reply, Request, seconds};

/// A recovery raises the revision to the time in microseconds. No run makes this many writes.
const JUMP: i64 = 1_000_000;

/// The first revision that was seen after each jump.
pub struct Jumps(Vec<i64>);

impl Jumps {
    pub fn of(cluster_events: &ClusterEvents) -> Self {
        let revision = |(_, event): &(_, &Event)| match event {
            Event::Wrote { revision, .. }
            | Event::Watched { revision, .. }
            | Event::Compacted { revision, .. } => Some(*revision),
            Event::Request(request) => revision_of(request),
            _ => None,
        };
        let mut seen: Vec<_> = cluster_events.events.iter().filter_map(revision).chain([1]).collect();
        seen.sort_unstable();
        Self(seen.windows(2).filter(|pair| pair[1] - pair[0] >= JUMP).map(|pair| pair[1]).collect())
    }

    /// How many recoveries came before this revision.
    pub fn before(&self, revision: i64) -> usize {
        self.0.partition_point(|first| *first <= revision)
    }
}

pub fn revision_of(request: &Request) -> Option<i64> {
    match request.reply {
        Reply::Read { revision, .. } | Reply::Written { revision } => Some(revision),
        Reply::NotSwapped | Reply::Unknown => None,
    }
}

pub fn check(cluster_events: &ClusterEvents, verdict: &mut Verdict) {
    let mut answered: Vec<_> =
        cluster_events.requests().filter_map(|it| Some((it, revision_of(it)?))).collect();
    answered.sort_by_key(|(request, _)| request.micros[1]);
    let highest: Vec<_> = (answered.iter())
        .scan(0, |highest, (_, revision)| {
            *highest = (*highest).max(*revision);
            Some(*highest)
        })
        .collect();
    let fallen = answered.iter().find_map(|(request, revision)| {
        let earlier = answered.partition_point(|(other, _)| other.micros[1] < request.micros[0]);
        let floor = *highest[..earlier].last()?;
        (*revision < floor).then_some((request.micros[1] / 1000, floor, revision))
    });
    if let Some((at, from, to)) = fallen {
        verdict.fail(cluster_events, format!("the revision fell from {from} to {to} at {}", seconds(at)));
    }

    let mut counts = BTreeMap::<_, usize>::new();
    for (_, event) in &cluster_events.events {
        if let Event::Wrote { revision, .. }
        | Event::Request(Request { reply: Reply::Written { revision }, .. }) = event
        {
            *counts.entry(revision).or_default() += 1;
        }
    }
    if let Some((revision, _)) = counts.into_iter().find(|(_, count)| *count > 1) {
        verdict.fail(cluster_events, format!("two writes got the revision {revision}"));
    }
}
