//! `Available` must not be `True` more than five seconds into an outage.

use std::ops::Range;

use super::{events::ClusterEvents, verdict::Verdict};
use crate::history::{Event, Time, seconds};

const LIMIT: Time = 5000;
/// An exemption ends this long after the fault, even if the controller has not renewed its Lease.
pub const TAKEOVER: Time = 30_000;

type Span = Range<Time>;

/// The times when no controller could write status: from an injected fault until the first Lease renewal after it.
/// The spans are in order, and do not overlap.
pub fn exemptions(cluster_events: &ClusterEvents) -> Vec<Span> {
    let renewal =
        |after| cluster_events.events.iter().find(|(at, event)| *at >= after && **event == Event::Renewed);
    let exemption = |&(ended, event): &(Time, &Event)| match event {
        Event::ControllerBlocked { since } => {
            Some(*since..renewal(ended).map_or(Time::MAX, |(at, _)| *at).min(ended + TAKEOVER))
        }
        _ => None,
    };
    let mut spans: Vec<_> = cluster_events.events.iter().filter_map(exemption).collect();
    spans.sort_by_key(|span| span.start);
    spans.dedup_by(|next, kept| {
        let is_joined = next.start <= kept.end;
        kept.end = if is_joined { kept.end.max(next.end) } else { kept.end };
        is_joined
    });
    spans
}

pub fn check(cluster_events: &ClusterEvents, exemptions: &[Span], verdict: &mut Verdict) {
    let available_spans = available_spans(cluster_events);
    for outage in outages(cluster_events) {
        verdict.outages += usize::from(outage.end - outage.start > LIMIT);
        for part in without(outage, exemptions) {
            let mut within = available_spans
                .iter()
                .filter(|available| available.start < part.end && available.end > part.start);
            let Some(last) = within.next_back().map(|available| available.end.min(part.end)) else {
                continue;
            };
            verdict.tested_outages += usize::from(part.end - part.start > LIMIT);
            verdict.longest_stale_status = verdict.longest_stale_status.max(last - part.start);
            if last - part.start > LIMIT {
                let (into, at) = (seconds(last - part.start), seconds(last));
                verdict.fail(cluster_events, format!("Available was True {into} into an outage, at {at}"));
            }
        }
    }
}

/// From the first round that nobody answered to the last, with no read or write going through in between.
fn outages(cluster_events: &ClusterEvents) -> Vec<Span> {
    let mut results = Vec::new();
    for &(at, event) in &cluster_events.events {
        match event {
            Event::Round { served, .. } if served.is_empty() => results.push((at, false)),
            Event::Round { served, .. } => results.extend(served.iter().map(|answer| (answer.at, true))),
            Event::Wrote { .. } | Event::ReadLate => results.push((at, true)),
            _ => {}
        }
    }
    results.sort_unstable();
    let failed_runs = results.split(|(_, is_alive)| *is_alive);
    failed_runs.filter_map(|run| Some(run.first()?.0..run.last()?.0)).collect()
}

fn available_spans(cluster_events: &ClusterEvents) -> Vec<Span> {
    let (mut spans, mut since) = (Vec::new(), None);
    for &(at, event) in &cluster_events.events {
        match event {
            Event::Available(true) => since = since.or(Some(at)),
            Event::Available(false) => spans.extend(since.take().map(|since| since..at)),
            _ => {}
        }
    }
    spans.extend(since.map(|since| since..Time::MAX));
    spans
}

fn without(mut span: Span, exemptions: &[Span]) -> Vec<Span> {
    let mut parts = Vec::new();
    for exemption in exemptions {
        parts.push(span.start..exemption.start.min(span.end));
        span.start = span.start.max(exemption.end);
    }
    parts.push(span);
    parts.retain(|part| !part.is_empty());
    parts
}
