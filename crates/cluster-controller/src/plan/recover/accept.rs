//! Whether a request may run, and from what.

use kube::ResourceExt;
use quorate_core::{
    ConditionType, Reason, Record,
    budget::{self, ETCD_QUOTA, MIB},
    find_condition,
    metadata::{is_paused, is_terminating},
    names, quorum,
    recovery::{EtcdRecovery, FromSnapshot, Recovering, RecoveryStage, Seed},
    snapshot::SnapshotPhase,
};

use super::{advice, answer};
use crate::{
    plan::{Step, evidence, seat::Seat, view::View},
    world::{Contact, named},
};

/// How long a member whose port is open may take to say how much data it has.
const PATIENCE_SECONDS: i64 = 10;

/// Why not, or what to carry out, or neither while that cannot be said yet.
type Outcome = Result<Option<Recovering>, String>;

/// A request's name, and what is to become of it.
pub type Judged = (String, Outcome);

/// The oldest request that has had no answer.
pub fn first(view: &View) -> Option<Judged> {
    let waiting = view.world.objects.requests.iter().filter(|request| answer::is_waiting(view, request));
    let request = waiting.min_by_key(|request| &request.metadata.creation_timestamp)?;
    Some((request.name_any(), judge(view, request)))
}

pub fn store(view: &View, mut recovering: Recovering) -> Option<Step> {
    let is_unfinished =
        |it: &Recovering| matches!(it.stage, RecoveryStage::Seeding | RecoveryStage::Starting);
    recovering.displaced = view.stored.recovery.clone().filter(is_unfinished).map(Into::into);
    view.record(|status| {
        if recovering.stage == RecoveryStage::Rebuilding {
            status.incarnation = Some(view.next_identity().incarnation);
        }
        status.next_serial = Some(view.next_serial().saturating_add(super::is_restore(&recovering).into()));
        status.recovery = Some(recovering);
    })
}

fn judge(view: &View, request: &EtcdRecovery) -> Outcome {
    let (spec, stored) = (&request.spec, &view.stored);
    if view.spec.is_external() {
        return Err(advice::by_hand(view));
    }
    let (token, incarnation) = (stored.cluster_token.as_deref(), stored.incarnation.unwrap_or_default());
    if token != Some(&spec.cluster_token) || incarnation != spec.incarnation {
        return Err(format!(
            "It is for incarnation {} of {}, and the cluster is in incarnation {incarnation} of {}. A recovery runs \
             once, so this one has run already or was meant for another cluster",
            spec.incarnation,
            spec.cluster_token,
            token.unwrap_or("nothing yet"),
        ));
    }
    match &stored.recovery {
        None if stored.cluster_id.is_none() => return Err("The cluster has not formed yet".into()),
        Some(other) if other.stage != RecoveryStage::Growing && answer::open(view, other).is_some() => {
            return Err(format!(
                "The EtcdRecovery {} is under way. Delete it to make room for another",
                other.name
            ));
        }
        // That one is being called off.
        Some(other) if super::can_be_undone(other) => return Ok(None),
        _ => {}
    }
    if view.spec.replicas == 0 {
        return Err("The cluster has no replicas; raise them first".into());
    }
    if is_paused(&view.world.cluster.metadata) {
        return Err(format!("The cluster is paused; remove {} first", names::PAUSED));
    }

    let mut recovering = Recovering::default();
    (recovering.name, recovering.uid) = (request.name_any(), request.uid().unwrap_or_default());
    recovering.generation = request.metadata.generation.unwrap_or_default();
    if spec.from.volumes.is_some() {
        return from_volumes(view, recovering).map(Some);
    }
    if view.spec.storage.in_memory() {
        return Err("With storage.medium Memory there is no volume to start a new cluster on".into());
    }
    objection(view, request).map_or(Ok(()), Err)?;
    if let Some(snapshot) = &spec.from.snapshot {
        from_snapshot(view, snapshot, &mut recovering)?;
    } else {
        let Some(survivor) = survivor(view, request)? else { return Ok(None) };
        from_survivor(view, survivor, &mut recovering);
    }
    list_claims(view, &mut recovering);
    Ok(Some(recovering))
}

