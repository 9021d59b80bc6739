//! Finds offsets in etcd's files and changes them, without the code under test.

use std::{
    fs::{self, File},
    io::Read,
    os::unix::fs::FileExt,
    path::Path,
};

pub fn write(path: &Path, at: usize, bytes: &[u8]) {
    File::options().write(true).open(path).unwrap().write_all_at(bytes, at as u64).unwrap();
}

pub fn truncate(path: &Path, size: usize) {
    File::options().write(true).open(path).unwrap().set_len(size as u64).unwrap();
}

pub fn head(path: &Path) -> Vec<u8> {
    let mut bytes = Vec::new();
    File::open(path).unwrap().take(1 << 20).read_to_end(&mut bytes).unwrap();
    bytes
}

fn long(bytes: &[u8], at: usize) -> usize {
    u64::from_le_bytes(bytes[at..at + 8].try_into().unwrap()) as usize
}

/// The offset of each record in a log file's first megabyte, and then of their end.
pub fn records(path: &Path) -> Vec<usize> {
    let bytes = head(path);
    let next = |at: &usize| {
        Some(long(&bytes, *at) as u32 as usize)
            .filter(|size| *size > 0)
            .map(|size| at + 8 + size.next_multiple_of(8))
    };
    std::iter::successors(Some(0), next).collect()
}

/// Offsets in a database.
pub struct Layout {
    bytes: Vec<u8>,
    pub page_size: usize,
    pub meta: usize,
}

impl Layout {
    pub fn of(path: &Path) -> Self {
        let bytes = fs::read(path).unwrap();
        let page_size = long(&bytes, 24) as u32 as usize;
        let meta = if long(&bytes, page_size + 64) > long(&bytes, 64) { page_size } else { 0 };
        Self { bytes, page_size, meta }
    }

    fn word(&self, at: usize) -> usize {
        long(&self.bytes, at) as u32 as usize
    }

    pub fn root(&self) -> usize {
        long(&self.bytes, self.meta + 32) * self.page_size
    }

    pub fn end(&self) -> usize {
        long(&self.bytes, self.meta + 56) * self.page_size
    }

    pub fn child(&self, branch: usize, index: usize) -> usize {
        assert_eq!(self.bytes[branch + 8], 1, "it is not a branch");
        long(&self.bytes, branch + 24 + 16 * index) * self.page_size
    }

    /// Where a leaf's element has its key and its value.
    pub fn element(&self, leaf: usize, index: usize) -> (usize, usize) {
        let at = leaf + 16 + 16 * index;
        (at + self.word(at + 4), at + self.word(at + 4) + self.word(at + 8))
    }

    /// A bucket's root page, which may be inline.
    pub fn bucket(&self, name: &str) -> usize {
        let mut elements = (0..).map(|index| self.element(self.root(), index));
        let (_, value) = elements.find(|(key, value)| &self.bytes[*key..*value] == name.as_bytes()).unwrap();
        match long(&self.bytes, value) {
            0 => value + 16,
            root => root * self.page_size,
        }
    }

    pub fn leaf(&self) -> usize {
        self.child(self.bucket("key"), 1)
    }
}

/// Gives a database a freelist page, as bbolt does unless it is told not to.
pub fn sync_freelist(path: &Path) {
    let layout = Layout::of(path);
    let id = (layout.end() / layout.page_size) as u64;
    let mut page = [id, 0x10].map(u64::to_le_bytes).concat();
    page.resize(layout.page_size, 0);
    write(path, layout.end(), &page);
    write(path, layout.meta + 48, &[id, id + 1].map(u64::to_le_bytes).concat());
    let fnv = |sum: u64, byte: &u8| (sum ^ u64::from(*byte)).wrapping_mul(0x0100_0000_01B3);
    let sum = head(path)[layout.meta + 16..layout.meta + 72].iter().fold(0xCBF2_9CE4_8422_2325, fnv);
    write(path, layout.meta + 72, &sum.to_le_bytes());
}
