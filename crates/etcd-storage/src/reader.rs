//! Reads any part of a file through one small buffer.

use std::{fs::File, io, ops::Range, os::unix::fs::FileExt, path::Path};

use crate::error::{Result, damaged};

/// Offsets in a file.
pub type Span = Range<u64>;

const BLOCK: u64 = 4096;

pub struct Reader {
    pub file: File,
    pub size: u64,
    read_ahead: u64,
    buffer: Vec<u8>,
    buffered: Span,
}

impl Reader {
    /// For a file that is read from start to end.
    pub fn sequential(path: &Path) -> io::Result<Self> {
        Ok(Self { read_ahead: 16 * BLOCK, ..Self::new(File::open(path)?)? })
    }

    pub fn new(file: File) -> io::Result<Self> {
        let metadata = file.metadata()?;
        if !metadata.is_file() {
            return Err(io::Error::new(io::ErrorKind::InvalidInput, "it is not a regular file"));
        }
        Ok(Self { file, size: metadata.len(), read_ahead: BLOCK, buffer: Vec::new(), buffered: 0..0 })
    }

    /// The caller limits the span's length.
    pub fn bytes(&mut self, span: Span) -> Result<&[u8]> {
        if span.start > span.end || span.end > self.size {
            return damaged("the file is truncated");
        }
        if span.start < self.buffered.start || span.end > self.buffered.end {
            let start = span.start - span.start % BLOCK;
            let end = span.end.next_multiple_of(BLOCK).max(start + self.read_ahead).min(self.size);
            self.buffered = 0..0;
            self.buffer.resize((end - start) as usize, 0);
            self.file.read_exact_at(&mut self.buffer, start)?;
            self.buffered = start..end;
        }
        let offset = |at| (at - self.buffered.start) as usize;
        Ok(&self.buffer[offset(span.start)..offset(span.end)])
    }

    pub fn array<const N: usize>(&mut self, at: u64) -> Result<[u8; N]> {
        let mut array = [0; N];
        array.copy_from_slice(self.bytes(at..at.saturating_add(N as u64))?);
        Ok(array)
    }

    pub fn write(&mut self, at: u64, bytes: &[u8]) -> io::Result<()> {
        self.buffered = 0..0;
        self.file.write_all_at(bytes, at)?;
        self.size = self.size.max(at + bytes.len() as u64);
        Ok(())
    }

    /// Continues a CRC-32C over the span.
    pub fn crc(&mut self, crc: u32, span: Span) -> Result<u32> {
        pieces(span, BLOCK).try_fold(crc, |crc, piece| Ok(crc32c::crc32c_append(crc, self.bytes(piece)?)))
    }
}

/// Splits a span at each multiple of `size`.
pub fn pieces(span: Span, size: u64) -> impl Iterator<Item = Span> {
    (span.start / size..span.end.div_ceil(size))
        .map(move |index| (index * size).max(span.start)..((index + 1) * size).min(span.end))
        .filter(|piece| !piece.is_empty())
}
