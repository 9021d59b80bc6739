//! What a recovery starts from, and what that may lose.

use std::cmp::Reverse;

use quorate_core::budget::{self, ETCD_QUOTA, MIB};
use quorate_core::recovery::{EtcdRecovery, FromBackup, FromSnapshot, Recovering, RecoveryStage, Seed};
use quorate_core::snapshot::{Artifact, SnapshotPhase};
use quorate_core::{named, names};

use crate::messages::{MayLose, Rejection};
use crate::observations::Contact;
use crate::plan::facts::{Facts, Member, recovery};

/// How long a member whose port is open may take to say how much data it has.
const ANSWER_SECONDS: i64 = 10;

fn starting_at(stage: RecoveryStage, first: Option<(String, Seed)>, may_lose: String) -> Recovering {
    let mut recovery = Recovering::default();
    (recovery.stage, recovery.may_lose) = (stage, may_lose);
    (recovery.member, recovery.seed) = first.unzip();
    recovery
}

pub fn volumes(facts: &Facts) -> Result<Recovering, Rejection> {
    if !facts.has_lost_all_members() {
        Err(Rejection::NothingToRebuild)
    } else if facts.members.is_empty() {
        Err(Rejection::NoVolumes)
    } else {
        Ok(starting_at(RecoveryStage::Rebuilding, None, MayLose::Nothing.to_string()))
    }
}

pub fn snapshot(facts: &Facts, request: &EtcdRecovery, from: &FromSnapshot) -> Result<Recovering, Rejection> {
    let artifact = from.name.as_ref().map(|name| artifact(facts, name.clone())).transpose()?;
    let location = artifact.map(|it| &it.location).or(from.source.as_ref()).ok_or(Rejection::NoSnapshot)?;
    let mut seed = Seed::default();
    (seed.snapshot, seed.checksum) = (Some(location.clone()), artifact.map(|it| it.checksum.clone()));
    seed.skip_hash_check = from.skip_hash_check;
    let may_lose = match (location.uri(), artifact) {
        (uri, Some(it)) => {
            let caveat = recovery::snapshot_caveat(facts, it);
            MayLose::SinceSnapshot { uri, revision: it.revision, caveat }
        }
        (uri, None) => MayLose::SinceFile(uri),
    };
    Ok(restoring(facts, request, seed, may_lose))
}

pub fn backup(facts: &Facts, request: &EtcdRecovery, from: &FromBackup) -> Result<Recovering, Rejection> {
    let (mut seed, mut target) = (Seed::default(), from.target.clone());
    let own = facts.spec.backup.as_ref().map(|backup| &backup.destination);
    seed.snapshot = Some(from.source.as_ref().or(own).ok_or(Rejection::NoBackup)?.clone());
    if from.source.is_none() && target.cluster.is_none() {
        target.cluster = facts.cluster.metadata.uid.clone();
        seed.confirmed = recovery::backed_up_to(facts);
    }
    let may_lose = match (target.time, target.revision) {
        (Some(time), _) => MayLose::AfterTime(time),
        (_, Some(revision)) => MayLose::AfterRevision(revision),
        _ => MayLose::NotInBackup(seed.confirmed),
    };
    seed.backup = Some(target);
    Ok(restoring(facts, request, seed, may_lose))
}

fn restoring(facts: &Facts, request: &EtcdRecovery, mut seed: Seed, may_lose: MayLose) -> Recovering {
    seed.decryption_secret = request.spec.decryption_secret_ref.as_ref().map(|secret| secret.name.clone());
    let member = names::member(facts.name, facts.next_serial());
    starting_at(RecoveryStage::Seeding, Some((member, seed)), may_lose.to_string())
}

/// The file of an `EtcdSnapshot`, if this cluster can open it.
fn artifact<'a>(facts: &Facts<'a>, name: String) -> Result<&'a Artifact, Rejection> {
    let Some(snapshot) = named(&facts.objects.snapshots, &name) else {
        return Err(Rejection::SnapshotMissing(name));
    };
    let status = snapshot.status.as_ref().filter(|status| status.phase == SnapshotPhase::Complete);
    let Some(artifact) = status.and_then(|it| it.artifact.as_ref()) else {
        return Err(Rejection::SnapshotIncomplete(name));
    };
    let quota = facts.template().and_then(|it| it.quota()).unwrap_or(ETCD_QUOTA);
    match artifact.etcd_version.zip(facts.template().map(|it| it.version)) {
        Some((taken, wanted)) if taken.minor > wanted.minor => {
            Err(Rejection::SnapshotTooNew { name, taken, wanted })
        }
        _ if artifact.size_bytes > budget::largest_restore(quota) => Err(Rejection::SnapshotTooLarge {
            name,
            size_mib: artifact.size_bytes / MIB,
            quota_mib: quota / MIB,
        }),
        _ => Ok(artifact),
    }
}

/// `None` while members may still say how much data they have.
pub fn survivor(facts: &Facts, request: &EtcdRecovery) -> Result<Option<Recovering>, Rejection> {
    let Some(survivor) = choose_survivor(facts, request)? else { return Ok(None) };
    let name = survivor.name();
    let others =
        facts.members.iter().filter(|other| other.name() != name).map(|other| match other.revision() {
            Some(revision) => MayLose::Revision(other.name(), revision),
            None => MayLose::UnknownRevision(other.name()),
        });
    let sentences = [MayLose::NotOnSurvivor(name, survivor.revision())].into_iter().chain(others);
    let may_lose = sentences.map(|it| it.to_string()).collect::<Vec<_>>().join(" ");
    Ok(Some(starting_at(RecoveryStage::Stopping, Some((name.into(), Seed::default())), may_lose)))
}

fn choose_survivor<'f, 'a>(
    facts: &'f Facts<'a>,
    request: &EtcdRecovery,
) -> Result<Option<&'f Member<'a>>, Rejection> {
    let all: Vec<_> = recovery::survivors(facts).collect();
    let names = || all.iter().map(|member| member.name().into()).collect();
    let best = all.iter().max_by_key(|member| (member.revision(), Reverse(member.name())));
    let best = *best.ok_or(Rejection::NoSurvivor)?;
    if let Some(name) = request.spec.from.survivor.as_ref().and_then(|it| it.member.as_ref()) {
        let chosen = all.iter().copied().find(|member| member.name() == name);
        let unknown = || Rejection::NotSurvivor { name: name.clone(), survivors: names() };
        return chosen.map(Some).ok_or_else(unknown);
    }
    let age = request.metadata.creation_timestamp.as_ref().map_or(0, |time| facts.seconds_since(time.0));
    let may_still_answer =
        all.iter().any(|member| member.revision().is_none() && member.contact() != Contact::Unreachable);
    if all.len() == 1 || (best.revision().is_some() && (age >= ANSWER_SECONDS || !may_still_answer)) {
        Ok(Some(best))
    } else if age < ANSWER_SECONDS {
        Ok(None)
    } else {
        Err(Rejection::NoRevisions(names()))
    }
}
