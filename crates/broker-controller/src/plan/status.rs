//! The status to publish with a plan.

use std::time::Duration;

use kube::Resource;
use quorate_core::broker::{BrokerStatus, Phase, Revision};
use quorate_core::metadata::is_terminating;
use quorate_core::{ConditionType, Notice, Reason, Truth, Verdict, pods, reason_of, truth_of};

use super::facts::{self, Facts, Identity, Liveness, Obstacle, kubelet, liveness, outdated, registration};
use super::step::{Plan, Work, no, unknown, yes};

/// The scheduler refuses a Pod for a moment while its claims bind.
const SCHEDULING_TIMEOUT: Duration = Duration::from_secs(30);
/// For this long after a condition changes, a Broker that is not stable is probed every second.
const FAST_PROBING: Duration = Duration::from_secs(120);

pub fn report(facts: &Facts, mut work: Work) -> Plan {
    if let Some((reason, message)) = facts.observed.failure.filter(|_| !work.chains.is_empty()) {
        work.verdict = no(reason, message);
        if facts.pod.is_none() && !facts.is_leaving() && facts.stored.pod_name.is_some() {
            work.phase = Some(Phase::Stuck);
        }
    }
    let mut verdicts = vec![
        (ConditionType::Ready, ready(facts)),
        (ConditionType::PodScheduled, scheduled(facts)),
        (ConditionType::StorageBound, facts::storage_state(facts)),
        (ConditionType::BrokerRegistered, registration(facts)),
        (ConditionType::ConfigSynced, synced(facts)),
    ];
    let final_phase = Some(facts.stored.phase).filter(|phase| *phase == Phase::Decommissioned);
    let phase = final_phase.or(work.phase).unwrap_or_else(|| infer_phase(facts, verdicts[0].1.reason));
    // Any objects with its names belong to somebody else, so they are not reported on.
    let absence = match &facts.obstacle {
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
    let notice = event(facts, phase, &stable);
    verdicts.extend([(ConditionType::Quiesced, work.verdict), (ConditionType::Stable, stable)]);

    let (mut status, generation) = (facts.stored.clone(), facts.broker.metadata.generation);
    let stamp = |(type_, verdict): (_, Verdict)| {
        verdict.stamp(type_, &facts.stored.conditions, generation, facts.observed.now)
    };
    status.conditions = verdicts.into_iter().map(stamp).collect();
    status.observed_generation = generation;
    status.phase = phase;
    status.checksum = Some(facts.checksum.clone());
    status.needs_grant = work.need;
    Plan { probe_period: probe_period(facts, &status), status, chains: work.chains, notice }
}

fn infer_phase(facts: &Facts, ready: Reason) -> Phase {
    let since = facts.pod.and_then(|pod| pod.metadata.creation_timestamp.as_ref());
    let is_overdue = since.is_some_and(|since| facts.has_passed(since, SCHEDULING_TIMEOUT));
    let is_starting = matches!(ready, Reason::PodPending | Reason::PodTerminating | Reason::Unschedulable);
    if ready == Reason::PodFailing || (ready == Reason::Unschedulable && is_overdue) {
        Phase::Stuck
    } else if is_starting || facts.expected_id().is_none() {
        Phase::Provisioning
    } else {
        Phase::Running
    }
}

fn ready(facts: &Facts) -> Verdict {
    let Some(pod) = facts.pod else { return no(Reason::PodPending, "There is no Pod") };
    match liveness(facts) {
        _ if is_terminating(pod.meta()) => no(Reason::PodTerminating, "The Pod is terminating"),
        Liveness::Unknown(error) => {
            unknown(error.reason, format!("The broker may be alive, but {}", error.message))
        }
        Liveness::Down => match (kubelet::failure(pod), kubelet::unschedulable(pod)) {
            (Some(failure), _) => no(Reason::PodFailing, failure),
            (None, Some(why)) => no(Reason::Unschedulable, why),
            (None, None) if pods::is_ready(pod) && facts.own().is_err() => {
                no(Reason::Unreachable, "The broker does not answer, and the others report it as down")
            }
            (None, None) => no(Reason::PodPending, "The broker has not started, or has not joined yet"),
        },
        Liveness::Up(own) if !own.knows_leader => {
            no(Reason::QuorumLost, format!("Node {} answers, but knows of no controller leader", own.id))
        }
        Liveness::Up(_) => match facts.identity {
            Identity::Member(id) if !facts.member(id).is_some_and(|member| member.is_live()) => {
                no(Reason::Unreachable, format!("Node {id} answers, but the others do not hear from it"))
            }
            Identity::Member(id) if !pods::is_ready(pod) => {
                no(Reason::PodPending, format!("Node {id} answers, but its Pod is not ready"))
            }
            Identity::Member(id) => yes(Reason::Running, format!("Node {id} serves")),
            Identity::Changed { .. }
            | Identity::Removed(_)
            | Identity::Ambiguous(_)
            | Identity::Absent(_)
            | Identity::Unknown(_) => registration(facts),
        },
    }
}

fn scheduled(facts: &Facts) -> Verdict {
    let Some(pod) = facts.pod else { return no(Reason::PodPending, "There is no Pod") };
    match (kubelet::node(pod), kubelet::unschedulable(pod)) {
        (Some(node), _) => yes(Reason::Scheduled, format!("The Pod is on the node {node}")),
        _ if facts.claims().any(|claim| facts.stranded(claim).is_some()) => {
            no(Reason::NodeGone, "A volume is on a node that no longer exists")
        }
        (None, Some(why)) => no(Reason::Unschedulable, why),
        (None, None) => no(Reason::PodPending, "Waiting for the scheduler"),
    }
}

fn synced(facts: &Facts) -> Verdict {
    match (facts.pod.map(|pod| Revision::read(pod.meta())), outdated(facts)) {
        (_, Some(what)) => {
            no(Reason::PodOutdated, format!("The {what} has changed since the Pod was created"))
        }
        (Some(Some(_)), None) => yes(Reason::PodCurrent, "The Pod matches the spec"),
        (Some(None), None) => unknown(Reason::Adopting, "The Pod has not been adopted"),
        (None, None) => unknown(Reason::PodPending, "There is no Pod"),
    }
}

fn event(facts: &Facts, phase: Phase, stable: &Verdict) -> Option<Notice> {
    use Reason::{ClaimPending, PodPending, PodTerminating, Terminating, Updating};

    let is_new = reason_of(&facts.stored.conditions, ConditionType::Stable) != Some(stable.reason);
    let is_routine =
        matches!(stable.reason, ClaimPending | PodPending | PodTerminating | Terminating | Updating);
    let is_stuck = phase == Phase::Stuck && stable.reason != Reason::Rolling;
    let warning = is_stuck || stable.reason == Reason::DecommissionBlocked;
    (is_new && !is_routine).then(|| stable.notice(warning))
}

fn probe_period(facts: &Facts, status: &BrokerStatus) -> Duration {
    let is = |type_| truth_of(&status.conditions, type_) == Truth::True;
    let is_recent =
        status.conditions.iter().any(|c| !facts.has_passed(&c.last_transition_time, FAST_PROBING));

    let only_waits = is(ConditionType::Ready) && status.needs_grant.is_some();
    if status.phase == Phase::Decommissioned && status.pod_name.is_none() {
        return Duration::from_secs(60);
    }
    let is_busy =
        !is(ConditionType::Stable) && (facts::check_grant(facts).is_ok() || (is_recent && !only_waits));
    Duration::from_secs(if is_busy { 1 } else { 5 })
}
