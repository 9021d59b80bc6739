//! Snapshots: a member's database, and then that database's SHA-256.

use std::time::Duration;

use ring::digest::{Context, SHA256};
use tonic::Streaming;

use crate::pb::{self, maintenance_client::MaintenanceClient};
use crate::{Client, Error};

const TRAILER: usize = 32;
/// A database is whole pages, which is how etcd tells that a file has a trailer.
const SECTOR: u64 = 512;
/// bbolt's magic number follows the first page's header, in its machine's byte order.
const MAGIC: u32 = 0xED0C_DAED;
const MAGIC_AT: usize = 16;

/// Each message reads on from the name of the file that it is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Flaw {
    #[error("is empty")]
    Empty,
    #[error("is not an etcd snapshot")]
    Foreign,
    #[error("has no SHA-256 trailer: it is truncated, or is a copy of a member's database")]
    Truncated,
    #[error("is corrupt: its content does not match its SHA-256 trailer")]
    Corrupt,
}

/// A whole snapshot file, trailer included.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Summary {
    pub size: u64,
    /// `sha256:` and what `sha256sum` prints.
    pub checksum: String,
}

/// Checks a snapshot as it goes by, and hashes each byte once.
pub struct Verifier {
    digest: Context,
    head: Vec<u8>,
    /// The last bytes, which are not hashed until others follow them.
    tail: Vec<u8>,
    size: u64,
}

impl Default for Verifier {
    fn default() -> Self {
        Self { digest: Context::new(&SHA256), head: Vec::new(), tail: Vec::new(), size: 0 }
    }
}

impl Verifier {
    /// Fails as soon as the file shows itself to be something else.
    pub fn update(&mut self, bytes: &[u8]) -> Result<(), Flaw> {
        self.size += bytes.len() as u64;
        self.head.extend(bytes.iter().take(MAGIC_AT + 4 - self.head.len()));
        let (body, end) = bytes.split_at(bytes.len().saturating_sub(TRAILER));
        let settled = (self.tail.len() + end.len()).saturating_sub(TRAILER);
        self.digest.update(self.tail.drain(..settled).as_slice());
        self.digest.update(body);
        self.tail.extend(end);
        if self.is_database() == Some(false) { Err(Flaw::Foreign) } else { Ok(()) }
    }

    pub fn finish(&self) -> Result<Summary, Flaw> {
        let mut digest = self.digest.clone();
        match self.size {
            0 => return Err(Flaw::Empty),
            _ if self.is_database() != Some(true) => return Err(Flaw::Foreign),
            size if size % SECTOR != TRAILER as u64 => return Err(Flaw::Truncated),
            _ if digest.clone().finish().as_ref() != self.tail => return Err(Flaw::Corrupt),
            _ => digest.update(&self.tail),
        }
        let hex: String = digest.finish().as_ref().iter().map(|byte| format!("{byte:02x}")).collect();
        Ok(Summary { size: self.size, checksum: format!("sha256:{hex}") })
    }

    fn is_database(&self) -> Option<bool> {
        let magic = self.head.get(MAGIC_AT..MAGIC_AT + 4)?;
        Some(magic == MAGIC.to_le_bytes() || magic == MAGIC.to_be_bytes())
    }
}

/// A snapshot on its way from a member.
pub struct Snapshot {
    messages: Streaming<pb::SnapshotResponse>,
    deadline: Duration,
    verifier: Verifier,
}

impl Snapshot {
    /// The next bytes of the file, or `None` once all of it has come and matched its trailer.
    /// The client's deadline applies to each call.
    pub async fn chunk(&mut self) -> Result<Option<Vec<u8>>, Error> {
        // `remaining_bytes` reaches zero before the trailer, so only the end of the stream counts.
        let message = tokio::time::timeout(self.deadline, self.messages.message()).await;
        match message.map_err(|_| Error::Timeout)?? {
            Some(message) => self.verifier.update(&message.blob).map(|()| Some(message.blob)).map_err(flawed),
            None => self.summary().map(|_| None),
        }
    }

    /// Fails until the whole file has come.
    pub fn summary(&self) -> Result<Summary, Error> {
        self.verifier.finish().map_err(flawed)
    }
}

fn flawed(flaw: Flaw) -> Error {
    Error::Transport(format!("what it sent {flaw}"))
}

impl Client {
    /// This member's database as it is now. It takes root, but no quorum.
    pub async fn snapshot(&self) -> Result<Snapshot, Error> {
        let messages =
            self.call(MaintenanceClient::new(self.service()).snapshot(pb::SnapshotRequest {})).await?;
        Ok(Snapshot { messages, deadline: self.deadline, verifier: Verifier::default() })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn file() -> Vec<u8> {
        let mut file = vec![7; 4096];
        file[MAGIC_AT..MAGIC_AT + 4].copy_from_slice(&MAGIC.to_le_bytes());
        file.extend(ring::digest::digest(&SHA256, &file).as_ref());
        file
    }

    fn verify(file: &[u8], step: usize) -> Result<Summary, Flaw> {
        let mut verifier = Verifier::default();
        file.chunks(step).try_for_each(|chunk| verifier.update(chunk))?;
        verifier.finish()
    }

    #[test]
    fn a_snapshot_passes_however_it_is_split() {
        // From `sha256sum`.
        let checksum = "sha256:d82021c2d9cde23306653d2d54e5cc9f261b11d28c3016fad30bdf4fca172b70".into();
        let expected = Ok(Summary { size: 4128, checksum });
        for step in [1, 5, 31, 32, 33, 4096, 4100, 10_000] {
            assert_eq!(verify(&file(), step), expected, "{step}");
        }
    }

    #[test]
    fn each_flaw_of_a_snapshot_is_named() {
        let mut flipped = file();
        flipped[2000] ^= 1;
        assert_eq!(verify(&flipped, 100), Err(Flaw::Corrupt));
        assert_eq!(verify(&file()[..2048 + TRAILER], 100), Err(Flaw::Corrupt));
        assert_eq!(verify(&file()[..4096], 100), Err(Flaw::Truncated));
        assert_eq!(verify(&[], 100), Err(Flaw::Empty));
        assert_eq!(verify(b"short", 100), Err(Flaw::Foreign));
        // The trailer of nothing matches, but there is no database.
        assert_eq!(verify(ring::digest::digest(&SHA256, &[]).as_ref(), 100), Err(Flaw::Foreign));
    }
}
