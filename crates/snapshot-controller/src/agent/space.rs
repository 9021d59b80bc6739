//! How much room a volume has.

use std::{fs, io, os::unix::fs::MetadataExt, path::Path};

const SMALL: u64 = 256 << 20;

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

    /// What a node's disk can spare, if that is less than `needed`. The kubelet evicts Pods, members among them, once
    /// less than a tenth is free. A small file makes no difference to that.
    pub fn room_if_under(&self, needed: u64) -> Option<u64> {
        let room = self.available.saturating_sub(self.capacity / 10);
        (self.capacity > 0 && needed > room.max(SMALL)).then_some(room)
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_large_file_must_leave_a_tenth_of_the_node_free() {
        let space = |gibibytes: u64| Space { capacity: 100 << 30, available: gibibytes << 30 };
        assert_eq!([18, 17].map(|free| space(free).room_if_under(8 << 30)), [None, Some(7 << 30)]);
        assert_eq!(space(5).room_if_under(SMALL), None);
    }
}
