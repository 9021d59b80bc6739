//! Where a member's files are, whether etcd has them open, and whether they have changed.

use std::fs::{self, File, TryLockError};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::{io, os::unix::fs::MetadataExt};

pub const SNAP: &str = "member/snap";
pub const WAL: &str = "member/wal";
pub const DB: &str = "member/snap/db";

/// What etcd is given as `--data-dir`.
#[derive(Clone, Debug)]
pub struct DataDir(pub PathBuf);

/// Changes whenever one of the files does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fingerprint(u64);

impl DataDir {
    pub(crate) fn join(&self, path: &str) -> PathBuf {
        self.0.join(path)
    }

    /// `None` while etcd is running.
    pub fn fingerprint(&self) -> io::Result<Option<Fingerprint>> {
        if self.is_locked()? {
            return Ok(None);
        }
        let mut hasher = DefaultHasher::new();
        for folder in [SNAP, WAL].map(|folder| self.join(folder)) {
            for name in names(&folder)? {
                let file = fs::metadata(folder.join(&name))?;
                (name, file.ino(), file.len(), file.modified()?, file.ctime(), file.ctime_nsec())
                    .hash(&mut hasher);
            }
        }
        Ok(Some(Fingerprint(hasher.finish())))
    }

    /// Releases the lock at once, since etcd waits for it when it starts.
    fn is_locked(&self) -> io::Result<bool> {
        let Some(file) = if_present(File::open(self.join(DB)))? else { return Ok(false) };
        match file.try_lock_shared() {
            Ok(()) => file.unlock().map(|()| false),
            Err(TryLockError::WouldBlock) => Ok(true),
            Err(TryLockError::Error(error)) => Err(error),
        }
    }
}

/// `None` if the file or folder does not exist.
pub fn if_present<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}

/// In order. A folder that is missing has none.
pub fn names(folder: &Path) -> io::Result<Vec<String>> {
    let mut names = Vec::new();
    for entry in if_present(fs::read_dir(folder))?.into_iter().flatten() {
        names.extend(entry?.file_name().into_string());
    }
    names.sort();
    Ok(names)
}
