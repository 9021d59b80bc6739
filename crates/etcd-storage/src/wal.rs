//! The write-ahead log. etcd reads all its files to find the raft snapshots, and then reads the entries from
//! the file that holds the chosen snapshot.

use std::{collections::VecDeque, path::PathBuf};

use crate::data_dir::{SNAP, WAL, names};
use crate::error::{Error, Result, damaged};
use crate::proto::Kind::{Bytes, Number};
use crate::proto::{Failure, decode};
use crate::reader::{Reader, Span, pieces};
use crate::{DataDir, snap::Snapshot};

const METADATA: u64 = 1;
const ENTRY: u64 = 2;
const STATE: u64 = 3;
const CRC: u64 = 4;
const SNAPSHOT: u64 = 5;

/// A record's length comes before it.
const FRAME: u64 = 8;
const SECTOR: u64 = 512;
/// etcd keeps the files of only the last five.
const MAX_SNAPSHOTS: usize = 4096;

pub struct Wal {
    folder: PathBuf,
    segments: Vec<Segment>,
    /// Before 3.7, etcd treats a record that ends in the middle of a field as a torn write.
    pub short_is_torn: bool,
}

struct Segment {
    name: String,
    sequence: u64,
    first_index: u64,
}

impl Segment {
    fn parse(name: String) -> Option<Self> {
        let (sequence, index) = name.strip_suffix(".wal")?.split_once('-')?;
        let hex = |digits| u64::from_str_radix(digits, 16).ok();
        Some(Self { sequence: hex(sequence)?, first_index: hex(index)?, name })
    }

    fn path(&self) -> String {
        format!("{WAL}/{}", self.name)
    }
}

enum Frame {
    Record {
        kind: u64,
        data: Span,
        next: u64,
    },
    End,
    /// A write that did not finish.
    Torn,
}

impl Wal {
    pub fn find(dir: &DataDir) -> Result<Option<Self>> {
        let folder = dir.join(WAL);
        let segments: Vec<_> = names(&folder)?.into_iter().filter_map(Segment::parse).collect();
        Ok((!segments.is_empty()).then_some(Self { folder, segments, short_is_torn: true }))
    }

    /// The committed snapshots, in the order in which they were recorded.
    pub fn snapshots(&self) -> Result<Vec<Snapshot>> {
        let (mut snapshots, mut commit) = (VecDeque::new(), 0);
        self.read(&self.segments, |reader, kind, data| {
            match kind {
                SNAPSHOT => {
                    if snapshots.len() == MAX_SNAPSHOTS {
                        snapshots.pop_front();
                    }
                    snapshots.push_back(snapshot(reader, data)?);
                }
                STATE => commit = commit_index(reader, data)?,
                _ => {}
            }
            Ok(())
        })?;
        Ok(snapshots.into_iter().filter(|snapshot| snapshot.index <= commit).collect())
    }

    /// Checks the log from a snapshot on, and returns its last index.
    pub fn replay(&self, start: Snapshot) -> Result<u64> {
        let Some(first) = self.segments.iter().rposition(|segment| segment.first_index <= start.index) else {
            let gone = format!("the entries after index {} are gone", start.index);
            return damaged(format!("{WAL}: {gone}, and {SNAP} has no later raft snapshot"));
        };
        let segments = &self.segments[first..];
        for (before, after) in segments.iter().zip(&segments[1..]) {
            if before.sequence != 0 && before.sequence.checked_add(1) != Some(after.sequence) {
                return damaged(format!("{}: the file before it is missing", after.path()));
            }
        }

        let (mut last, mut commit, mut identity) = (start.index, 0, None);
        let torn = self.read(segments, |reader, kind, data| {
            match kind {
                ENTRY => {
                    let [_, _, index, _] = decode(reader, data, [Number, Number, Number, Bytes])?;
                    if index.number > last.saturating_add(1) {
                        return damaged(format!("the entries after index {last} are missing"));
                    }
                    // An index that comes again replaces that entry and all later ones.
                    if index.number > start.index {
                        last = index.number;
                    }
                }
                STATE => commit = commit_index(reader, data)?,
                METADATA => {
                    let ids = decode(reader, data, [Number; 2])?.map(|id| id.number);
                    if *identity.get_or_insert(ids) != ids {
                        return damaged("it belongs to another member");
                    }
                }
                SNAPSHOT => {
                    let found = snapshot(reader, data)?;
                    if found.index == start.index && found.term != start.term {
                        return damaged(format!("raft snapshot {} has another term", start.index));
                    }
                }
                CRC => {}
                _ => return damaged("a record is of an unknown type"),
            }
            Ok(())
        })?;

        // etcd repairs only the last file.
        if let Some(segment) = torn.and_then(|index| segments[..segments.len() - 1].get(index)) {
            return damaged(format!("{}: the file is truncated", segment.path()));
        }
        if identity.is_none() {
            return damaged(format!("{WAL}: the member's ID is missing"));
        }
        if commit > last {
            return damaged(format!("{WAL}: the committed entries after index {last} are missing"));
        }
        Ok(last)
    }