/// Why the old members may not be stopped.
pub fn objection(view: &View, request: &EtcdRecovery) -> Option<String> {
    let available = find_condition(&view.stored.conditions, ConditionType::Available);
    let is_lost = [Reason::QuorumLost, Reason::AllMembersLost, Reason::Recovering]
        .iter()
        .any(|reason| available.is_some_and(|it| it.reason == reason.to_string()));
    let alive = view.seats.iter().filter(|seat| seat.looks_alive()).count();
    let state = if view.seats.iter().any(|seat| !seat.is_broken()) && !super::is_outage(view) {
        "The cluster has a quorum".into()
    } else if view.has_lost_all_members() && alive >= quorum(view.seats.len()) {
        "The surviving Pods are ready, so they may have a quorum; from.volumes would lose nothing".into()
    } else if available.is_some_and(|it| it.reason == Reason::DiskFull.to_string()) {
        "The members' volumes are full, and raising spec.storage.size would lose nothing".into()
    } else if available.is_some_and(|it| it.reason == Reason::OutOfMemory.to_string()) {
        "The members ran out of memory, and giving them more in spec.resources would lose nothing".into()
    } else if !is_lost {
        format!("The cluster is {}, so it may have a quorum", available.map_or("unknown", |it| &it.reason))
    } else {
        return None;
    };
    let message =
        format!("{state}. This recovery can lose acknowledged writes; set spec.force to run it even so");
    (!request.spec.force).then_some(message)
}

fn from_volumes(view: &View, mut recovering: Recovering) -> Result<Recovering, String> {
    if !view.has_lost_all_members() {
        return Err("The cluster has its member objects, so there is nothing to rebuild".into());
    }
    if view.seats.is_empty() {
        return Err("No Pod or claim of this incarnation has survived; recover from a snapshot".into());
    }
    recovering.may_lose = "Nothing: every member carries on with its own data".into();
    Ok(recovering)
}

fn from_snapshot(view: &View, from: &FromSnapshot, recovering: &mut Recovering) -> Result<(), String> {
    let mut seed = Seed::default();
    seed.snapshot.clone_from(&from.source);
    let mut since = String::new();
    if let Some(name) = &from.name {
        let snapshot = named(&view.world.objects.snapshots, name)
            .ok_or_else(|| format!("The EtcdSnapshot {name} does not exist"))?;
        let status = snapshot.status.as_ref().filter(|status| status.phase == SnapshotPhase::Complete);
        let artifact = status
            .and_then(|status| status.artifact.as_ref())
            .ok_or_else(|| format!("The EtcdSnapshot {name} is not complete"))?;
        if let Some((taken, wanted)) = artifact.etcd_version.zip(view.template().map(|it| it.version))
            && taken.minor > wanted.minor
        {
            return Err(format!("The EtcdSnapshot {name} is of etcd {taken}, which {wanted} cannot open"));
        }
        let quota = view.template().and_then(|it| it.quota()).unwrap_or(ETCD_QUOTA);
        if artifact.size_bytes > budget::largest_restore(quota) {
            return Err(format!(
                "The EtcdSnapshot {name} takes {} MiB, and the cluster's quota is {} MiB. Raise \
                 spec.options.quotaBackendBytes and spec.storage.size first",
                artifact.size_bytes / MIB,
                quota / MIB
            ));
        }
        (seed.snapshot, seed.checksum) = (Some(artifact.location.clone()), Some(artifact.checksum.clone()));
        since = format!(", at revision {}{}", artifact.revision, advice::doubt(view, artifact));
    }
    let uri = seed.snapshot.as_ref().ok_or("spec.from.snapshot names no snapshot")?.uri();
    recovering.may_lose = format!("Every write since {uri} was taken{since}");
    recovering.member = Some(names::member(view.name, view.next_serial()));
    (recovering.seed, recovering.stage) = (Some(seed), RecoveryStage::Seeding);
    Ok(())
}

