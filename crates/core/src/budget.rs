//! How a member's volume is divided, and how long work on its database may take.

use std::time::Duration;

use crate::Amount;

pub const MIB: i64 = 1 << 20;
/// etcd's default quota.
pub const ETCD_QUOTA: i64 = 2048 * MIB;
/// One file of the write-ahead log. etcd allocates each in full, and the next one ahead of time.
pub const WAL_FILE: i64 = 64 * MIB;
/// The default of etcd's `--max-request-bytes`.
pub const LARGEST_REQUEST: i64 = 3 * MIB / 2;

/// Four WAL files: the current one, the one before it, one that awaits purging, and the next.
const WAL_OVERHEAD: i64 = 4 * WAL_FILE;
/// On a smaller volume, the WAL files would leave no room for a database.
const SMALLEST_VOLUME: &str = "512Mi";
/// The largest quota that etcd recommends.
const LARGEST_QUOTA: i64 = 8192 * MIB;
/// The default of etcd's `--snapshot-count` since 3.6.
const MOST_ENTRIES: i64 = 10_000;
/// The assumed throughput: that of a slow network disk that is also serving clients.
const BYTES_PER_SECOND: i64 = 10 * MIB;

/// What etcd may use of a volume.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Budget {
    pub quota_bytes: i64,
    /// For the log entries since the last raft snapshot, which etcd cannot purge.
    pub wal_bytes: i64,
}

impl Budget {
    /// A tenth goes to the file system. The space left after the WAL files is split in four: the database, its copy
    /// during defragmentation, a snapshot from the leader, and log entries.
    pub fn of(volume_bytes: i64) -> Self {
        let share = ((volume_bytes / 10 * 9 - WAL_OVERHEAD) / 4).max(16 * MIB) / MIB * MIB;
        Self { quota_bytes: share.min(LARGEST_QUOTA), wal_bytes: share }
    }
}

/// The size of a new volume for this `storage.size`.
pub fn volume_size(asked: &Amount) -> Amount {
    let smallest = Amount::new(SMALLEST_VOLUME);
    if asked.value() < smallest.value() { smallest } else { asked.clone() }
}

/// How many entries may come between raft snapshots, if every one is of the largest size.
pub fn snapshot_count(wal_bytes: i64, largest_request: i64) -> i64 {
    (wal_bytes / largest_request.max(1)).clamp(1, MOST_ENTRIES)
}

/// How much of a memory limit the entries since the last raft snapshot may take. etcd reads them all when it
/// starts, so with more, a member that was OOM-killed would be killed again at every start.
pub fn replayed_bytes(memory_limit: i64) -> i64 {
    memory_limit / 4
}

/// Whether there is room for the five old log files that etcd keeps by default.
pub fn keeps_old_wal_files(wal_bytes: i64) -> bool {
    wal_bytes >= 4 * WAL_FILE
}

/// The largest size of the WAL after etcd has purged old files.
pub fn wal_size(wal_bytes: i64) -> i64 {
    WAL_OVERHEAD + wal_bytes
}

/// The largest snapshot to restore. One that was taken under NOSPACE is a little over the quota.
pub fn largest_restore(quota_bytes: i64) -> i64 {
    quota_bytes.saturating_add(quota_bytes / 10 + 2 * LARGEST_REQUEST)
}

/// How long it may take to read or copy this much data.
pub fn time_to_copy(bytes: i64) -> Duration {
    Duration::from_secs((bytes / BYTES_PER_SECOND).max(0).unsigned_abs())
}

/// How long a defragmentation, compaction or hash of a database may take.
pub fn job_deadline(database_bytes: i64) -> Duration {
    Duration::from_secs(60) + time_to_copy(database_bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_log_and_three_databases_fit_every_volume() {
        for size in ["128Mi", "512Mi", "1Gi", "1500M", "8Gi", "100Gi", "4Ti"] {
            let volume = volume_size(&Amount::new(size)).bytes();
            let Budget { quota_bytes, wal_bytes } = Budget::of(volume);
            let entries = snapshot_count(wal_bytes, LARGEST_REQUEST) * LARGEST_REQUEST;
            assert!(wal_size(entries) + 3 * quota_bytes <= volume / 10 * 9, "{size}");
        }
        assert_eq!(Budget::of(8192 * MIB).quota_bytes, 1779 * MIB);
        assert_eq!(Budget::of(1 << 40).quota_bytes, LARGEST_QUOTA);
    }

    #[test]
    fn deadlines_grow_with_the_database() {
        assert_eq!([0, 8192 * MIB].map(|bytes| job_deadline(bytes).as_secs()), [60, 879]);
    }
}
