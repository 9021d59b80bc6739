//! Compares the members' hashes of their keys, which is the only way to notice a value that has changed on disk.
//!
//! etcd's own periodic check would need a restart to turn on, blames whoever differs from the leader, and stops
//! all writes when it does.

use std::{
    collections::BTreeMap,
    hash::{BuildHasher, RandomState},
    sync::{Arc, Weak},
    time::Duration,
};

use quorate_core::{
    MemberId,
    budget::{self, MIB},
};
use quorate_etcd::{Digest, Error, Status};
use quorate_runtime::lock;
use tokio::time::{Instant, sleep};

use super::{Monitor, shared::DIALS, target::Target};
use crate::probe;

const SHORTEST_INTERVAL: Duration = Duration::from_secs(180);
/// Hashing holds up the member's writes. It goes through hundreds of MiB in a second, so this keeps it to about
/// a thousandth of the time.
const BYTES_PER_SECOND: i64 = MIB / 4;
/// A comparison that has proved nothing, or has found a difference, is repeated after this share of the interval.
const SOONER: u32 = 30;

type Hashes = BTreeMap<MemberId, Option<Digest>>;

fn interval(database_bytes: i64) -> Duration {
    Duration::from_secs((database_bytes / BYTES_PER_SECOND).unsigned_abs()).max(SHORTEST_INTERVAL)
}

/// Which members agree with which. It stays the same from one comparison to the next, unlike the hashes.
fn groups(hashes: &Hashes) -> Vec<Vec<MemberId>> {
    let like = |digest| hashes.iter().filter(|(_, other)| *other == digest).map(|(id, _)| *id).collect();
    let mut groups: Vec<Vec<_>> = hashes.values().map(like).collect();
    groups.sort();
    groups.dedup();
    groups
}

/// Agreement proves nothing about a member that was not asked.
fn is_conclusive(hashes: &Hashes, asked: usize, members: usize) -> bool {
    asked == members || groups(hashes).len() > 1
}

/// Whether two hashes cover the same revisions. A write or a compaction may have come between them.
fn are_comparable(first: Digest, other: Digest) -> bool {
    other.revision < first.revision || (other.compacted, other.revision) == (first.compacted, first.revision)
}

pub async fn run(monitor: Weak<Monitor>) {
    // A fleet's comparisons are spread over the interval.
    let mut pause =
        SHORTEST_INTERVAL.mul_f64(0.2 + 0.8 * f64::from(RandomState::new().hash_one(()) as u8) / 255.0);
    let (mut last_groups, mut retries) = (Vec::new(), 0);
    for round in 0_usize.. {
        sleep(pause).await;
        let Some(monitor) = monitor.upgrade() else { return };
        let mut members = voters(&monitor);
        let interval = interval(members.iter().map(|(_, status)| status.store.size).max().unwrap_or(0));
        // The first sets the revision, so a member that has run ahead shows only when it goes first.
        let first = round.checked_rem(members.len()).unwrap_or(0);
        members.rotate_left(first);
        let everyone = lock(&monitor.targets).len();
        let hashes = Box::pin(compare(&monitor, &members)).await;
        let Some(hashes) = hashes.filter(|hashes| is_conclusive(hashes, members.len(), everyone)) else {
            retries += 1;
            pause = if retries <= 3 { interval / SOONER } else { interval };
            continue;
        };
        retries = 0;
        // A difference counts once it has been seen twice in a row.
        let groups = groups(&hashes);
        let (differ, is_repeated) = (groups.len() > 1, groups == last_groups);
        if !differ || is_repeated {
            let found = if differ { hashes } else { Hashes::new() };
            if std::mem::replace(&mut lock(&monitor.chores).mismatch, found.clone()) != found {
                monitor.wake();
            }
        }
        pause = if differ && !is_repeated { interval / SOONER } else { interval };
        last_groups = groups;
    }
}

fn voters(monitor: &Monitor) -> Vec<(Arc<Target>, Status)> {
    let serving = |(target, _): &(Arc<Target>, _)| {
        let probe = lock(&target.history).view(Instant::now());
        let status =
            probe.status.filter(|status| probe.served_lately && !status.learner && target.is_ours())?;
        Some((target.clone(), status))
    };
    lock(&monitor.targets).values().filter_map(serving).collect()
}

/// Asks one member at a time, so that the others hold a quorum meanwhile. `None` if that has proved nothing.
async fn compare(monitor: &Monitor, members: &[(Arc<Target>, Status)]) -> Option<Hashes> {
    let [(_, a), _, ..] = members else { return Some(Hashes::new()) };
    // Releases differ in what they hash.
    let is_alike = |b: &Status| (a.cluster, a.version) == (b.cluster, b.version);
    if lock(&monitor.chores).job.is_some() || !members.iter().all(|(_, status)| is_alike(status)) {
        return None;
    }
    let (mut hashes, mut first) = (Hashes::new(), None::<Digest>);
    for (target, status) in members {
        // For the revision of a compaction, etcd gives the hash that it took then.
        let revision = first.filter(|it| it.revision != it.compacted).map(|it| it.revision);
        let answer = hash(monitor, target, status, revision).await;
        if answer.as_ref().is_err_and(Error::wants_new_token) {
            target.probe(probe::DEADLINE).await;
        }
        target.hang_up();
        let digest = answer.ok()?;
        first = first.or(digest);
        if first.zip(digest).is_some_and(|(first, digest)| !are_comparable(first, digest)) {
            return None;
        }
        hashes.insert(status.member, digest);
    }
    Some(hashes)
}

async fn hash(
    monitor: &Monitor,
    target: &Target,
    status: &Status,
    revision: Option<i64>,
) -> Result<Option<Digest>, Error> {
    let client = target.client().ok_or(Error::Timeout)?;
    // After this read it has applied every write that the members before it had.
    let turn = DIALS.acquire().await;
    client.read().await?;
    drop(turn);
    client
        .with(monitor.session.token())
        .within(budget::job_deadline(status.store.size))
        .digest(revision)
        .await
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_larger_database_is_compared_less_often() {
        assert_eq!([0, 40 * MIB, 1024 * MIB].map(|size| interval(size).as_secs()), [180, 180, 4096]);
    }

    #[test]
    fn a_write_or_compaction_between_two_hashes_is_no_difference_but_a_missing_write_is() {
        let at = |compacted, revision| Digest { compacted, revision, hash: 0 };
        assert!(are_comparable(at(5, 9), at(5, 9)) && are_comparable(at(9, 9), at(9, 8)));
        assert!(!are_comparable(at(5, 9), at(7, 9)) && !are_comparable(at(9, 9), at(9, 10)));
    }

    #[test]
    fn with_a_member_missing_only_a_difference_counts() {
        let of = |hashes: [u32; 2]| -> Hashes {
            (1..)
                .map(MemberId)
                .zip(hashes.map(|hash| Some(Digest { compacted: 0, revision: 1, hash })))
                .collect()
        };
        assert!(is_conclusive(&of([7, 7]), 2, 2) && is_conclusive(&of([7, 8]), 2, 3));
        assert!(!is_conclusive(&of([7, 7]), 2, 3) && !is_conclusive(&Hashes::new(), 1, 2));
    }

    #[test]
    fn members_are_grouped_by_their_hash() {
        let digest = |hash| Some(Digest { compacted: 0, revision: 1, hash });
        let ids = [1, 2, 3].map(MemberId);
        let found = groups(&ids.into_iter().zip([digest(7), digest(8), digest(7)]).collect());
        assert_eq!(found, [vec![ids[0], ids[2]], vec![ids[1]]]);
    }
}
