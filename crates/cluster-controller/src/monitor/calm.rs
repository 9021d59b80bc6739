//! How long a member may go on pulses alone, between two full probes.
//!
//! A pulse shows an outage or an alarm as soon as a probe would. What it cannot show leaves a member healthy:
//! a new leader, another member list, a larger database.

use std::time::Duration;

use quorate_core::{ConditionType, Reason, budget::ETCD_QUOTA, find_condition};
use quorate_etcd::{Status, Store};
use tokio::time::Instant;

use crate::{
    plan::Plan,
    world::{Contact, Probe},
};

/// How long nothing must have changed before members rest.
pub const SETTLE: Duration = Duration::from_secs(5);
/// A probe after a rest takes a new connection, and those are half of what an idle fleet costs.
const LONGEST_REST: Duration = Duration::from_secs(300);
/// The guard goes by the member list, which is therefore read more often, from the leader.
const LEADERS_REST: Duration = Duration::from_secs(30);

/// Since when nothing has happened to a cluster.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Calm {
    Busy,
    Since(Instant),
    /// It was ready when this process first saw it.
    Always,
}

impl Calm {
    pub fn set_busy(&mut self, is_busy: bool, now: Instant) {
        if is_busy {
            *self = Self::Busy;
        } else if *self == Self::Busy {
            *self = Self::Since(now);
        }
    }

    pub fn stir(&mut self, now: Instant) {
        if *self != Self::Busy {
            *self = Self::Since(now);
        }
    }

    /// How long a member may rest after a probe at `probed`: as long again as the calm had lasted by then.
    pub fn rest(self, probed: Instant, leads: bool) -> Option<Duration> {
        let longest = if leads { LEADERS_REST } else { LONGEST_REST };
        match self {
            Self::Busy => None,
            Self::Since(since) => {
                Some(probed.saturating_duration_since(since).min(longest)).filter(|it| *it >= SETTLE)
            }
            Self::Always => Some(longest),
        }
    }
}

/// Trouble with certificates counts, because only a connection from before one expired can still see the members.
pub fn is_busy(Plan { steps, status, .. }: &Plan) -> bool {
    let space = find_condition(&status.conditions, ConditionType::SpaceAvailable);
    let secured = find_condition(&status.conditions, ConditionType::Secured);
    !steps.is_empty()
        || status.step.is_some()
        || space.is_some_and(|it| it.reason == Reason::DiskFull.to_string())
        || secured.is_some_and(|it| {
            ![Reason::Valid, Reason::Plaintext].iter().any(|usual| it.reason == usual.to_string())
        })
}

/// The member has told everything, and a pulse would find nothing wrong with it.
pub fn may_rest(probe: &Probe) -> bool {
    // 3.4 answers a pulse with a write to its log.
    let reads_for_it = |status: &Status| status.version.is_some_and(|version| version.minor > 4);
    matches!(probe.contact, Contact::Reads(_))
        && probe.status.as_ref().is_some_and(|status| reads_for_it(status) && !status.learner)
        && probe.roster.is_some()
        && !probe.has_alarm()
}

/// Whether the other members should be looked at too. Ordinary traffic is no news, or nobody would ever rest.
pub fn is_news(before: &Probe, after: &Probe) -> bool {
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

    pub fn healthy(edit: impl FnOnce(&mut Status)) -> Probe {
        let mut status = Status {
            cluster: ClusterId(1),
            member: MemberId(2),
            leader: Some(MemberId(2)),
            learner: false,
            version: "3.5.0".parse().ok(),
            alarms: Vec::new(),
            accused: Vec::new(),
            store: Store { revision: 7, size: 1 << 20, in_use: 1 << 20, quota: Some(1 << 30) },
        };
        edit(&mut status);
        let contact = Contact::Reads(Read::Served);
        Probe { contact, status: Some(status), roster: Some(Vec::new()), ..Probe::default() }
    }

    #[test]
    fn rests_grow_with_the_calm_and_end_with_it() {
        let (start, mut calm) = (Instant::now(), Calm::Busy);
        let at = |seconds| start + Duration::from_secs(seconds);
        calm.stir(at(0));
        assert_eq!(calm.rest(at(100), false), None);
        calm.set_busy(false, at(100));
        calm.set_busy(false, at(104));
        let rests =
            [104, 105, 120, 1000].map(|probed| calm.rest(at(probed), false).map(|rest| rest.as_secs()));
        assert_eq!(rests, [None, Some(5), Some(20), Some(300)]);
        assert_eq!(calm.rest(at(1000), true), Some(LEADERS_REST));
        calm.stir(at(1001));
        assert_eq!(calm.rest(at(1000), false), None);
    }

    #[test]
    fn only_a_member_that_is_wholly_known_and_well_rests() {
        assert!(may_rest(&healthy(|_| {})));
        for probe in [
            healthy(|status| status.alarms.push(Alarm::NoSpace)),
            healthy(|status| status.learner = true),
            healthy(|status| status.version = "3.4.37".parse().ok()),
            Probe { roster: None, ..healthy(|_| {}) },
            Probe { status: None, ..healthy(|_| {}) },
            Probe { contact: Contact::Stalled, ..healthy(|_| {}) },
        ] {
            assert!(!may_rest(&probe), "{probe:?}");
        }
    }

    #[test]
    fn traffic_is_no_news_but_a_new_leader_or_fast_growth_is() {
        let is_news = |edit: fn(&mut Status)| is_news(&healthy(|_| {}), &healthy(edit));
        assert!(!is_news(|status| (status.store.revision, status.store.size) = (9000, 4 << 20)));
        assert!(is_news(|status| status.store.size = 40 << 20));
        assert!(is_news(|status| status.leader = Some(MemberId(3))));
    }
}
