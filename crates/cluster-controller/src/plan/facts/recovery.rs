//! What a recovery could start from, and how far the current one has come.

use quorate_core::Intent;
use quorate_core::recovery::{EtcdRecovery, Recovering, RecoveryStage};
use quorate_core::snapshot::{Artifact, RestorePoint};

use super::{cluster::Facts, evidence, member::Member};
use crate::messages::SnapshotCaveat;

/// The request that is being carried out, unless it has ended or been deleted.
pub fn open_request<'a>(facts: &Facts<'a>, recovery: &Recovering) -> Option<&'a EtcdRecovery> {
    facts.objects.open_requests().find(|request| recovery.is_for(request))
}

/// Until a survivor is forced or the old members are retired, cancelling leaves the cluster as it was.
pub fn can_be_undone(recovery: &Recovering) -> bool {
    recovery.stage == RecoveryStage::Stopping
        || (recovery.stage == RecoveryStage::Seeding && recovery.is_restore())
}

/// The old members have been stopped, and the new cluster does not serve yet.
pub fn is_outage(facts: &Facts) -> bool {
    facts.stored.recovery.as_ref().is_some_and(|recovery| match recovery.stage {
        RecoveryStage::Stopping | RecoveryStage::Starting => true,
        RecoveryStage::Seeding => {
            !recovery.is_restore()
                || recovery.displaced.is_some()
                || facts.members.iter().any(|member| member.intent() == Some(Intent::Sleep))
        }
        RecoveryStage::Rebuilding | RecoveryStage::Growing => false,
    })
}

/// The members that a new cluster could start from.
pub fn survivors<'f, 'a>(facts: &'f Facts<'a>) -> impl Iterator<Item = &'f Member<'a>> {
    // Claims do not say who votes, so after a resume without a quorum any member may be a voter.
    let knows_voters = facts.voters().next().is_some() && !facts.has_lost_all_members();
    facts.members.iter().filter(move |member| {
        (member.is_voter() || !knows_voters)
            && member.id().is_some()
            && !member.is_learner()
            && member.has_live_claim()
            && evidence::may_have_data(facts, member)
            && !member.is_foreign()
    })
}

pub fn snapshot_caveat(facts: &Facts, artifact: &Artifact) -> SnapshotCaveat {
    match artifact.cluster_id.zip(facts.stored.cluster_id) {
        Some((taken, ours)) if taken != ours => SnapshotCaveat::OtherCluster,
        _ if artifact.without_quorum => SnapshotCaveat::WithoutQuorum,
        _ => SnapshotCaveat::None,
    }
}

/// The latest point that the continuous backup in the spec's destination is known to have reached.
pub fn backed_up_to(facts: &Facts) -> Option<RestorePoint> {
    let (destination, status) = (&facts.spec.backup.as_ref()?.destination, facts.stored.backup.as_ref()?);
    status.reached_in(destination, &facts.cluster.metadata)
}
