//! A watch delivers every revision, once and in order, until a recovery tells it to list again.

use std::{collections::BTreeMap, mem::replace};

use super::{events::ClusterEvents, revisions::Jumps, verdict::Verdict};
use crate::client::WATCHERS;
use crate::history::{Call, Event, Reply, Request};

pub fn check(cluster_events: &ClusterEvents, jumps: &Jumps, verdict: &mut Verdict) {
    if let Err(why) = follow(cluster_events, jumps, verdict) {
        verdict.fail(cluster_events, why);
    }
}

fn follow(cluster_events: &ClusterEvents, jumps: &Jumps, verdict: &mut Verdict) -> Result<(), String> {
    // For each revision, the register's value that it wrote, if any.
    let (mut reached, mut changes) = ([1; WATCHERS], BTreeMap::new());
    for (_, event) in &cluster_events.events {
        let (revision, value) = match **event {
            Event::Watched { watcher, revision, value, .. } => {
                let last = replace(&mut reached[watcher], revision);
                if revision != last + 1 {
                    return Err(format!("a watch went from revision {last} to {revision}"));
                }
                verdict.watched += 1;
                (revision, value)
            }
            Event::Compacted { watcher, revision } => {
                let last = replace(&mut reached[watcher], revision);
                if jumps.before(revision) <= jumps.before(last) {
                    return Err(format!(
                        "a watch at revision {last} was compacted to {revision}, with no revision bump"
                    ));
                }
                continue;
            }
            Event::Settled { revision } => match reached.into_iter().min().unwrap_or_default() {
                last if last < revision => {
                    return Err(format!("a watch stopped at revision {last} of {revision}"));
                }
                _ => continue,
            },
            Event::Wrote { revision, .. } => (revision, None),
            Event::Request(Request {
                reply: Reply::Read { value, mod_revision: revision @ 1.., .. },
                ..
            }) => (revision, Some(value)),
            Event::Request(Request {
                call: Call::Put { value } | Call::Swap { value, .. },
                reply: Reply::Written { revision },
                ..
            }) => (revision, Some(value)),
            _ => continue,
        };
        if changes.insert(revision, value).is_some_and(|known| known != value) {
            return Err(format!("clients saw two different changes at revision {revision}"));
        }
    }
    Ok(())
}
