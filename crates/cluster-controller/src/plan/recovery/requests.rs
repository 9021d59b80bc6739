//! The status of each `EtcdRecovery`.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use quorate_core::recovery::{EtcdRecovery, Recovering, RecoveryPhase, RecoveryStage};
use quorate_core::{
    ConditionExt, ConditionType, EtcdClusterStatus, Notice, Reason, Truth, Verdict, find_condition, named,
    truth_of,
};

use super::accept::{self, Request};
use crate::messages::RecoveryEnd;
use crate::plan::facts::{Facts, provisioned};
use crate::plan::step::Step;

/// `cluster` is the status that is about to be published.
pub fn update_requests(facts: &Facts, next: Option<&Request>, cluster: &EtcdClusterStatus) -> Vec<Step> {
    let step = |request: &EtcdRecovery| {
        let recovery = facts.stored.recovery.as_ref().filter(|recovery| recovery.is_for(request));
        let (phase, message) = match (recovery, next) {
            (Some(recovery), _) => progress(facts, request, recovery, cluster),
            (None, _) if request.phase() == RecoveryPhase::Running => {
                (RecoveryPhase::Failed, RecoveryEnd::Interrupted.to_string())
            }
            (None, Some(Request { object, decision: Err(rejection) }))
                if object.metadata.name == request.metadata.name =>
            {
                (RecoveryPhase::Refused, rejection.to_string())
            }
            (None, _) => return None,
        };
        update(facts, request, recovery, phase, message)
    };
    facts.objects.open_requests().filter_map(step).collect()
}

fn progress(
    facts: &Facts,
    request: &EtcdRecovery,
    recovery: &Recovering,
    cluster: &EtcdClusterStatus,
) -> (RecoveryPhase, String) {
    if let Some(cause) = restore_failure(facts, request, recovery) {
        return (RecoveryPhase::Failed, RecoveryEnd::Failed(&cause).to_string());
    }
    let (ready, wanted) = (cluster.ready_members, facts.spec.replicas);
    let is_available = truth_of(&cluster.conditions, ConditionType::Available) == Truth::True;
    if recovery.stage == RecoveryStage::Growing && is_available && ready >= wanted {
        return (RecoveryPhase::Complete, RecoveryEnd::Complete { ready, wanted }.to_string());
    }
    let condition = |type_| find_condition(&cluster.conditions, type_);
    let step = condition(ConditionType::Progressing).filter(|it| !it.has_reason(Reason::Reconciled));
    let summary = step.or(condition(ConditionType::Ready)).and_then(|it| it.message.lines().next());
    (RecoveryPhase::Running, summary.unwrap_or_default().into())
}

/// Why a restore that has not stopped the old members for good is given up.
fn restore_failure(facts: &Facts, request: &EtcdRecovery, recovery: &Recovering) -> Option<String> {
    let is_restoring = recovery.stage == RecoveryStage::Seeding && recovery.is_restore();
    let name = recovery.member.as_ref().filter(|_| is_restoring)?;
    // Repairs and backups wait meanwhile, so a fetch is not retried for ever.
    let started = request.status.as_ref().and_then(|status| status.started_at.as_ref());
    let is_late =
        started.is_some_and(|time| facts.seconds_since(time.0) > facts.spec.progress_deadline_seconds.into());
    let condition = named(&facts.objects.members, name).and_then(provisioned);
    let fatal = condition.filter(|it| {
        it.has_reason(Reason::SnapshotInvalid) || (is_late && it.has_reason(Reason::RestoreFailed))
    });
    let objection = || accept::needs_force(facts, request).map(|it| it.to_string());
    fatal.map(|it| it.message.clone()).or_else(objection)
}

fn update(
    facts: &Facts,
    request: &EtcdRecovery,
    recovery: Option<&Recovering>,
    phase: RecoveryPhase,
    message: String,
) -> Option<Step> {
    let (generation, now) = (request.metadata.generation, facts.now);
    let (truth, reason, warning) = match phase {
        RecoveryPhase::Pending | RecoveryPhase::Running => (Truth::False, Reason::Recovering, false),
        RecoveryPhase::Complete => (Truth::True, Reason::Recovered, false),
        RecoveryPhase::Refused => (Truth::False, Reason::RecoveryRefused, true),
        RecoveryPhase::Failed => (Truth::False, Reason::RecoveryFailed, true),
    };
    let verdict = Verdict::new(truth, reason, message);
    // The status of an earlier generation does not apply to this one.
    let mut status =
        request.status.clone().filter(|it| it.observed_generation == generation).unwrap_or_default();
    (status.observed_generation, status.phase, status.message) = (generation, phase, verdict.message.clone());
    status.conditions = vec![verdict.stamp(ConditionType::Ready, &status.conditions, generation, now)];
    status.finished_at = (phase != RecoveryPhase::Running).then_some(Time(now));
    if let Some(recovery) = recovery {
        status.started_at.get_or_insert(Time(now));
        status.may_lose = Some(recovery.may_lose.clone());
        status.member.clone_from(&recovery.member);
        status.kept_claims.clone_from(&recovery.kept_claims);
    }
    let note = match recovery.filter(|_| phase == RecoveryPhase::Running) {
        Some(recovery) => format!("May lose: {}", recovery.may_lose),
        None => status.message.clone(),
    };
    let notice = (request.phase() != phase).then_some(Notice { warning, reason, note });
    (request.status.as_ref() != Some(&status)).then(|| Step::RecoveryStatus {
        request: Box::new(request.clone()),
        status: Box::new(status),
        notice,
    })
}
