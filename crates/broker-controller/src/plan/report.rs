//! The status that goes with a plan.

use std::time::Duration;

use kube::Resource;
use quorate_core::{
    ConditionType, Reason, Truth, Verdict,
    broker::{BrokerStatus, Phase, Revision},
    find_condition,
    metadata::is_terminating,
    pods,
};
use quorate_runtime::Notice;

use super::{Identity, Obstacle, Plan, Planner, Service, Work, kubelet, no, yes};

/// The scheduler refuses a Pod for a moment while its claims bind.
const SCHEDULING: Duration = Duration::from_secs(30);
/// For so long after its last change a Broker that is not stable is watched closely.
const EVENTFUL: Duration = Duration::from_secs(120);

impl Planner<'_> {
    pub(super) fn report(&self, mut work: Work) -> Plan {
        if let Some((reason, message)) = self.world.failure.filter(|_| !work.chains.is_empty()) {
            work.verdict = no(reason, message);
            if self.pod.is_none() && !self.is_leaving() && self.stored.pod_name.is_some() {
                work.phase = Some(Phase::Stuck);
            }
        }
        let mut verdicts = vec![
            (ConditionType::Ready, self.ready()),
            (ConditionType::PodScheduled, self.scheduled()),
            (ConditionType::StorageBound, self.storage()),
            (ConditionType::BrokerRegistered, self.registered()),
            (ConditionType::ConfigSynced, self.synced()),
        ];
        let phase = match self.stored.phase {
            Phase::Decommissioned => Phase::Decommissioned,
            _ => work.phase.unwrap_or_else(|| self.phase(&verdicts[0].1)),
        };
        // Whatever has the names now is not this Broker's to describe.
        let absence = match &self.obstacle {
            _ if phase == Phase::Decommissioned => {
                Some(no(Reason::Decommissioned, "The broker has left the cluster"))
            }
            Some(Obstacle::Conflict(message)) => Some(no(Reason::NameConflict, message)),
            _ => None,
        };
        if let Some(absence) = absence {
            verdicts.iter_mut().for_each(|(_, verdict)| *verdict = absence.clone());
        }
        let mut all = std::iter::once(&work.verdict).chain(verdicts.iter().map(|(_, verdict)| verdict));
        let stable = match all.find(|verdict| verdict.truth != Truth::True) {
            Some(first) => Verdict { truth: Truth::False, ..first.clone() },
            None => yes(Reason::Reconciled, "The broker serves, and matches its spec"),
        };
        let notice = self.notice(phase, &stable);
        verdicts.extend([(ConditionType::Quiesced, work.verdict), (ConditionType::Stable, stable)]);

        let (mut status, generation) = (self.stored.clone(), self.broker.metadata.generation);
        let stamp = |(type_, verdict): (_, Verdict)| {
            verdict.stamp(type_, &self.stored.conditions, generation, self.world.now)
        };
        status.conditions = verdicts.into_iter().map(stamp).collect();
        status.observed_generation = generation;
        status.phase = phase;
        status.checksum = Some(self.checksum.clone());
        status.needs_grant = work.need;
        Plan { poll: self.poll(&status), status, chains: work.chains, notice }
    }

    fn phase(&self, ready: &Verdict) -> Phase {
        let since = self.pod.and_then(|pod| pod.metadata.creation_timestamp.as_ref());
        match ready.reason {
            Reason::PodFailing => Phase::Stuck,
            Reason::Unschedulable if since.is_some_and(|since| self.has_passed(since, SCHEDULING)) => {
                Phase::Stuck
            }
            Reason::PodPending | Reason::PodTerminating | Reason::Unschedulable => Phase::Provisioning,
            _ if self.expected_id().is_some() => Phase::Running,
            _ => Phase::Provisioning,
        }
    }

    fn ready(&self) -> Verdict {
        let Some(pod) = self.pod else { return no(Reason::PodPending, "There is no Pod") };
        match self.service() {
            _ if is_terminating(pod.meta()) => no(Reason::PodTerminating, "The Pod is terminating"),
            Service::Unknown(silence) => Verdict::new(
                Truth::Unknown,
                silence.reason,
                format!("The broker may be alive, but {}", silence.message),
            ),
            Service::Down => match (kubelet::failure(pod), kubelet::unschedulable(pod)) {
                (Some(failure), _) => no(Reason::PodFailing, failure),
                (None, Some(why)) => no(Reason::Unschedulable, why),
                (None, None) if pods::is_ready(pod) && self.own().is_err() => {
                    no(Reason::Unreachable, "The broker does not answer, and the others take it for dead")
                }
                (None, None) => no(Reason::PodPending, "The broker has not started, or has not joined yet"),
            },
            Service::Up(own) if !own.knows_leader => {
                no(Reason::QuorumLost, format!("Node {} answers, but knows of no controller leader", own.id))
            }
            Service::Up(_) => match self.identity {
                Identity::Member(id) if !self.member(id).is_some_and(|member| member.is_live()) => {
                    no(Reason::Unreachable, format!("Node {id} answers, but the others do not hear from it"))
                }
                Identity::Member(id) if !pods::is_ready(pod) => {
                    no(Reason::PodPending, format!("Node {id} answers, but its Pod is not ready"))
                }
                Identity::Member(id) => yes(Reason::Running, format!("Node {id} serves")),
                _ => self.registered(),
            },
        }
    }

    fn scheduled(&self) -> Verdict {
        let Some(pod) = self.pod else { return no(Reason::PodPending, "There is no Pod") };
        match (kubelet::node(pod), kubelet::unschedulable(pod)) {
            (Some(node), _) => yes(Reason::Scheduled, format!("The Pod is on the node {node}")),
            _ if self.claims().any(|claim| self.stranded(claim).is_some()) => {
                no(Reason::NodeGone, "A volume is on a node that no longer exists")
            }
            (None, Some(why)) => no(Reason::Unschedulable, why),
            (None, None) => no(Reason::PodPending, "Waiting for the scheduler"),
        }
    }

    fn synced(&self) -> Verdict {
        match (self.pod.map(|pod| Revision::read(pod.meta())), self.outdated()) {
            (_, Some(what)) => {
                no(Reason::PodOutdated, format!("The {what} has changed since the Pod was made"))
            }
            (Some(Some(_)), None) => yes(Reason::PodCurrent, "The Pod matches the spec"),
            (Some(None), None) => {
                Verdict::new(Truth::Unknown, Reason::Adopting, "The Pod has not been adopted")
            }
            (None, None) => Verdict::new(Truth::Unknown, Reason::PodPending, "There is no Pod"),
        }
    }

    fn notice(&self, phase: Phase, stable: &Verdict) -> Option<Notice> {
        use Reason::{ClaimPending, PodPending, PodTerminating, Terminating, Updating};
        let before = find_condition(&self.stored.conditions, ConditionType::Stable);
        let is_news = before.is_none_or(|before| before.reason != stable.reason.to_string());
        let is_routine =
            matches!(stable.reason, ClaimPending | PodPending | PodTerminating | Terminating | Updating);
        let is_stuck = phase == Phase::Stuck && stable.reason != Reason::Rolling;
        let warning = is_stuck || stable.reason == Reason::DecommissionBlocked;
        (is_news && !is_routine).then(|| Notice {
            warning,
            reason: stable.reason,
            note: stable.message.clone(),
        })
    }

    fn poll(&self, status: &BrokerStatus) -> Duration {
        let condition = |type_| find_condition(&status.conditions, type_);
        let is_recent = status.conditions.iter().any(|c| !self.has_passed(&c.last_transition_time, EVENTFUL));
        let is_stable = condition(ConditionType::Stable).is_some_and(|stable| stable.status == "True");
        let is_ready = condition(ConditionType::Ready).is_some_and(|ready| ready.status == "True");
        let only_waits = is_ready && status.needs_grant.is_some();
        Duration::from_secs(match status.phase {
            Phase::Decommissioned if status.pod_name.is_none() => 60,
            _ if is_stable => 5,
            _ if self.grant().is_ok() || (is_recent && !only_waits) => 1,
            _ => 5,
        })
    }
}
