//! `Available=True` may not stand more than five seconds into an outage.

use std::ops::Range;

use super::{Story, Verdict};
use crate::history::{Event, Time, seconds};

const LIMIT: Time = 5000;
/// A controller that has not led by this long after a fault has only itself to blame.
const TAKEOVER: Time = 30_000;

type Span = Range<Time>;

/// When no controller could have written status: from a fault of ours until the first renewal after it.
/// They are in order, and do not overlap.
pub fn excuses(story: &Story) -> Vec<Span> {
    let renewal = |after| story.events.iter().find(|(at, event)| *at >= after && **event == Event::Renewed);
    let excuse = |&(ended, event): &(Time, &Event)| match event {
        Event::Hindered { since } => {
            Some(*since..renewal(ended).map_or(Time::MAX, |(at, _)| *at).min(ended + TAKEOVER))
        }
        _ => None,
    };
    let mut spans: Vec<_> = story.events.iter().filter_map(excuse).collect();
    spans.sort_by_key(|span| span.start);
    spans.dedup_by(|next, kept| {
        let is_joined = next.start <= kept.end;
        kept.end = if is_joined { kept.end.max(next.end) } else { kept.end };
        is_joined
    });
    spans
}

pub fn judge(story: &Story, excuses: &[Span], verdict: &mut Verdict) {
    let greens = greens(story);
    for outage in outages(story) {
        verdict.outages += usize::from(outage.end - outage.start > LIMIT);
        for part in without(outage, excuses) {
            let mut within = greens.iter().filter(|green| green.start < part.end && green.end > part.start);
            let Some(last) = within.next_back().map(|green| green.end.min(part.end)) else { continue };
            verdict.telling_outages += usize::from(part.end - part.start > LIMIT);
            verdict.longest_green = verdict.longest_green.max(last - part.start);
            if last - part.start > LIMIT {
                let (into, at) = (seconds(last - part.start), seconds(last));
                verdict.fail(story, format!("Available was True {into} into an outage, at {at}"));
            }
        }
    }
}

/// From the first round that nobody answered to the last, with no read or write going through in between.
fn outages(story: &Story) -> Vec<Span> {
    let mut signs = Vec::new();
    for &(at, event) in &story.events {
        match event {
            Event::Round { served, .. } if served.is_empty() => signs.push((at, false)),
            Event::Round { served, .. } => signs.extend(served.iter().map(|answer| (answer.at, true))),
            Event::Wrote(_) | Event::ReadLate => signs.push((at, true)),
            _ => {}
        }
    }
    signs.sort_unstable();
    let silences = signs.split(|(_, is_alive)| *is_alive);
    silences.filter_map(|silence| Some(silence.first()?.0..silence.last()?.0)).collect()
}

fn greens(story: &Story) -> Vec<Span> {
    let (mut spans, mut since) = (Vec::new(), None);
    for &(at, event) in &story.events {
        match event {
            Event::Green(true) => since = since.or(Some(at)),
            Event::Green(false) => spans.extend(since.take().map(|since| since..at)),
            _ => {}
        }
    }
    spans.extend(since.map(|since| since..Time::MAX));
    spans
}

fn without(mut span: Span, excuses: &[Span]) -> Vec<Span> {
    let mut parts = Vec::new();
    for excuse in excuses {
        parts.push(span.start..excuse.start.min(span.end));
        span.start = span.start.max(excuse.end);
    }
    parts.push(span);
    parts.retain(|part| !part.is_empty());
    parts
}
