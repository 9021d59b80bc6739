//! The database inside a snapshot.

use std::{env, hash::Hasher};

use anyhow::Result;
use quorate_etcd_storage::{Replay, raise_snapshot_revision, set_root_password, snapshot_revision};

use crate::{etcd::SNAPSHOT, file_with};

const RAISED: i64 = 1 << 50;

pub fn seeds() -> Result<Vec<Vec<u8>>> {
    Ok(vec![SNAPSHOT.clone()])
}

/// A database that passes the check still passes after each change to it, and has the revision that was reported.
pub fn check(input: &[u8]) -> bool {
    let file = file_with(&with_meta_checksums(input));
    let revision_now = || snapshot_revision(file.reopen().unwrap());
    let Ok(revision) = revision_now() else { return false };

    let copy = file_with(b"");
    let replay = Replay::open(file.reopen().unwrap(), &env::temp_dir());
    if replay.and_then(|replay| replay.write(copy.reopen().unwrap())).is_ok() {
        assert_eq!(snapshot_revision(copy.reopen().unwrap()).unwrap(), revision);
    }
    if set_root_password(file.path(), "hash").is_ok() {
        assert_eq!(revision_now().unwrap(), revision);
    }
    if let Ok(raised) = raise_snapshot_revision(file.path(), RAISED) {
        assert!(raised >= RAISED && raised > revision);
        assert_eq!(revision_now().unwrap(), raised);
    }
    true
}

/// Otherwise nearly every change to a meta page would end at its checksum.
fn with_meta_checksums(input: &[u8]) -> Vec<u8> {
    let mut bytes = input.to_vec();
    for meta in bytes.chunks_mut(4096).take(2).filter_map(|page| page.get_mut(16..80)) {
        let mut hasher = fnv::FnvHasher::default();
        hasher.write(&meta[..56]);
        meta[56..].copy_from_slice(&hasher.finish().to_ne_bytes());
    }
    bytes
}
