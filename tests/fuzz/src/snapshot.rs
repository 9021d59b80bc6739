//! A snapshot's file: its compression, and its SHA-256 trailer.

use std::io::{Read, Write};

use anyhow::Result;
use flate2::Compression;
use flate2::write::{DeflateEncoder, GzEncoder};
use quorate_etcd::Verifier;
use quorate_snapshot_controller::agent::files::{Identities, decode};
use ring::digest::{SHA256, digest};

use crate::etcd::SNAPSHOT;

/// As the quota limits a restore.
const LARGEST: u64 = 8 << 20;

pub fn seeds() -> Result<Vec<Vec<u8>>> {
    let mut gzip = GzEncoder::new(Vec::new(), Compression::fast());
    // A local file header, for a deflated file named `db`.
    let header = [&b"PK\x03\x04\x14\0\0\0\x08\0"[..], &[0; 16], b"\x02\0\0\0db"].concat();
    let mut zip = DeflateEncoder::new(header, Compression::fast());
    gzip.write_all(&SNAPSHOT).and_then(|()| zip.write_all(&SNAPSHOT))?;
    Ok(vec![SNAPSHOT.clone(), gzip.finish()?, zip.finish()?, zstd::encode_all(&SNAPSHOT[..], 1)?])
}

/// The verdict is the same however the file arrives in pieces, and only a file that matches its trailer passes.
pub fn check(input: &[u8]) -> bool {
    let (Ok(decoded), mut content) = (decode(input, &Identities::default()), Vec::new()) else {
        return false;
    };
    if decoded.content.take(LARGEST).read_to_end(&mut content).is_err() {
        return false;
    }
    let verify = |piece_size| {
        let mut verifier = Verifier::default();
        content.chunks(piece_size).try_for_each(|piece| verifier.update(piece))?;
        verifier.finish().map(|summary| (summary.size, summary.checksum))
    };
    let verdict = verify(usize::MAX);
    assert_eq!(verify(17 + input.len() % 100), verdict);
    if verdict.is_ok() {
        let (database, trailer) = content.split_at(content.len() - 32);
        assert_eq!(digest(&SHA256, database).as_ref(), trailer);
    }
    verdict.is_ok()
}
