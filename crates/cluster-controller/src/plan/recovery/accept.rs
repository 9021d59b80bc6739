//! Whether a request may run.

use kube::ResourceExt;
use quorate_core::metadata::{is_paused, is_terminating};
use quorate_core::recovery::{EtcdRecovery, Recovering, RecoveryPhase, RecoveryStage};
use quorate_core::{ConditionType, Reason, Record, external, find_condition, quorum};

use super::source;
use crate::messages::{MayLose, Objection, Rejection};
use crate::plan::facts::{Facts, recovery};

pub struct Request<'a> {
    pub object: &'a EtcdRecovery,
    /// What to carry out, or `None` while that cannot be decided yet.
    pub decision: Result<Option<Recovering>, Rejection>,
}

/// The oldest request that has been neither started nor refused.
pub fn next_request<'a>(facts: &Facts<'a>) -> Option<Request<'a>> {
    let is_started = |request: &EtcdRecovery| {
        request.phase() == RecoveryPhase::Running
            || facts.stored.recovery.as_ref().is_some_and(|it| it.is_for(request))
    };
    let waiting = facts.objects.open_requests().filter(|request| !is_started(request));
    let object = waiting.min_by_key(|request| &request.metadata.creation_timestamp)?;
    Some(Request { object, decision: decide(facts, object) })
}

fn decide(facts: &Facts, request: &EtcdRecovery) -> Result<Option<Recovering>, Rejection> {
    let (spec, stored) = (&request.spec, facts.stored);
    if facts.spec.is_external() {
        let directory = external::directory(facts.namespace, facts.name);
        return Err(Rejection::External { directory, config_map: external::config_map(facts.name) });
    }
    let (incarnation, token) = (stored.incarnation.unwrap_or_default(), stored.cluster_token.as_deref());
    if (incarnation, token) != (spec.incarnation, Some(&spec.cluster_token)) {
        let current = (incarnation, token.unwrap_or("nothing yet").into());
        let asked = (spec.incarnation, spec.cluster_token.clone());
        return Err(Rejection::OtherIncarnation { asked, current });
    }
    let runs =
        |it: &Recovering| it.stage != RecoveryStage::Growing && recovery::open_request(facts, it).is_some();
    match &stored.recovery {
        None if stored.cluster_id.is_none() => return Err(Rejection::NotFormed),
        Some(other) if runs(other) => return Err(Rejection::AnotherRuns(other.name.clone())),
        // That one is being cancelled.
        Some(other) if recovery::can_be_undone(other) => return Ok(None),
        _ if facts.replicas() == 0 => return Err(Rejection::NoReplicas),
        _ if is_paused(&facts.cluster.metadata) => return Err(Rejection::Paused),
        _ => {}
    }

    let chosen = match (&spec.from.snapshot, &spec.from.backup, needs_force(facts, request)) {
        _ if spec.from.volumes.is_some() => Some(source::volumes(facts)?),
        _ if facts.spec.storage.in_memory() => return Err(Rejection::InMemory),
        (.., Some(rejection)) => return Err(rejection),
        (Some(snapshot), ..) => Some(with_old_claims(facts, source::snapshot(facts, request, snapshot)?)),
        (_, Some(backup), _) => Some(with_old_claims(facts, source::backup(facts, request, backup)?)),
        _ => source::survivor(facts, request)?.map(|it| with_old_claims(facts, it)),
    };
    Ok(chosen.map(|mut recovery| {
        (recovery.name, recovery.uid) = (request.name_any(), request.uid().unwrap_or_default());
        recovery.generation = request.metadata.generation.unwrap_or_default();
        recovery
    }))
}

/// Why the old members may not be stopped for this request.
pub fn needs_force(facts: &Facts, request: &EtcdRecovery) -> Option<Rejection> {
    let (members, availability) = (&facts.members, facts.last_availability());
    let ready_pods = members.iter().filter(|member| member.is_pod_ready()).count();
    let objection = match availability {
        _ if request.spec.force => return None,
        _ if members.iter().any(|member| !member.is_broken()) && !recovery::is_outage(facts) => {
            Objection::HasQuorum
        }
        _ if facts.has_lost_all_members() && ready_pods >= quorum(members.len()) => Objection::PodsReady,
        Some(Reason::DiskFull) => Objection::DiskFull,
        Some(Reason::OutOfMemory) => Objection::OutOfMemory,
        Some(Reason::QuorumLost | Reason::AllMembersLost | Reason::Recovering) => return None,
        _ => {
            let available = find_condition(&facts.stored.conditions, ConditionType::Available);
            Objection::NotKnownLost(available.map_or("unknown", |it| &it.reason).into())
        }
    };
    Some(Rejection::NeedsForce(objection))
}

fn with_old_claims(facts: &Facts, mut recovery: Recovering) -> Recovering {
    let is_first = |meta| Record::read(meta).is_some_and(|it| Some(&it.member) == recovery.member.as_ref());
    let old = facts.objects.claims.iter().filter(|claim| !is_first(&claim.metadata));
    let (deleted, kept): (Vec<_>, Vec<_>) = old.partition(|claim| is_terminating(&claim.metadata));
    let warnings = deleted.iter().map(|claim| format!(" {}", MayLose::DeletedClaim(claim.name_any())));
    recovery.may_lose.extend(warnings);
    recovery.kept_claims = kept.iter().map(|claim| claim.name_any()).collect();
    recovery
}
