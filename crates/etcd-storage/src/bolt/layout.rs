//! The sizes and flags in a page.

/// A page's ID, type, number of elements and number of overflow pages.
pub const PAGE_HEADER: u64 = 16;
pub const ELEMENT: u64 = 16;
/// A bucket's root page and sequence. If the root is 0, the bucket's only page follows inline.
pub const BUCKET_HEADER: u64 = 16;

pub const BRANCH: u16 = 0x01;
pub const LEAF: u16 = 0x02;
pub const META: u16 = 0x04;
pub const FREELIST: u16 = 0x10;
pub const IS_BUCKET: u32 = 0x01;

pub const MAX_KEY: u64 = 32_768;
/// Far more than any real tree, and little enough for the stack.
pub const MAX_DEPTH: usize = 64;