    /// Stops at a torn record, and says which of the files it is in.
    fn read(
        &self,
        segments: &[Segment],
        mut visit: impl FnMut(&mut Reader, u64, Span) -> Result<()>,
    ) -> Result<Option<usize>> {
        let mut crc = 0;
        for (index, segment) in segments.iter().enumerate() {
            let mut reader = Reader::sequential(&self.folder.join(&segment.name))?;
            let (mut at, is_last) = (0, index + 1 == segments.len());
            loop {
                let place = move |error: Error| error.at(format_args!("{}: offset {at}", segment.path()));
                match self.frame(&mut reader, at, &mut crc, is_last).map_err(place)? {
                    Frame::Record { kind, data, next } => {
                        visit(&mut reader, kind, data).map_err(place)?;
                        at = next;
                    }
                    Frame::End => break,
                    Frame::Torn => return Ok(Some(index)),
                }
            }
        }
        Ok(None)
    }

    /// `crc` runs through all the records of all the files.
    fn frame(&self, reader: &mut Reader, at: u64, crc: &mut u32, is_last_file: bool) -> Result<Frame> {
        let header = match reader.size - at {
            0 => 0,
            1..FRAME => return Ok(Frame::Torn),
            _ => u64::from_le_bytes(reader.array(at)?),
        };
        if header == 0 {
            return Ok(Frame::End);
        }
        let padding = if header >> 63 == 1 { (header >> 56) & 7 } else { 0 };
        let record = at + FRAME..at + FRAME + (header & (u64::MAX >> 8));
        let next = record.end + padding;
        if next > reader.size {
            return Ok(Frame::Torn);
        }

        let decoded = decode(reader, record.clone(), [Number, Number, Bytes]);
        if self.short_is_torn && matches!(decoded, Err(Failure::Short)) {
            return Ok(Frame::Torn);
        }
        let checked = decoded.map_err(Error::from).and_then(|[kind, stated, data]| {
            let stated = stated.number as u32;
            if kind.number != CRC && reader.crc(*crc, data.bytes.clone())? != stated {
                return damaged("a record's CRC does not match");
            }
            Ok((kind.number, stated, data.bytes))
        });
        match checked {
            Ok((CRC, stated, _)) if *crc != 0 && *crc != stated => {
                damaged("it does not follow on from the file before it")
            }
            Ok((kind, stated, data)) => {
                *crc = stated;
                Ok(Frame::Record { kind, data, next })
            }
            Err(Error::Damaged(_)) if is_last_file && has_blank_sector(reader, record.start..next)? => {
                Ok(Frame::Torn)
            }
            Err(error) => Err(error),
        }
    }
}

/// Files are preallocated, so what was never written reads as zeros.
fn has_blank_sector(reader: &mut Reader, span: Span) -> Result<bool> {
    for sector in pieces(span, SECTOR) {
        if reader.bytes(sector)?.iter().all(|byte| *byte == 0) {
            return Ok(true);
        }
    }
    Ok(false)
}

fn snapshot(reader: &mut Reader, data: Span) -> Result<Snapshot> {
    let [index, term] = decode(reader, data, [Number; 2])?;
    Ok(Snapshot { index: index.number, term: term.number })
}

fn commit_index(reader: &mut Reader, data: Span) -> Result<u64> {
    let [_, _, commit] = decode(reader, data, [Number; 3])?;
    Ok(commit.number)
}
