//! The two meta pages. The valid one with the later transaction is current.

use std::{fs::File, hash::Hasher, io, os::unix::fs::FileExt};

use super::layout::{META, PAGE_HEADER};
use super::node::header;
use crate::error::{Result, damaged, unless_damaged};
use crate::reader::Reader;

const MAGIC: u32 = 0xED0C_DAED;
const VERSION: u32 = 2;
/// The bytes that the checksum covers and follows.
const SUMMED: usize = 56;
/// In place of the freelist's page. bbolt then finds the free pages when it opens the file.
const NO_FREELIST: u64 = u64::MAX;

#[derive(Clone, Copy)]
pub struct Meta {
    /// Which of the two pages this is.
    pub slot: u64,
    pub page_size: u64,
    flags: u32,
    pub root: u64,
    sequence: u64,
    pub freelist: Option<u64>,
    /// No page from this one on is in use.
    pub pages: u64,
    transaction: u64,
}

impl Meta {
    pub fn current(reader: &mut Reader) -> Result<Self> {
        let first = unless_damaged(Self::read(reader, 0))?;
        let mut second = None;
        // Without the first, bbolt looks for the second at each possible page size.
        for at in (10..=24).map(|power| 1 << power) {
            if second.is_none() && first.is_none_or(|first| first.page_size == at) {
                second = unless_damaged(Self::read(reader, at))?.filter(|meta| meta.page_size == at);
            }
        }
        match (first, second) {
            (Some(first), Some(second)) if second.transaction > first.transaction => Ok(second),
            (Some(meta), _) | (None, Some(meta)) => Ok(meta),
            (None, None) => damaged("both meta pages are invalid"),
        }
    }

    fn read(reader: &mut Reader, page: u64) -> Result<Self> {
        let at = page + PAGE_HEADER;
        let sum = checksum(&reader.array::<SUMMED>(at)?);
        let mut word = |index: u64| reader.array(at + 4 * index).map(u32::from_ne_bytes);
        let (magic, version, page_size, flags) = (word(0)?, word(1)?, word(2)?, word(3)?);
        let mut long = |index: u64| reader.array(at + 8 * index).map(u64::from_ne_bytes);
        if (magic, version, long(7)?) != (MAGIC, VERSION, sum) || !(1 << 10..=1 << 24).contains(&page_size) {
            return damaged("the meta page is invalid");
        }
        Ok(Self {
            slot: page.min(1),
            page_size: page_size.into(),
            flags,
            root: long(2)?,
            sequence: long(3)?,
            freelist: Some(long(4)?).filter(|page| *page != NO_FREELIST),
            pages: long(5)?,
            transaction: long(6)?,
        })
    }

    /// The meta page of a following transaction, which goes in the other slot.
    pub fn next(&self) -> Self {
        let slot = 1 - self.slot;
        // bbolt picks the slot by the transaction's parity, which a snapshot's copy does not keep to.
        let step = if self.transaction % 2 == slot { 2 } else { 1 };
        Self { slot, freelist: None, transaction: self.transaction.wrapping_add(step), ..*self }
    }

    /// The first meta page of a new file.
    pub fn new(page_size: u64, root: u64, pages: u64) -> Self {
        Self { slot: 0, page_size, flags: 0, root, sequence: 0, freelist: None, pages, transaction: 0 }
    }

    pub fn write(&self, file: &File) -> io::Result<()> {
        file.write_all_at(
            &[header(self.slot, META, 0, 0), self.encode()].concat(),
            self.slot * self.page_size,
        )
    }

    /// What follows the page's header.
    fn encode(&self) -> Vec<u8> {
        let words = [MAGIC, VERSION, self.page_size as u32, self.flags];
        let longs =
            [self.root, self.sequence, self.freelist.unwrap_or(NO_FREELIST), self.pages, self.transaction];
        let mut bytes = words.map(u32::to_ne_bytes).concat();
        bytes.extend(longs.map(u64::to_ne_bytes).concat());
        bytes.extend(checksum(&bytes).to_ne_bytes());
        bytes
    }
}

/// FNV-1a.
fn checksum(bytes: &[u8]) -> u64 {
    let mut hasher = fnv::FnvHasher::default();
    hasher.write(bytes);
    hasher.finish()
}
