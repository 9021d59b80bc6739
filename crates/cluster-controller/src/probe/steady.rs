//! How long a member may go on health checks alone, between two full probes.
//!
//! A health check shows an outage or an alarm as soon as a probe would. What it misses is harmless for a while: a new
//! leader, another member list, a larger database.

use std::time::Duration;

use quorate_core::budget::ETCD_QUOTA;
use quorate_etcd::{Status, Store};
use tokio::time::Instant;

use crate::observations::Probe;

/// How long a cluster must be steady before probing backs off.
pub const MIN_BACKOFF: Duration = Duration::from_secs(5);
/// Each full probe after a backoff needs a new connection, and those are half of what an idle fleet costs.
const MAX_BACKOFF: Duration = Duration::from_secs(300);
/// The admission guard relies on the member list, so that is read more often, from the leader.
const MAX_LEADER_BACKOFF: Duration = Duration::from_secs(30);

/// Since when nothing has changed in a cluster.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Steady {
    Busy,
    Since(Instant),
    /// It was ready when this process first saw it.
    Always,
}

impl Steady {
    pub fn set_busy(&mut self, is_busy: bool, now: Instant) {
        if is_busy {
            *self = Self::Busy;
        } else if *self == Self::Busy {
            *self = Self::Since(now);
        }
    }

    pub fn reset(&mut self, now: Instant) {
        if *self != Self::Busy {
            *self = Self::Since(now);
        }
    }

    /// The time until the next full probe: as long as the cluster had been steady at the last one.
    pub fn backoff(self, probed: Instant, leads: bool) -> Option<Duration> {
        let longest = if leads { MAX_LEADER_BACKOFF } else { MAX_BACKOFF };
        match self {
            Self::Busy => None,
            Self::Since(since) => {
                Some(probed.saturating_duration_since(since).min(longest)).filter(|it| *it >= MIN_BACKOFF)
            }
            Self::Always => Some(longest),
        }
    }
}

/// The member has answered everything, and would pass a health check.
pub fn may_back_off(probe: &Probe) -> bool {
    // etcd 3.4 writes to its log for each health check.
    let has_cheap_check = |status: &Status| status.version.is_some_and(|version| version.minor > 4);
    probe.reads()
        && probe.status.as_ref().is_some_and(|status| has_cheap_check(status) && !status.learner)
        && probe.member_list.is_some()
        && !probe.has_alarm()
}

/// Rounds off what changes with every write, so that traffic alone causes no pass.
pub fn rounded(mut probe: Probe) -> Probe {
    let round = |bytes: i64| bytes & (-1 << bytes.checked_ilog2().unwrap_or(0).saturating_sub(6));
    if !probe.has_alarm()
        && let Some(Status { store, .. }) = &mut probe.status
    {
        (store.revision, store.size, store.in_use) = (0, round(store.size), round(store.in_use));
    }
    if let Some(volume) = &mut probe.volume {
        volume.available_bytes = round(volume.available_bytes);
    }
    probe
}

/// Whether the other members should be probed too. It ignores small size changes, or probing would never back off.
pub fn is_significant(before: &Probe, after: &Probe) -> bool {
    // A lost zone does this to a whole fleet at once. The others' health checks show whether they still have a quorum.
    if before.status.is_some() && !before.leads() && after.is_cut_off() {
        return false;
    }
    let split = |probe: &Probe| {
        let mut probe = probe.clone();
        probe.volume.iter_mut().for_each(|volume| volume.available_bytes = 0);
        let store = probe.status.as_mut().map(|status| std::mem::take(&mut status.store));
        (probe, store.unwrap_or_default())
    };
    let ((before, was), (after, Store { size, in_use, quota, .. })) = (split(before), split(after));
    let step = quota.unwrap_or(ETCD_QUOTA).unsigned_abs() / 50;
    before != after || size.abs_diff(was.size).max(in_use.abs_diff(was.in_use)) > step
}

#[cfg(test)]
pub(super) mod tests {
    use quorate_core::{ClusterId, MemberId};
    use quorate_etcd::{Alarm, Read};

    use super::*;
    use crate::observations::Contact;

    pub fn healthy(edit: impl FnOnce(&mut Status)) -> Probe {
        let mut status = Status {
            cluster: ClusterId(1),
            member: MemberId(2),
            leader: Some(MemberId(2)),
            learner: false,
            version: "3.5.0".parse().ok(),
            alarms: Vec::new(),
            corrupt_members: Vec::new(),
            store: Store {
                downgrade: None,
                revision: 7,
                size: 1 << 20,
                in_use: 1 << 20,
                quota: Some(1 << 30),
            },
        };
        edit(&mut status);
        let contact = Contact::Reads(Read::Served);
        Probe { contact, status: Some(status), member_list: Some(Vec::new()), ..Probe::default() }
    }

    #[test]
    fn the_backoff_grows_while_the_cluster_is_steady() {
        let (start, mut steady) = (Instant::now(), Steady::Busy);
        let at = |seconds| start + Duration::from_secs(seconds);
        steady.reset(at(0));
        assert_eq!(steady.backoff(at(100), false), None);
        steady.set_busy(false, at(100));
        steady.set_busy(false, at(104));
        let backoffs = [104, 105, 120, 1000]
            .map(|probed| steady.backoff(at(probed), false).map(|backoff| backoff.as_secs()));
        assert_eq!(backoffs, [None, Some(5), Some(20), Some(300)]);
        assert_eq!(steady.backoff(at(1000), true), Some(MAX_LEADER_BACKOFF));
        steady.reset(at(1001));
        assert_eq!(steady.backoff(at(1000), false), None);
    }

    #[test]
    fn probing_backs_off_only_from_a_healthy_member_that_has_answered_everything() {
        assert!(may_back_off(&healthy(|_| {})));
        for probe in [
            healthy(|status| status.alarms.push(Alarm::NoSpace)),
            healthy(|status| status.learner = true),
            healthy(|status| status.version = "3.4.37".parse().ok()),
            Probe { member_list: None, ..healthy(|_| {}) },
            Probe { status: None, ..healthy(|_| {}) },
            Probe { contact: Contact::Stalled, ..healthy(|_| {}) },
        ] {
            assert!(!may_back_off(&probe), "{probe:?}");
        }
    }

    #[test]
    fn traffic_is_not_significant_but_a_new_leader_or_fast_growth_is() {
        let is_significant = |edit: fn(&mut Status)| is_significant(&healthy(|_| {}), &healthy(edit));
        assert!(!is_significant(|status| (status.store.revision, status.store.size) = (9000, 4 << 20)));
        assert!(is_significant(|status| status.store.size = 40 << 20));
        assert!(is_significant(|status| status.leader = Some(MemberId(3))));
    }

    #[test]
    fn a_member_that_is_cut_off_is_significant_only_if_it_led() {
        let (leader, follower) = (healthy(|_| {}), healthy(|status| status.leader = Some(MemberId(3))));
        assert_eq!([&leader, &follower].map(|it| is_significant(it, &Probe::default())), [true, false]);
        assert!(is_significant(&follower, &Probe { is_closed: true, ..Probe::default() }));
        assert!(is_significant(&Probe::default(), &follower));
    }
}
