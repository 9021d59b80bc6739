//! Whether etcd can start on a data directory. This follows `etcdserver/bootstrap.go`, and accepts whatever etcd
//! repairs or ignores.

use std::fs::{self, File};

use crate::data_dir::{DB, SNAP, WAL, if_present};
use crate::error::{Result, damaged};
use crate::{DataDir, bolt::Bolt, database::Database, snap, wal::Wal};

/// The four pages with which bbolt begins a file. A full disk can cut that write short.
const NEW_DATABASE: u64 = 4 * 4096;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Contents {
    Intact,
    /// There is no log, and no database with keys in it.
    Empty,
}

/// Takes no lock. The result counts only if the directory's [`fingerprint`](DataDir::fingerprint) is the same
/// before and after.
pub fn check(dir: &DataDir) -> Result<Contents> {
    let Some(mut wal) = Wal::find(dir)? else { return check_without_wal(dir) };
    let database = read(dir, DB)?.unwrap_or_default();

    let is_from_3_7 = database.cluster_version >= Some((3, 7));
    wal.short_is_torn = !is_from_3_7;
    let recorded = wal.snapshots()?;
    // From 3.7, etcd does not read the snapshots' files.
    let snapshot = if is_from_3_7 { recorded.last().copied() } else { snap::newest(dir, &recorded)? };
    let snapshot = snapshot.unwrap_or_default();
    // A member that stopped while installing the leader's snapshot finishes that when it starts.
    let received = format!("{SNAP}/{:016x}.snap.db", snapshot.index);
    if database.consistent_index < snapshot.index && read(dir, &received)?.is_none() {
        // One text for both, because etcd creates a missing database before it gives up.
        return damaged(format!("{DB}: it is missing, or older than the last raft snapshot"));
    }
    let last_index = wal.replay(snapshot)?;
    // etcd applies only what it has logged. A member that has lost some panics when a leader reaches it.
    if last_index < database.consistent_index && database.members > 1 {
        return damaged(format!("{WAL}: it has lost entries that the database has applied"));
    }
    Ok(Contents::Intact)
}

fn check_without_wal(dir: &DataDir) -> Result<Contents> {
    let is_initialized =
        if_present(fs::metadata(dir.join(DB)))?.is_some_and(|file| file.len() >= NEW_DATABASE);
    if is_initialized && read(dir, DB)?.is_some_and(|database| database.revision() > 1) {
        return damaged(format!("{WAL}: it is missing, although the database has data"));
    }
    Ok(Contents::Empty)
}

/// bbolt treats an empty file as a missing one.
fn read(dir: &DataDir, path: &str) -> Result<Option<Database>> {
    let Some(file) = if_present(File::open(dir.join(path)))? else { return Ok(None) };
    if file.metadata()?.len() == 0 {
        return Ok(None);
    }
    Bolt::open(file).and_then(|mut bolt| Database::read(&mut bolt)).map(Some).map_err(|error| error.at(path))
}
