//! Finds the records that a compaction drops, without holding every key in memory.
//!
//! The keys' hashes are spread over temporary files, and each file is then read by itself.

use std::collections::HashMap;
use std::io::{self, BufReader, BufWriter, Read, Seek, Write};
use std::{fs::File, path::Path};

use ring::digest::{SHA256, digest};

const PARTITIONS: usize = 256;
/// Users choose keys, so the hash is cryptographic, and long enough that two never share one.
const HASH: usize = 16;

pub struct Compaction {
    partitions: Vec<BufWriter<File>>,
    records: u64,
}

/// A bit for each record, by its place in the order in which they were added.
#[derive(Default)]
pub struct Dropped(Vec<u64>);

impl Dropped {
    pub fn contains(&self, index: u64) -> bool {
        self.0.get((index / 64) as usize).is_some_and(|bits| bits >> (index % 64) & 1 == 1)
    }

    fn insert(&mut self, index: u64) {
        self.0[(index / 64) as usize] |= 1 << (index % 64);
    }
}

impl Compaction {
    pub fn new(scratch: &Path) -> io::Result<Self> {
        let partition = |_| Ok(BufWriter::with_capacity(4096, tempfile::tempfile_in(scratch)?));
        Ok(Self { partitions: (0..PARTITIONS).map(partition).collect::<io::Result<_>>()?, records: 0 })
    }

    /// Takes the records up to the compaction's revision, oldest first. Only each key's last is kept, and only if
    /// `may_stay`.
    pub fn add(&mut self, key: &[u8], may_stay: bool) -> io::Result<()> {
        let (hash, entry) = (digest(&SHA256, key), self.records << 1 | u64::from(may_stay));
        let partition = &mut self.partitions[usize::from(hash.as_ref()[HASH])];
        self.records += 1;
        partition.write_all(&hash.as_ref()[..HASH])?;
        partition.write_all(&entry.to_ne_bytes())
    }

    pub fn finish(self) -> io::Result<Dropped> {
        let (mut dropped, mut latest) =
            (Dropped(vec![0; self.records.div_ceil(64) as usize]), HashMap::new());
        for partition in self.partitions {
            let mut file = partition.into_inner()?;
            let entries = file.stream_position()? / (HASH as u64 + 8);
            file.rewind()?;
            let (mut file, mut hash, mut entry) = (BufReader::new(file), [0; HASH], [0; 8]);
            for _ in 0..entries {
                file.read_exact(&mut hash)?;
                file.read_exact(&mut entry)?;
                let entry = u64::from_ne_bytes(entry);
                let (index, may_stay) = (entry >> 1, entry & 1 == 1);
                let superseded = latest.insert(hash, index);
                superseded
                    .into_iter()
                    .chain((!may_stay).then_some(index))
                    .for_each(|index| dropped.insert(index));
            }
            latest.clear();
        }
        Ok(dropped)
    }
}
