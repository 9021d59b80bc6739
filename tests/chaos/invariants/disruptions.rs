//! Quorate must not stop or remove a serving member while its disruption of another member still lasts.
//!
//! The evidence is the audit log, the Pods, and etcd's reads and member list. None of it is from status.

use std::collections::BTreeSet;

use super::{events::ClusterEvents, verdict::Verdict};
use crate::history::{Event, Time, seconds};

/// A member counts as serving if it answered within this time before it was stopped or removed.
const RECENT: Time = 1000;
/// In hibernation this controller stops every Pod, and the cluster controller stops none.
const MEMBER_CONTROLLER: &str = "member-controller";

struct Disruption<'a> {
    member: &'a str,
    name: &'static str,
    /// It began between these two times. A removal is seen only by comparing member lists.
    earliest: Time,
    latest: Time,
    /// The last time that it was seen to be going on.
    until: Time,
    was_serving: bool,
}

pub fn check(cluster_events: &ClusterEvents, verdict: &mut Verdict) {
    let (mut restarts, mut removals) = (restarts(cluster_events), removals(cluster_events));
    // A recovery stops every old member, as it was asked to.
    for (recovery, _) in cluster_events.recoveries() {
        for found in [&mut restarts, &mut removals] {
            found.retain(|it| !recovery.contains(&it.latest));
            found
                .iter_mut()
                .filter(|it| it.latest < *recovery.start())
                .for_each(|it| it.until = it.until.min(*recovery.start()));
        }
    }
    verdict.restarts += restarts.len();
    verdict.removals += removals.len();
    let all: Vec<_> = restarts.into_iter().chain(removals).collect();
    for second in all.iter().filter(|it| it.was_serving) {
        let is_going_on = |first: &&Disruption| {
            first.member != second.member && first.earliest <= second.earliest && second.latest <= first.until
        };
        if let Some(first) = all.iter().find(is_going_on) {
            let describe =
                |it: &Disruption| format!("the {} of {} at {}", it.name, it.member, seconds(it.latest));
            verdict.fail(
                cluster_events,
                format!("two disruptions at once: {}, during {}", describe(second), describe(first)),
            );
        }
    }
}

/// Each lasts until the member serves from a new Pod, has left etcd, or is to hibernate.
fn restarts<'a>(cluster_events: &ClusterEvents<'a>) -> Vec<Disruption<'a>> {
    let (mut found, mut may_hibernate) = (Vec::new(), BTreeSet::new());
    let mut voters = &BTreeSet::new();
    for &(at, event) in &cluster_events.events {
        let (member, by) = match event {
            Event::Stopped { member, by } => (member, by),
            Event::Round { voters: Some(listed), .. } => {
                voters = listed;
                continue;
            }
            Event::Replicas(0) => {
                may_hibernate.extend(voters.iter().chain(cluster_events.pods(at)));
                continue;
            }
            _ => continue,
        };
        if !voters.contains(member) || (by.ends_with(MEMBER_CONTROLLER) && may_hibernate.remove(member)) {
            continue;
        }
        // Stopping a member that is not serving is not a disruption.
        let Some((_, old)) = cluster_events.last_answer(member, at).filter(|(asked, _)| at - asked <= RECENT)
        else {
            continue;
        };
        let is_over = |event: &Event| match event {
            Event::Round { served, voters } => {
                served.iter().any(|answer| answer.member == *member && answer.pod != old.pod)
                    || voters.as_ref().is_some_and(|voters| !voters.contains(member))
            }
            event => *event == Event::Replicas(0),
        };
        let away = cluster_events.since(at).take_while(|(_, event)| !is_over(event));
        let until =
            away.filter(|(_, event)| matches!(event, Event::Round { .. })).last().map_or(at, |it| it.0);
        found.push(Disruption {
            member,
            name: "restart",
            earliest: at,
            latest: at,
            until,
            was_serving: true,
        });
    }
    found
}

fn removals<'a>(cluster_events: &ClusterEvents<'a>) -> Vec<Disruption<'a>> {
    let lists: Vec<_> = cluster_events.lists(Time::MIN).collect();
    let mut found = Vec::new();
    for (&(before, had), &(latest, has)) in lists.iter().zip(lists.iter().skip(1)) {
        for member in had.difference(has) {
            let served = cluster_events.last_answer(member, latest).map_or(Time::MIN, |(asked, _)| asked);
            let was_serving = served >= latest - RECENT;
            // It lasts while the cluster is short of voters, or else until the Pod is deleted.
            let is_short = |at, voters: &BTreeSet<String>| voters.len() < cluster_events.replicas(at).into();
            let is_replaced = is_short(latest, has);
            let going_on = cluster_events.lists(latest).take_while(|&(at, voters)| match is_replaced {
                true => is_short(at, voters),
                false => was_serving && cluster_events.pods(at).any(|pod| pod == member),
            });
            // Two members that leave between one list and the next count as simultaneous.
            let until = going_on.last().map_or(latest, |(at, _)| at);
            let is_alone = had.difference(has).count() == 1;
            let earliest = if is_alone { before.max(served) } else { before };
            found.push(Disruption { member, name: "removal", earliest, latest, until, was_serving });
        }
    }
    found
}
