//! Collects the members' hashes for the periodic [`Comparison`].

use std::sync::Arc;

use quorate_core::budget;
use quorate_etcd::{KvHash, Refusal, Status};
use quorate_runtime::lock;
use tokio::time::{Instant, sleep};

use super::cluster::Cluster;
use crate::observations::Hashes;
use crate::probe::{Comparison, DEADLINE, are_comparable};

pub async fn compare_periodically(cluster: Arc<Cluster>) {
    let (mut comparison, mut pause) = (Comparison::default(), Comparison::first_pause(fastrand::f64()));
    for round in 0_usize.. {
        sleep(pause).await;
        let (mut voters, members) = (serving_voters(&cluster), lock(&cluster.members).len());
        // The first member sets the revision, so one that has run ahead shows only when it goes first.
        let first = round.checked_rem(voters.len()).unwrap_or(0);
        voters.rotate_left(first);
        let hashes = Box::pin(collect(&cluster, &voters)).await;
        let size = voters.iter().map(|(_, status)| status.store.size).max().unwrap_or(0);
        let mut mismatch = lock(&cluster.memory).maintenance.mismatch.clone();
        pause = comparison.record(hashes, (voters.len(), members), size, &mut mismatch);
        if std::mem::replace(&mut lock(&cluster.memory).maintenance.mismatch, mismatch.clone()) != mismatch {
            cluster.wake();
        }
    }
}

fn serving_voters(cluster: &Cluster) -> Vec<(String, Status)> {
    let members = lock(&cluster.members);
    let ours = members.iter().filter(|(_, member)| member.is_ours());
    ours.filter_map(|(name, _)| {
        let probe = lock(&cluster.memory).probes.latest(name, Instant::now());
        Some((name.clone(), probe.status.filter(|status| probe.served_lately && !status.learner)?))
    })
    .collect()
}

/// Asks one member at a time, so that the others keep a quorum meanwhile. `None` if the round proves nothing.
async fn collect(cluster: &Cluster, voters: &[(String, Status)]) -> Option<Hashes> {
    let [(_, one), _, ..] = voters else { return Some(Hashes::new()) };
    // Releases differ in what they hash.
    let are_alike =
        voters.iter().all(|(_, other)| (one.cluster, one.version) == (other.cluster, other.version));
    if !are_alike || lock(&cluster.memory).maintenance.job.is_some() {
        return None;
    }
    let (mut hashes, mut first) = (Hashes::new(), None::<KvHash>);
    for (name, status) in voters {
        // For the revision of a compaction, etcd gives the hash that it took then.
        let revision = first.filter(|it| it.revision != it.compacted).map(|it| it.revision);
        let hash = hash(cluster, name, status, revision).await?;
        first = first.or(hash);
        if first.zip(hash).is_some_and(|(first, hash)| !are_comparable(first, hash)) {
            return None;
        }
        hashes.insert(status.member, hash);
    }
    Some(hashes)
}

async fn hash(
    cluster: &Cluster,
    name: &str,
    status: &Status,
    revision: Option<i64>,
) -> Option<Option<KvHash>> {
    let member = cluster.member(name)?;
    // After this read, the member has applied every write that the members before it had.
    let permit = cluster.dialer.permits.acquire().await;
    let deadline = budget::job_deadline(status.store.size);
    let client = if member.read(DEADLINE).await { member.as_root(deadline) } else { None };
    drop(permit);
    let answer = match client {
        Some(client) => Some(client.hash_kv(revision).await),
        None => None,
    };
    // A probe renews the token.
    if matches!(&answer, Some(Err(error)) if error.is(Refusal::InvalidToken)) {
        cluster.probe(name, DEADLINE).await;
    }
    member.close_grpc();
    answer?.ok()
}
