//! Raft snapshots: the `.snap` files, which mark a position in the log and hold no keys.

use crate::data_dir::{SNAP, names};
use crate::error::{Result, damaged, unless_damaged};
use crate::proto::Kind::{Bytes, Number};
use crate::proto::decode;
use crate::{DataDir, reader::Reader};

/// The default is the start of the log.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Snapshot {
    pub index: u64,
    pub term: u64,
}

/// The newest of these snapshots that has a valid file. etcd ignores the other files.
pub fn newest(dir: &DataDir, recorded: &[Snapshot]) -> Result<Option<Snapshot>> {
    let folder = dir.join(SNAP);
    for name in names(&folder)?.iter().rev().filter(|name| name.ends_with(".snap")) {
        let found = unless_damaged(read(&mut Reader::sequential(&folder.join(name))?))?;
        if found.is_some_and(|snapshot| recorded.contains(&snapshot)) {
            return Ok(found);
        }
    }
    Ok(None)
}

fn read(reader: &mut Reader) -> Result<Snapshot> {
    let [crc, data] = decode(reader, 0..reader.size, [Number, Bytes])?;
    if data.bytes.is_empty() || reader.crc(0, data.bytes.clone())? != crc.number as u32 {
        return damaged("its CRC does not match");
    }
    let [_, metadata] = decode(reader, data.bytes, [Bytes, Bytes])?;
    let [_, index, term] = decode(reader, metadata.bytes, [Bytes, Number, Number])?;
    Ok(Snapshot { index: index.number, term: term.number })
}
