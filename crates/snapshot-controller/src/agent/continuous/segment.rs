//! A file of changes while it is being written to the local disk.

use std::collections::HashSet;
use std::io::{self, BufWriter, Read, Seek, SeekFrom, Write};
use std::{fs::File, path::Path};

use quorate_core::snapshot::RestorePoint as Point;
use ring::digest::{Context, SHA256};
use tempfile::{NamedTempFile, TempPath};

use crate::agent::backup::changes::{END, Header, Lease, Record};

/// Files in the scratch directory that start with this are left over from an earlier run.
pub const PREFIX: &str = "quorate-changes-";

pub struct Segment {
    pub from: Point,
    file: BufWriter<File>,
    path: TempPath,
    /// The file's length after the last whole revision.
    pub committed: u64,
    declared: HashSet<i64>,
}

impl Segment {
    pub fn create(scratch: &Path, header: &Header) -> io::Result<Self> {
        let (file, path) = NamedTempFile::with_prefix_in(PREFIX, scratch)?.into_parts();
        let file = BufWriter::with_capacity(64 << 10, file);
        let mut segment = Self { from: header.from, file, path, committed: 0, declared: HashSet::new() };
        header.write(&mut segment.file)?;
        segment.commit()?;
        Ok(segment)
    }

    pub fn write(&mut self, record: Record) -> io::Result<()> {
        record.write(&mut self.file)
    }

    pub fn declare(&mut self, lease: Lease) -> io::Result<()> {
        if self.declared.insert(lease.id) { self.write(Record::Lease(lease)) } else { Ok(()) }
    }

    pub fn revoke(&mut self, id: i64) -> io::Result<()> {
        self.declared.remove(&id);
        self.write(Record::Revoked(id))
    }

    pub fn commit(&mut self) -> io::Result<()> {
        self.committed = self.file.stream_position()?;
        Ok(())
    }

    /// Drops what was not committed, and ends the file. Returns it with its size.
    pub fn finish(self) -> io::Result<(TempPath, u64)> {
        let (mut file, _) = self.file.into_parts();
        file.set_len(self.committed)?;
        file.seek(SeekFrom::End(0))?;
        file.write_all(&END)?;
        file.rewind()?;
        let (mut digest, mut buffer) = (Context::new(&SHA256), vec![0; 64 << 10]);
        while let length @ 1.. = file.read(&mut buffer)? {
            digest.update(&buffer[..length]);
        }
        file.write_all(digest.finish().as_ref())?;
        Ok((self.path, file.stream_position()?))
    }
}
