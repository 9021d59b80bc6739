//! Queries over one cluster's events.

use std::{collections::BTreeSet, ops::RangeInclusive};

use crate::history::{Answer, Event, Keeps, Request, Time};

/// One cluster's part of a history, in order.
pub struct ClusterEvents<'a> {
    pub cluster: &'a str,
    pub events: Vec<(Time, &'a Event)>,
}

impl<'a> ClusterEvents<'a> {
    pub fn since(&self, time: Time) -> impl Iterator<Item = (Time, &'a Event)> {
        self.events[self.events.partition_point(|(at, _)| *at < time)..].iter().copied()
    }

    /// Newest first.
    fn back_from(&self, time: Time) -> impl Iterator<Item = (Time, &'a Event)> {
        self.events[..self.events.partition_point(|(at, _)| *at <= time)].iter().rev().copied()
    }

    pub fn requests(&self) -> impl Iterator<Item = &'a Request> {
        self.events
            .iter()
            .filter_map(|(_, event)| if let Event::Request(it) = event { Some(it) } else { None })
    }

    /// From the disaster until the recovery was complete.
    pub fn recoveries(&self) -> impl Iterator<Item = (RangeInclusive<Time>, Keeps)> {
        self.events.iter().filter_map(|(at, event)| match event {
            Event::Recovered { since, keeps, .. } => Some((*since..=*at, *keeps)),
            _ => None,
        })
    }

    pub fn lists(&self, since: Time) -> impl Iterator<Item = (Time, &'a BTreeSet<String>)> {
        self.since(since).filter_map(|(at, event)| match event {
            Event::Round { voters, .. } => Some((at, voters.as_ref()?)),
            _ => None,
        })
    }

    /// The member's last answer up to `time`, and when it was asked.
    pub fn last_answer(&self, member: &str, time: Time) -> Option<(Time, &'a Answer)> {
        self.back_from(time).find_map(|(at, event)| match event {
            Event::Round { served, .. } => Some((at, served.iter().find(|answer| answer.member == member)?)),
            _ => None,
        })
    }

    pub fn replicas(&self, time: Time) -> u8 {
        let replicas =
            |(_, event): (Time, &Event)| if let Event::Replicas(it) = event { Some(*it) } else { None };
        self.back_from(time).find_map(replicas).unwrap_or_default()
    }

    pub fn pods(&self, time: Time) -> impl Iterator<Item = &'a String> + use<'a> {
        let pods = |(_, event): (Time, &'a Event)| if let Event::Pods(it) = event { Some(it) } else { None };
        self.back_from(time).find_map(pods).into_iter().flatten()
    }
}
