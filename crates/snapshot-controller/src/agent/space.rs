//! How much room a volume has.

use std::{fs, io, os::unix::fs::MetadataExt, path::Path};

pub struct Space {
    /// Zero on a file system that does not state its size.
    pub capacity: u64,
    /// To a user other than root.
    pub available: u64,
}

impl Space {
    pub fn of(path: &Path) -> io::Result<Self> {
        let volume = rustix::fs::statvfs(path)?;
        let bytes = |blocks: u64| blocks.saturating_mul(volume.f_frsize);
        let (used, available) = (volume.f_blocks.saturating_sub(volume.f_bfree), volume.f_bavail);
        Ok(Self { capacity: bytes(used.saturating_add(available)), available: bytes(available) })
    }
}

/// The path, or the nearest folder above it that exists.
pub fn nearest(path: &Path) -> &Path {
    path.ancestors().find(|path| path.exists()).unwrap_or(Path::new("."))
}

/// What removing the path would free.
pub fn occupied(path: &Path) -> u64 {
    let Ok(metadata) = path.symlink_metadata() else { return 0 };
    let entries =
        metadata.is_dir().then(|| fs::read_dir(path).ok()).flatten().into_iter().flatten().flatten();
    metadata.blocks() * 512 + entries.map(|entry| occupied(&entry.path())).sum::<u64>()
}
