//! No acknowledged write is lost, but for those that a recovery said it might lose.

use std::collections::{BTreeMap, BTreeSet};

use super::{events::ClusterEvents, revisions::Jumps, verdict::Verdict};
use crate::history::{Event, Keeps, Reply, Request, Time, seconds};

pub fn check(cluster_events: &ClusterEvents, jumps: &Jumps, verdict: &mut Verdict) {
    let limits: Vec<_> =
        cluster_events.recoveries().map(|(_, keeps)| keeps).filter(|it| *it != Keeps::Everything).collect();
    // Only the recoveries that came after a write can lose it.
    let must_be_kept = |at: Time, revision: i64| {
        limits.iter().skip(jumps.before(revision)).all(|keeps| match *keeps {
            Keeps::Everything => true,
            Keeps::UpToRevision(last) => revision <= last,
            Keeps::UpToTime(last) => at <= last,
        })
    };
    check_new_keys(cluster_events, must_be_kept, verdict);
    check_registers(cluster_events, jumps, must_be_kept, verdict);
}

/// At the end, every voter must have them.
fn check_new_keys(
    cluster_events: &ClusterEvents,
    must_be_kept: impl Fn(Time, i64) -> bool,
    verdict: &mut Verdict,
) {
    let (mut required, mut others, mut voters) = (BTreeSet::new(), BTreeSet::new(), Vec::new());
    for (at, event) in &cluster_events.events {
        match event {
            Event::Wrote { serial, revision } if must_be_kept(*at, *revision) => _ = required.insert(*serial),
            Event::Wrote { serial, .. } => _ = others.insert(*serial),
            Event::Holds { member, serials } => voters.push((member, serials)),
            _ => {}
        }
    }
    verdict.writes += required.len() + others.len();
    verdict.lost_in_recoveries += voters.first().map_or(0, |(_, serials)| others.difference(serials).count());
    if required.is_empty() {
        verdict.fail(cluster_events, "the run proves nothing: no write was acknowledged");
    } else if voters.is_empty() {
        verdict.fail(cluster_events, "the run proves nothing: the writes were not read back");
    }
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

/// The linearizability checker accepts any value just after a recovery. It must be no older than the last that was kept.
fn check_registers(
    cluster_events: &ClusterEvents,
    jumps: &Jumps,
    must_be_kept: impl Fn(Time, i64) -> bool,
    verdict: &mut Verdict,
) {
    let mut kept = BTreeMap::<_, BTreeSet<_>>::new();
    for (at, event) in &cluster_events.events {
        let Event::Request(Request { register, reply, .. }) = event else { continue };
        let kept = kept.entry(register).or_default();
        match *reply {
            Reply::Written { revision } if must_be_kept(*at, revision) => _ = kept.insert(revision),
            Reply::Read { mod_revision, revision, .. } => {
                let mut later = kept.range(mod_revision + 1..);
                if let Some(lost) = later.next().filter(|it| jumps.before(**it) < jumps.before(revision)) {
                    let why = format!(
                        "at {}, register {register} had lost its write of revision {lost}",
                        seconds(*at)
                    );
                    return verdict.fail(cluster_events, why);
                }
            }
            _ => {}
        }
    }
}
