//! One transaction that sets a few keys of one bucket.
//!
//! Changed nodes are copied to the end of the database, and take effect when the other meta page is written.
//! No node is split and no freelist is kept: bbolt does both the next time that it needs to.

use super::layout::{BUCKET_HEADER, IS_BUCKET, MAX_DEPTH};
use super::meta::Meta;
use super::node::{Item, encode};
use super::read::{Bolt, Node};
use crate::error::{Result, damaged};

/// etcd's root and meta buckets hold a few kilobytes.
const MAX_NODE: u64 = 16 << 20;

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
        if id > self.reader.size / page_size {
            return damaged("the file is truncated");
        }
        let bytes = encode(id, page_size, is_leaf, items)?;
        self.reader.write(id * page_size, &bytes)?;
        self.meta.pages += bytes.len() as u64 / page_size;
        Ok(id)
    }

    fn commit(&self, meta: &Meta) -> Result<()> {
        let file = &self.reader.file;
        file.sync_all()?;
        meta.write(file)?;
        Ok(file.sync_all()?)
    }
}