fn from_survivor(view: &View, survivor: &Seat, recovering: &mut Recovering) {
    let name = survivor.name();
    let last =
        survivor.revision().map_or(String::new(), |revision| format!(", which is at revision {revision}"));
    let describe = |seat: &Seat| match seat.revision() {
        Some(revision) => format!(" {} is at revision {revision}.", seat.name()),
        None => format!(" {} did not say how much it has.", seat.name()),
    };
    let others: String = view.seats.iter().filter(|seat| seat.name() != name).map(describe).collect();
    recovering.may_lose = format!("Every write that had not been applied on {name}{last}.{others}");
    recovering.member = Some(name.into());
    (recovering.seed, recovering.stage) = (Some(Seed::default()), RecoveryStage::Stopping);
}

fn list_claims(view: &View, recovering: &mut Recovering) {
    let is_first = |meta| Record::read(meta).is_some_and(|it| Some(&it.member) == recovering.member.as_ref());
    let old = view.world.objects.claims.iter().filter(|claim| !is_first(&claim.metadata));
    let (going, kept): (Vec<_>, Vec<_>) = old.partition(|claim| is_terminating(&claim.metadata));
    for claim in going {
        recovering.may_lose +=
            &format!(" The claim {} was deleted, and goes with its Pod.", claim.name_any());
    }
    recovering.kept_claims = kept.into_iter().map(|claim| claim.name_any()).collect();
}

/// The members that a new cluster could be made of.
pub fn candidates<'v, 'a>(view: &'v View<'a>) -> impl Iterator<Item = &'v Seat<'a>> {
    // Claims do not say who votes, so after a resume without a quorum any member may.
    let knows_voters = view.voters().next().is_some() && !view.has_lost_all_members();
    view.seats.iter().filter(move |seat| {
        (seat.is_voter() || !knows_voters)
            && seat.id().is_some()
            && !seat.status().is_some_and(|status| status.learner)
            && seat.claim.is_some_and(|claim| !is_terminating(&claim.metadata))
            && evidence::loss(view, seat).is_none_or(|loss| loss == evidence::Loss::NodeGone)
            && !seat.is_foreign()
    })
}

fn survivor<'v, 'a>(view: &'v View<'a>, request: &EtcdRecovery) -> Result<Option<&'v Seat<'a>>, String> {
    let all: Vec<_> = candidates(view).collect();
    let list = || all.iter().map(|seat| seat.name()).collect::<Vec<_>>().join(", ");
    if all.is_empty() {
        return Err("No voter's data has survived; recover from a snapshot".into());
    }
    if let Some(name) = request.spec.from.survivor.as_ref().and_then(|it| it.member.as_ref()) {
        let seat = all.iter().find(|seat| seat.name() == name);
        return seat
            .map(|seat| Some(*seat))
            .ok_or_else(|| format!("{name} is not a voter with its data; these are: {}", list()));
    }
    let age = request.metadata.creation_timestamp.as_ref().map_or(0, |time| view.seconds_since(time.0));
    let may_yet_say = |seat: &&Seat| seat.revision().is_none() && seat.contact() != Contact::Unreachable;
    let best = all.iter().max_by_key(|seat| (seat.revision(), std::cmp::Reverse(seat.name())));
    match best.filter(|best| best.revision().is_some() || all.len() == 1) {
        Some(best) if all.len() == 1 || age >= PATIENCE_SECONDS || !all.iter().any(may_yet_say) => {
            Ok(Some(best))
        }
        _ if age < PATIENCE_SECONDS => Ok(None),
        _ => Err(format!(
            "No member says how much data it has. Name one in spec.from.survivor.member: {}",
            list()
        )),
    }
}
