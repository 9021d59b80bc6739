//! One transaction that sets a few keys of one bucket.
//!
//! Changed nodes are copied to the end of the database, and take effect when the other meta page is written.
//! No node is split and no freelist is kept: bbolt does both the next time that it needs to.

use std::os::unix::fs::FileExt;

use super::layout::{BRANCH, BUCKET_HEADER, ELEMENT, IS_BUCKET, LEAF, MAX_DEPTH, META, PAGE_HEADER};
use super::meta::Meta;
use super::read::{Bolt, Node};
use crate::error::{Result, damaged};

/// etcd's root and meta buckets hold a few kilobytes.
const MAX_NODE: u64 = 16 << 20;

#[derive(Default)]
struct Item {
    key: Vec<u8>,
    value: Vec<u8>,
    flags: u32,
    child: u64,
}

type Pair<'a> = (&'a [u8], &'a [u8]);
/// Changes the items that were copied from a leaf.
type Edit<'a> = dyn FnMut(&mut Bolt, &Node, &mut Vec<Item>) -> Result<()> + 'a;

impl Bolt {
    /// The caller holds the file's lock, and has walked it.
    pub fn put(mut self, bucket: &[u8], pairs: &[Pair]) -> Result<()> {
        let mut meta = self.meta.next();
        let root = self.node(meta.root)?;
        let changed = self.change(&root, bucket, 0, &mut |bolt, leaf, items| {
            let found = items.iter_mut().zip(&leaf.elements).find(|(item, _)| item.key == bucket);
            let Some((item, element)) = found.filter(|(item, _)| item.flags & IS_BUCKET != 0) else {
                return damaged(format!("there is no bucket {}", bucket.escape_ascii()));
            };
            let mut node = bolt.bucket(&element.value)?;
            // Each pair starts from the tree that the last one left.
            for (key, value) in pairs {
                let new = bolt.change(&node, key, 0, &mut |_, _, items| {
                    items.retain(|item| item.key != *key);
                    let index = items.partition_point(|item| *item.key < **key);
                    items.insert(index, Item { key: key.to_vec(), value: value.to_vec(), ..Item::default() });
                    Ok(())
                })?;
                node = bolt.node(new.child)?;
            }
            // The header's sequence stays, and any inline page goes.
            item.value.truncate(BUCKET_HEADER as usize);
            item.value.splice(..8, node.pages.start.to_ne_bytes());
            Ok(())
        })?;
        (meta.root, meta.pages) = (changed.child, self.meta.pages);
        self.commit(&meta)
    }

    /// Edits the leaf in which `key` belongs, and writes a copy of each node from it up to `node`.
    /// Returns the branch item that refers to the copy of `node`.
    fn change(&mut self, node: &Node, key: &[u8], depth: usize, edit: &mut Edit) -> Result<Item> {
        let size: u64 = node.elements.iter().map(|element| element.value.end - element.key.start).sum();
        if depth > MAX_DEPTH || size > MAX_NODE {
            return damaged("its buckets are not those of etcd");
        }
        let mut items = Vec::new();
        for element in &node.elements {
            let key = self.reader.bytes(element.key.clone())?.to_vec();
            let value = self.reader.bytes(element.value.clone())?.to_vec();
            items.push(Item { key, value, flags: element.flags, child: element.child });
        }
        let index = items.partition_point(|item| *item.key <= *key).saturating_sub(1);
        match items.get_mut(index).filter(|_| !node.is_leaf) {
            Some(item) => {
                let child = self.node(item.child)?;
                *item = self.change(&child, key, depth + 1, edit)?;
            }
            None => edit(self, node, &mut items)?,
        }
        let key = items.first().map(|first| first.key.clone()).unwrap_or_default();
        Ok(Item { key, child: self.append(node.is_leaf, &items)?, ..Item::default() })
    }

    /// Writes a node after the last page in use, and returns its ID.
    fn append(&mut self, is_leaf: bool, items: &[Item]) -> Result<u64> {
        let (id, page_size) = (self.meta.pages, self.meta.page_size);
        let Ok(count) = u16::try_from(items.len()) else { return damaged("a page is too full") };
        if id > self.reader.size / page_size {
            return damaged("the file is truncated");
        }
        let (mut elements, mut data) = (Vec::new(), Vec::<u8>::new());
        for (item, left) in items.iter().zip((1..=u64::from(count)).rev()) {
            // From the element to its key.
            let offset = (left * ELEMENT) as u32 + data.len() as u32;
            let (key_size, value_size) = (item.key.len() as u32, item.value.len() as u32);
            if is_leaf {
                elements.extend([item.flags, offset, key_size, value_size].map(u32::to_ne_bytes).concat());
            } else {
                elements.extend([offset, key_size].map(u32::to_ne_bytes).concat());
                elements.extend(item.child.to_ne_bytes());
            }
            data.extend(item.key.iter().chain(&item.value));
        }
        let pages = (PAGE_HEADER + (elements.len() + data.len()) as u64).div_ceil(page_size);
        let header = header(id, if is_leaf { LEAF } else { BRANCH }, count, pages as u32 - 1);
        let mut bytes = [header, elements, data].concat();
        bytes.resize((pages * page_size) as usize, 0);
        self.reader.write(id * page_size, &bytes)?;
        self.meta.pages += pages;
        Ok(id)
    }

    fn commit(&self, meta: &Meta) -> Result<()> {
        let file = &self.reader.file;
        file.sync_all()?;
        let page = [header(meta.slot, META, 0, 0), meta.encode()].concat();
        file.write_all_at(&page, meta.slot * meta.page_size)?;
        Ok(file.sync_all()?)
    }
}

fn header(id: u64, kind: u16, count: u16, overflow: u32) -> Vec<u8> {
    [&id.to_ne_bytes()[..], &kind.to_ne_bytes(), &count.to_ne_bytes(), &overflow.to_ne_bytes()].concat()
}
