//! Refuses a database that the cluster could not hold, before any data is cleared.

use std::{os::unix::fs::MetadataExt, path::Path};

use super::report::{Cause, Fault};
use super::space::{Space, nearest, occupied};

const MIB: u64 = 1 << 20;
/// etcd preallocates the log file that it writes, and the next.
const WAL_FILES: u64 = 2 * 64_000_000;

pub struct Room<'a> {
    pub uri: &'a str,
    /// What the cluster's quota allows.
    pub limit: Option<u64>,
    /// Where the copy goes.
    pub scratch: &'a Path,
    /// The data directory that it is restored to, which is cleared first.
    pub volume: Option<&'a Path>,
}

impl Room<'_> {
    /// For a file whose size is known, so that it is not downloaded in vain.
    pub fn check_before_copying(&self, size: u64) -> Result<(), Fault> {
        self.check_limit(size)?;
        let scratch = nearest(self.scratch);
        self.require(scratch, size, 0, "Free some space there")?;
        let device = |path: &Path| nearest(path).metadata().map(|metadata| metadata.dev()).ok();
        let copies = if self.volume.and_then(device) == device(scratch) { 2 } else { 1 };
        self.check_volume(size.saturating_mul(copies))
    }

    pub fn check_copied(&self, size: u64) -> Result<(), Fault> {
        self.check_limit(size).and_then(|()| self.check_volume(size))
    }

    pub fn check_limit(&self, size: u64) -> Result<(), Fault> {
        let Some(limit) = self.limit.filter(|limit| size > *limit) else { return Ok(()) };
        let (uri, size, limit) = (self.uri, size.div_ceil(MIB), limit / MIB);
        let message = format!(
            "The data in {uri} is at least {size} MiB, and this cluster can hold {limit} MiB. \
             Raise spec.options.quotaBackendBytes and spec.storage.size"
        );
        Err(Fault::new(Cause::Invalid, message))
    }

    fn check_volume(&self, size: u64) -> Result<(), Fault> {
        let Some(dir) = self.volume else { return Ok(()) };
        self.require(nearest(dir), size.saturating_add(WAL_FILES), occupied(dir), "Raise spec.storage.size")
    }

    fn require(&self, folder: &Path, needed: u64, freed: u64, advice: &str) -> Result<(), Fault> {
        // A file system that does not state its size is assumed to have room.
        let space = Space::of(folder).ok().filter(|space| space.capacity > 0);
        let room = space.map(|space| space.available.saturating_add(freed));
        let Some(room) = room.filter(|room| *room < needed) else { return Ok(()) };
        let (uri, folder, needed, room) = (self.uri, folder.display(), needed.div_ceil(MIB), room / MIB);
        let message = format!(
            "Restoring {uri} needs {needed} MiB in {folder}, which has room for {room} MiB. {advice}"
        );
        Err(Fault::new(Cause::Full, message))
    }
}
