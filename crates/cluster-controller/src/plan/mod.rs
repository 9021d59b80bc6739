//! Every choice that the cluster controller makes, as a pure function of its [`Observations`].
//!
//! Imports point down this list, and the policies do not import each other:
//!
//! 1. `order`: which policy goes first. `status`: the conditions.
//! 2. The policies: `bootstrap`, `deletion`, `external`, `maintenance`, `membership`, `recovery`, `resources`,
//!    `roll` and `security`.
//! 3. `slot`: the disruption slot. `steps`: steps that several policies take.
//! 4. `facts`.
//! 5. `step`: what the driver can be told to do.

mod bootstrap;
mod deletion;
mod external;
pub mod facts;
mod maintenance;
mod membership;
mod order;
mod recovery;
mod resources;
mod roll;
mod security;
mod slot;
mod status;
mod step;
mod steps;

use facts::{Facts, Member, evidence, safety, space};
use quorate_core::{ConditionType, Reason, RollState, metadata::is_paused, reason_of};
use quorate_etcd::Alarm;
use quorate_lifecycle::{Freshness, TICK};
use step::Activity;
pub use step::{Call, Plan, STOP_GRACE_SECONDS, Step};

use crate::{messages::Cluster, observations::Observations};

pub fn plan(observations: Observations) -> Plan {
    let facts = &facts::derive(observations);
    if facts.freshness == Freshness::InitialSync && !facts.has_lost_all_members() {
        return Plan::unchanged(facts.stored.clone(), Vec::new());
    }
    let request = recovery::next_request(facts);
    let mut activity = order::decide(facts, request.as_ref());
    let mut steps = activity.as_mut().map(|activity| std::mem::take(&mut activity.steps)).unwrap_or_default();
    if !activity.as_ref().is_some_and(stops_everything) {
        add_routine_steps(facts, &mut activity, &mut steps);
    }
    if is_paused(&facts.cluster.metadata) {
        steps.clear();
    }
    // These go on in a pause: cancelling a job changes no member, and a deletion must not wait.
    if !steps.iter().any(|step| matches!(step, Step::CancelJob(_))) {
        steps.extend(maintenance::cancel_unneeded_job(facts, activity.as_ref()));
    }
    let deletion = deletion::steps(facts);
    if !deletion.is_empty() {
        activity.get_or_insert_with(|| Activity::new(Reason::Updating, Cluster::ApplyingDeletionPolicy));
        steps.extend(deletion);
    }

    let is_idle = activity.is_none();
    let mut plan = status::report(facts, activity, steps);
    plan.steps.extend(recovery::update_requests(facts, request.as_ref(), &plan.status));
    let is_rolling = plan.status.roll == Some(RollState::Started);
    let tick = (plan.status.step.is_some() || is_rolling || has_timer(facts)).then_some(TICK);
    let window = plan.status.deferred.as_ref().and_then(|it| it.until.as_ref());
    let window = window.map(|opens| opens.0.duration_since(facts.now).unsigned_abs());
    plan.again_in =
        [tick, window, slot::grace_left(facts), facts.security.again_in].into_iter().flatten().min();
    plan.is_settled = is_idle
        && plan.steps.is_empty()
        && plan.status.roll.is_none()
        && facts.security.note.is_none()
        && facts.members.iter().all(|member| member.is_serving() && !space::is_backing_off(facts, member));
    plan
}

/// Whether the members must be probed in full every second.
///
/// That includes any problem with certificates: after one expires, only an open connection still reaches a member.
pub fn is_busy(Plan { steps, status, .. }: &Plan) -> bool {
    let reason = |type_| reason_of(&status.conditions, type_);
    !steps.is_empty()
        || status.step.is_some()
        || reason(ConditionType::SpaceAvailable) == Some(Reason::DiskFull)
        || !matches!(
            reason(ConditionType::Secured),
            None | Some(Reason::Valid | Reason::Plaintext | Reason::RotatingCA)
        )
}

/// These run beside any activity, and show in status only if they fail.
fn add_routine_steps(facts: &Facts, activity: &mut Option<Activity>, steps: &mut Vec<Step>) {
    // A drained member goes back into the client Service before anything else happens.
    if let Some(undrain) = slot::undrain(facts, activity.as_ref()) {
        steps.clone_from(&undrain.steps);
        activity.get_or_insert(undrain);
    }
    steps.extend(maintenance::add_volume_monitors(facts));
    let needs_nodes = facts.placement.is_none() && evidence::is_watching_nodes(facts);
    steps.extend((needs_nodes || facts::placement::lacks_zones(facts)).then_some(Step::LookUpNodes));
    steps.extend(roll::urgent_snapshot(facts).filter(|step| !steps.contains(step)));
    steps.extend(facts.security.steps.iter().cloned().map(Step::Pki));
    if facts.failure.is_some() && !steps.is_empty() {
        activity.get_or_insert_with(|| Activity::new(Reason::Updating, Cluster::UpdatingSecrets));
    }
}

/// In these states nothing may change, or the Secrets may be another cluster's.
fn stops_everything(activity: &Activity) -> bool {
    use Reason::{
        Adopting, AllMembersLost, ExistingDataFound, InvalidObject, Terminating, WaitingForCleanup,
    };
    [Terminating, Adopting, AllMembersLost, InvalidObject, WaitingForCleanup, ExistingDataFound]
        .contains(&activity.reason)
}

/// Whether some wait runs on the clock even while there is no step, or the step is blocked.
fn has_timer(facts: &Facts) -> bool {
    let is_recovering = facts.stored.recovery.is_some() || facts.objects.open_requests().next().is_some();
    let is_restoring = facts.stored.restored_from.is_some() && facts.stored.cluster_id.is_none();
    let has_grace_period = |member: &Member| {
        member.keeps_failing()
            || member.is_unscheduled()
            || (member.is_adopted() && !member.is_pod_ready())
            || safety::is_in_grace_period(facts, member)
    };
    is_recovering
        || is_restoring
        || evidence::is_watching_nodes(facts)
        || facts.has_alarm(Alarm::NoSpace)
        || facts.members.iter().any(has_grace_period)
}
