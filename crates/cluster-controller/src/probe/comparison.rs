//! The periodic comparison of the members' hashes, which is the only way to notice a value that has changed on disk.
//!
//! etcd's own periodic check needs a restart to turn on, blames whoever differs from the leader, and then stops
//! all writes.

use std::time::Duration;

use quorate_core::{MemberId, budget::MIB};
use quorate_etcd::KvHash;

use crate::observations::Hashes;

const MIN_INTERVAL: Duration = Duration::from_secs(180);
/// Hashing blocks the member's writes. It covers hundreds of MiB in a second, so this rate limits it to about a
/// thousandth of the time.
const BYTES_PER_SECOND: i64 = MIB / 4;
/// A comparison that proved nothing, or found a new difference, is repeated after this fraction of the interval.
const RETRY_DIVISOR: u32 = 30;
const MAX_RETRIES: u32 = 3;

#[derive(Clone, Default)]
pub struct Comparison {
    last_groups: Vec<Vec<MemberId>>,
    retries: u32,
}

impl Comparison {
    /// Spreads a fleet's comparisons over the interval. `random` is between 0 and 1.
    pub fn first_pause(random: f64) -> Duration {
        MIN_INTERVAL.mul_f64(0.2 + 0.8 * random)
    }

    /// Takes in one round, in which `asked` of the cluster's `members` were asked, and updates `mismatch`. Returns
    /// the pause before the next round.
    pub fn record(
        &mut self,
        hashes: Option<Hashes>,
        (asked, members): (usize, usize),
        database_bytes: i64,
        mismatch: &mut Hashes,
    ) -> Duration {
        let interval = interval(database_bytes);
        let Some(hashes) = hashes.filter(|hashes| is_conclusive(hashes, asked, members)) else {
            self.retries += 1;
            return if self.retries <= MAX_RETRIES { interval / RETRY_DIVISOR } else { interval };
        };
        let last = std::mem::replace(self, Self { last_groups: groups(&hashes), retries: 0 });
        if self.last_groups.len() <= 1 {
            mismatch.clear();
        } else if self.last_groups == last.last_groups {
            *mismatch = hashes;
        } else {
            // A difference counts once it has been seen twice in a row.
            return interval / RETRY_DIVISOR;
        }
        interval
    }
}

fn interval(database_bytes: i64) -> Duration {
    Duration::from_secs((database_bytes / BYTES_PER_SECOND).unsigned_abs()).max(MIN_INTERVAL)
}

/// Which members agree with which. It stays the same from one comparison to the next, unlike the hashes.
fn groups(hashes: &Hashes) -> Vec<Vec<MemberId>> {
    let like = |kv_hash| hashes.iter().filter(|(_, other)| *other == kv_hash).map(|(id, _)| *id).collect();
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
pub fn are_comparable(first: KvHash, other: KvHash) -> bool {
    other.revision < first.revision || (other.compacted, other.revision) == (first.compacted, first.revision)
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
        let at = |compacted, revision| KvHash { compacted, revision, hash: 0 };
        assert!(are_comparable(at(5, 9), at(5, 9)) && are_comparable(at(9, 9), at(9, 8)));
        assert!(!are_comparable(at(5, 9), at(7, 9)) && !are_comparable(at(9, 9), at(9, 10)));
    }

    #[test]
    fn with_a_member_missing_only_a_difference_counts() {
        let of = |hashes: [u32; 2]| -> Hashes {
            (1..)
                .map(MemberId)
                .zip(hashes.map(|hash| Some(KvHash { compacted: 0, revision: 1, hash })))
                .collect()
        };
        assert!(is_conclusive(&of([7, 7]), 2, 2) && is_conclusive(&of([7, 8]), 2, 3));
        assert!(!is_conclusive(&of([7, 7]), 2, 3) && !is_conclusive(&Hashes::new(), 1, 2));
    }

    #[test]
    fn a_difference_counts_the_second_time_and_ends_when_the_members_agree() {
        let (mut comparison, mut mismatch) = (Comparison::default(), Hashes::new());
        let mut round = |hashes: [u32; 2]| {
            let hashes =
                (1..).map(MemberId).zip(hashes.map(|hash| Some(KvHash { compacted: 0, revision: 1, hash })));
            let pause = comparison.record(Some(hashes.collect()), (2, 2), 0, &mut mismatch);
            (pause.as_secs(), mismatch.len())
        };
        assert_eq!([round([7, 8]), round([5, 6]), round([5, 5])], [(6, 0), (180, 2), (180, 0)]);
    }

    #[test]
    fn members_are_grouped_by_their_hash() {
        let kv_hash = |hash| Some(KvHash { compacted: 0, revision: 1, hash });
        let ids = [1, 2, 3].map(MemberId);
        let found = groups(&ids.into_iter().zip([kv_hash(7), kv_hash(8), kv_hash(7)]).collect());
        assert_eq!(found, [vec![ids[0], ids[2]], vec![ids[1]]]);
    }
}
