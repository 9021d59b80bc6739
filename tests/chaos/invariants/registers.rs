//! Turns the requests to each register into a history for the linearizability checker.
//!
//! A recovery may lose writes, so each starts a new history. A write with no reply took effect if a read or a watch
//! saw its value, and then did so before that. Leaving any other out cannot turn a correct history into a wrong one.

use std::collections::BTreeMap;

use serde::Serialize;

use super::{events::ClusterEvents, revisions::Jumps, verdict::Verdict};
use crate::history::{Call, Event, Reply, Request};

#[derive(Debug, Serialize)]
pub struct Register {
    name: String,
    is_recovered: bool,
    pub operations: Vec<Operation>,
}

/// As `tests/linearizability` reads it.
#[derive(Debug, Serialize)]
pub struct Operation {
    client: usize,
    call: i64,
    #[serde(rename = "return")]
    end: i64,
    kind: Kind,
    expected: i64,
    value: u64,
    revision: i64,
}

#[derive(Debug, PartialEq, Serialize)]
enum Kind {
    Get,
    Put,
    Swap,
    FailedSwap,
}

/// The revision of each value that was seen, and a time after it was first seen.
type Seen = BTreeMap<u64, (i64, i64)>;

pub fn collect(cluster_events: &ClusterEvents, jumps: &Jumps, verdict: &mut Verdict) {
    let (seen, watched_until) = (seen(cluster_events), watched_until(cluster_events, jumps));
    let mut registers = BTreeMap::<_, Vec<_>>::new();
    for request in cluster_events.requests() {
        let Some((operation, revision)) = operation(request, &seen) else { continue };
        let recoveries = jumps.before(revision);
        // Just before a recovery, a write that nobody ever saw may be why a swap failed.
        let is_watched = watched_until.get(&recoveries).is_some_and(|until| operation.end < *until);
        if operation.kind != Kind::FailedSwap || is_watched {
            registers.entry((recoveries, request.register)).or_default().push(operation);
        }
    }
    let written: BTreeMap<_, _> =
        cluster_events.requests().filter_map(|it| Some((value_of(it)?, it.register))).collect();
    let is_invented = |it: &&Request| matches!(it.reply, Reply::Read { value, .. } if value != 0 && written.get(&value) != Some(&it.register));
    if let Some(request) = cluster_events.requests().find(is_invented) {
        verdict.fail(cluster_events, format!("a read returned what nobody wrote: {request:?}"));
    }
    verdict.registers.extend(registers.into_iter().map(|((recoveries, register), operations)| Register {
        name: format!("{}-register-{register}-part-{recoveries}", cluster_events.cluster),
        is_recovered: recoveries > 0,
        operations,
    }));
}

/// Also returns a revision from the same part of the history.
fn operation(request: &Request, seen: &Seen) -> Option<(Operation, i64)> {
    let Request { client, micros: [call, end], .. } = *request;
    let (kind, expected, value) = match request.call {
        Call::Get => (Kind::Get, 0, 0),
        Call::Put { value } => (Kind::Put, 0, value),
        Call::Swap { mod_revision, value } => (Kind::Swap, mod_revision, value),
    };
    let operation = Operation { client, call, end, kind, expected, value, revision: 0 };
    Some(match request.reply {
        Reply::Read { value, mod_revision, revision } => {
            (Operation { value, revision: mod_revision, ..operation }, revision)
        }
        Reply::Written { revision } => (Operation { revision, ..operation }, revision),
        Reply::NotSwapped => (Operation { kind: Kind::FailedSwap, ..operation }, expected),
        Reply::Unknown => {
            let (revision, end) = *seen.get(&value_of(request)?)?;
            (Operation { revision, end: end.max(call), ..operation }, revision)
        }
    })
}

fn value_of(request: &Request) -> Option<u64> {
    match request.call {
        Call::Get => None,
        Call::Put { value } | Call::Swap { value, .. } => Some(value),
    }
}

fn seen(cluster_events: &ClusterEvents) -> Seen {
    let sighting = |(_, event): &(_, &Event)| match **event {
        Event::Watched { value, revision, micros, .. } => Some((value?, (revision, micros))),
        Event::Request(Request { reply: Reply::Read { value, mod_revision, .. }, micros, .. }) => {
            Some((value, (mod_revision, micros[1])))
        }
        _ => None,
    };
    // The earliest is inserted last.
    cluster_events.events.iter().rev().filter_map(sighting).collect()
}

/// For each part of the history, a time before which a watch has delivered every write.
fn watched_until(cluster_events: &ClusterEvents, jumps: &Jumps) -> BTreeMap<usize, i64> {
    let sent: BTreeMap<_, _> =
        cluster_events.requests().filter_map(|it| Some((value_of(it)?, it.micros[0]))).collect();
    let mut until = BTreeMap::new();
    for (_, event) in &cluster_events.events {
        if let Event::Watched { value: Some(value), revision, .. } = event {
            let latest = until.entry(jumps.before(*revision)).or_default();
            *latest = sent.get(value).copied().unwrap_or_default().max(*latest);
        }
    }
    until
}
