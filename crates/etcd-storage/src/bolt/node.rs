//! Encodes a node as pages.

use super::layout::{BRANCH, ELEMENT, LEAF, PAGE_HEADER};
use crate::error::{Result, damaged};

/// A branch's item has a child, and a leaf's has flags and a value.
#[derive(Default)]
pub struct Item {
    pub key: Vec<u8>,
    pub value: Vec<u8>,
    pub flags: u32,
    pub child: u64,
}

impl Item {
    /// The room that it takes in a page.
    pub fn size(&self) -> u64 {
        ELEMENT + (self.key.len() + self.value.len()) as u64
    }
}

/// A whole number of pages, the first of which has this ID.
pub fn encode(id: u64, page_size: u64, is_leaf: bool, items: &[Item]) -> Result<Vec<u8>> {
    let size = PAGE_HEADER + items.iter().map(Item::size).sum::<u64>();
    let (Ok(count), Ok(_)) = (u16::try_from(items.len()), u32::try_from(size)) else {
        return damaged("a page is too full");
    };
    let pages = size.div_ceil(page_size);
    let mut bytes = header(id, if is_leaf { LEAF } else { BRANCH }, count, pages as u32 - 1);
    bytes.reserve_exact((pages * page_size - PAGE_HEADER) as usize);
    // From the element to its key.
    let mut offset = u32::from(count) * ELEMENT as u32;
    for item in items {
        let (key_size, value_size) = (item.key.len() as u32, item.value.len() as u32);
        if is_leaf {
            bytes.extend([item.flags, offset, key_size, value_size].map(u32::to_ne_bytes).as_flattened());
        } else {
            bytes.extend([offset, key_size].map(u32::to_ne_bytes).as_flattened());
            bytes.extend(item.child.to_ne_bytes());
        }
        offset = offset - ELEMENT as u32 + key_size + value_size;
    }
    for item in items {
        bytes.extend(&item.key);
        bytes.extend(&item.value);
    }
    bytes.resize((pages * page_size) as usize, 0);
    Ok(bytes)
}

pub fn header(id: u64, kind: u16, count: u16, overflow: u32) -> Vec<u8> {
    [&id.to_ne_bytes()[..], &kind.to_ne_bytes(), &count.to_ne_bytes(), &overflow.to_ne_bytes()].concat()
}
