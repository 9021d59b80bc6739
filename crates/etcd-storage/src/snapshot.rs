//! Snapshot files: a database, and then its SHA-256.

use std::{fs::File, os::unix::fs::FileExt, path::Path};

use prost::Message;
use ring::digest::{Context, SHA256};

use crate::error::Result;
use crate::reader::{Reader, pieces};
use crate::records::{User, decode};
use crate::{bolt::Bolt, database::Database};

const TRAILER: u64 = 32;
const USER_BUCKET: &[u8] = b"authUsers";
const ROOT: &[u8] = b"root";

/// Checks every page and record, and returns the revision at which etcd would start.
pub fn snapshot_revision(file: File) -> Result<i64> {
    Ok(Database::read(&mut Bolt::open(file)?)?.revision())
}

/// Makes a snapshot of a database, and returns its size.
pub fn append_trailer(file: &File) -> Result<u64> {
    let (mut reader, mut digest) = (Reader::new(file.try_clone()?)?, Context::new(&SHA256));
    for piece in pieces(0..reader.size, 256 << 10) {
        digest.update(reader.bytes(piece)?);
    }
    file.write_all_at(digest.finish().as_ref(), reader.size)?;
    Ok(reader.size + TRAILER)
}

/// Opens a snapshot in order to change it, and drops its trailer, which would no longer match.
pub(crate) fn open_to_change(path: &Path) -> Result<Bolt> {
    let file = File::options().read(true).write(true).open(path)?;
    let size = file.metadata()?.len();
    if size % 512 == TRAILER {
        file.set_len(size - TRAILER)?;
    }
    Bolt::open(file)
}

/// Gives root the password with this bcrypt hash, if the snapshot has that user. The file loses its trailer.
pub fn set_root_password(path: &Path, hash: &str) -> Result<()> {
    let (mut bolt, mut root) = (open_to_change(path)?, None);
    bolt.walk_bucket(USER_BUCKET, |name, value| {
        if name == ROOT {
            root = Some(decode::<User>(value)?);
        }
        Ok(())
    })?;
    let Some(root) = root else { return Ok(()) };
    let root = User { password: hash.into(), options: Some(Vec::new()), ..root };
    bolt.put(USER_BUCKET, &[(ROOT, &root.encode_to_vec())])
}
