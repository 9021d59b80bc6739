//! Recreates an outdated Pod, given a grant: drain the broker, delete the Pod, and end maintenance mode
//! afterwards. A Pod that somebody else deletes is drained too, for as long as its `preStop` hook keeps it running.

use std::time::Duration;

use quorate_core::{
    ConditionExt, ConditionType, Reason, broker::Need, find_condition, metadata::is_terminating,
};
use quorate_redpanda::Membership;

use super::facts::{Facts, Liveness, check_grant, has_pre_stop_hook, liveness, new_pod, outdated};
use super::step::{Call, Step, Work, remove};
use crate::observations::OwnAnswer;

/// Far longer than an election takes.
const LEADERLESS_TIMEOUT: Duration = Duration::from_secs(30);

pub fn restart(facts: &Facts) -> Option<Work> {
    let (pod, what) = (facts.pod?, outdated(facts)?);
    let state = match liveness(facts) {
        Liveness::Up(own) if !own.knows_leader && has_long_been_unready(facts) => Liveness::Down,
        other @ (Liveness::Up(_) | Liveness::Down | Liveness::Unknown(_)) => other,
    };
    let need = if matches!(state, Liveness::Down) { Need::Broken } else { Need::Outdated };
    if let Err(why) = check_grant(facts) {
        return Some(Work::new(Reason::WaitingForGrant, format!("The {what} has changed. {why}")).need(need));
    }
    let wait = match state {
        Liveness::Down => None,
        Liveness::Up(own) => drain(facts, own),
        Liveness::Unknown(error) => {
            Some(Work::new(error.reason, format!("Cannot drain the broker: {}", error.message)))
        }
    };
    let delete = || {
        let message = format!("Deleting the Pod, because the {what} has changed");
        Work::new(Reason::Rolling, message).chain(remove(pod).map(Step::Pod))
    };
    let mut work = wait.unwrap_or_else(delete).need(need);
    // Do not touch the running Pod if the API server would refuse the new one.
    for chain in &mut work.chains {
        chain.insert(0, Step::DryRun(Box::new(new_pod(facts)?)));
    }
    Some(work)
}

/// Whether the Pod was deleted or evicted, and its `preStop` hook may still be keeping the broker running.
fn is_stopping(facts: &Facts) -> bool {
    facts.held_pod().is_some_and(|pod| {
        let deadline = pod.metadata.deletion_timestamp.as_ref();
        deadline.is_some_and(|deadline| facts.observed.now < deadline.0) && has_pre_stop_hook(pod)
    })
}

/// This needs no grant, because the broker stops in any case.
pub fn drain_deleted_pod(facts: &Facts) -> Option<Work> {
    let own = facts.own().ok().filter(|own| own.is_ready && Some(own.id) == facts.expected_id());
    let work = drain(facts, own.filter(|_| is_stopping(facts) && !facts.has_lost_a_claim())?)?;
    (!work.chains.is_empty()).then_some(work)
}

/// Without a controller leader no drain can start, and the new template may be the fix.
fn has_long_been_unready(facts: &Facts) -> bool {
    find_condition(&facts.stored.conditions, ConditionType::Ready).is_some_and(|ready| {
        !ready.is_true() && facts.has_passed(&ready.last_transition_time, LEADERLESS_TIMEOUT)
    })
}

/// Returns `None` once the Pod may be deleted.
fn drain(facts: &Facts, own: &OwnAnswer) -> Option<Work> {
    let (node, members) = (own.id, facts.members());
    let draining = |message: String| Work::new(Reason::Draining, message);
    let wait = |message| Some(draining(message));
    if let Err(error) = facts.checked_cluster() {
        return wait(format!("Cannot drain node {node}: {}", error.message));
    }
    let Some(member) = facts.member(node) else {
        // A node that has just joined may not be listed yet. One that was removed leads nothing.
        return facts.expected_id().is_none().then(|| draining("Waiting for the broker to register".into()));
    };
    if members.len() == 1 || (member.in_maintenance() && own.is_drained) {
        return None;
    }
    if member.in_maintenance() {
        return wait(format!("Node {node} is handing over its leaderships"));
    }
    if let Some(other) = members.iter().find(|member| member.in_maintenance()) {
        return wait(format!("Waiting for node {} to leave maintenance mode", other.node_id));
    }
    let save = match facts.stored.maintenance_node_id {
        None => Some(facts.save_status(|status| status.maintenance_node_id = Some(node))),
        Some(recorded) if recorded == node => None,
        Some(other) => return wait(format!("Taking node {other} out of maintenance mode")),
    };
    let steps = save.into_iter().chain([Step::Admin(Call::EnterMaintenance, node)]);
    Some(draining(format!("Putting node {node} in maintenance mode")).chain(steps))
}

/// Only one broker can be in maintenance mode, so it is kept only while a restart needs it. Status is cleared
/// only after the call, because the member list may be stale.
pub fn leave_maintenance(facts: &Facts) -> Vec<Step> {
    let Some(node) = facts.stored.maintenance_node_id.filter(|_| facts.cluster().is_some()) else {
        return Vec::new();
    };
    let is_over = matches!(liveness(facts), Liveness::Up(own) if own.id != node || outdated(facts).is_none());
    let is_needed = !is_over
        && check_grant(facts).is_ok()
        && facts.desired.is_ok()
        && facts.obstacle.is_none()
        && facts.expected_id().is_some()
        && !facts.is_leaving()
        && !facts.has_lost_a_claim()
        && !is_terminating(&facts.broker.metadata);
    if is_needed || (is_stopping(facts) && !is_terminating(&facts.broker.metadata)) {
        return Vec::new();
    }
    let forget = facts.save_status(|status| status.maintenance_node_id = None);
    vec![Step::Admin(Call::LeaveMaintenance, node), forget]
}

/// Reports the end of a restart, or maintenance or a decommission that somebody else started.
pub fn maintenance(facts: &Facts) -> Option<Work> {
    if let Some(node) = facts.stored.maintenance_node_id {
        let message = format!("Node {node} leaves maintenance mode once it is back, or the grant expires");
        return Some(Work::new(Reason::Rolling, message));
    }
    let member = facts.member(facts.stored.node_id?)?;
    let (reason, what) = match member.membership_status {
        Membership::Draining => (Reason::Decommissioning, "is being decommissioned"),
        _ if member.in_maintenance() => (Reason::InMaintenance, "was put in maintenance mode"),
        Membership::Active | Membership::Unknown => return None,
    };
    let message = format!("Node {} {what} by somebody else. Quorate does not undo that", member.node_id);
    Some(Work::new(reason, message))
}
