//! Raises a database's revision by recording a compaction at the new one. etcd starts at no lower revision than
//! its last compaction, and answers a watch from before it with the compaction error.

use std::fs::{File, TryLockError};
use std::{path::Path, thread, time::Duration};

use crate::database::{Database, FINISHED_COMPACTION, META_BUCKET, Revision, SCHEDULED_COMPACTION};
use crate::error::{Error, Result};
use crate::{DataDir, bolt::Bolt, data_dir::DB, snap, snapshot::open_to_change, wal::Wal};

/// Added to the revision of a database that has already reached the wanted one.
const MARGIN: i64 = 1_000_000_000;

/// Raises a stopped member's revision, and returns the one at which it will start. Asking for the same
/// revision again changes nothing, until etcd next compacts.
pub fn raise_member_revision(dir: &DataDir, wanted: i64) -> Result<i64> {
    let file = open(&dir.join(DB))?;
    let recorded = Wal::find(dir)?.map(|wal| wal.snapshots()).transpose()?.unwrap_or_default();
    if snap::newest(dir, &recorded)?.is_none_or(|snapshot| snapshot.index == 0) {
        return Err(Error::NoSnapshot);
    }
    let raised = Bolt::open(file).and_then(|mut bolt| {
        let database = Database::read(&mut bolt)?;
        if wanted > 0 && database.finished_compaction.sub == wanted {
            return Ok(database.revision());
        }
        raise(bolt, &database, wanted)
    });
    raised.map_err(|error| error.at(DB))
}

/// Raises the revision in a snapshot file, and drops its trailer, which would no longer match.
pub fn raise_snapshot_revision(path: &Path, wanted: i64) -> Result<i64> {
    let mut bolt = open_to_change(path)?;
    let database = Database::read(&mut bolt)?;
    raise(bolt, &database, wanted)
}

fn raise(bolt: Bolt, database: &Database, wanted: i64) -> Result<i64> {
    let own = database.revision();
    let main = if own < wanted { Some(wanted) } else { own.checked_add(MARGIN) };
    // Leave room for future revisions.
    let main = main.filter(|main| wanted > 0 && *main <= i64::MAX - MARGIN).ok_or(Error::OutOfRange)?;
    // etcd ignores a compaction's sub-revision, so it can record what was asked for.
    let value = Revision { main, sub: wanted }.encode();
    bolt.put(META_BUCKET, &[(FINISHED_COMPACTION, &value), (SCHEDULED_COMPACTION, &value)])?;
    Ok(main)
}

/// Takes bbolt's lock, which the volume monitor may hold for an instant.
fn open(path: &Path) -> Result<File> {
    let file = File::options().read(true).write(true).open(path)?;
    for _ in 0..20 {
        match file.try_lock() {
            Ok(()) => return Ok(file),
            Err(TryLockError::WouldBlock) => thread::sleep(Duration::from_millis(25)),
            Err(TryLockError::Error(error)) => return Err(error.into()),
        }
    }
    Err(Error::Locked)
}
