//! Writes a new file in one pass, from records that come in order. Only one node of each level is in memory.

use std::{fs::File, io::Write, mem};

use super::layout::{IS_BUCKET, PAGE_HEADER};
use super::meta::Meta;
use super::node::{Item, encode};
use crate::{error::Result, scratch::Appender};

const PAGE_SIZE: u64 = 4096;
/// bbolt panics when it rebalances under a branch that has only one child.
const MIN_ITEMS: usize = 2;

pub struct Builder {
    file: Appender,
    pages: u64,
    /// The unfinished node of each level of the current bucket, the leaf first.
    levels: Vec<Level>,
    buckets: Vec<Item>,
}

#[derive(Default)]
struct Level {
    items: Vec<Item>,
    /// How many of the first items fit in the node's pages, and their size.
    fitting: usize,
    size: u64,
}

impl Level {
    fn push(&mut self, item: Item) {
        let (used, is_full) = (PAGE_HEADER + self.size, self.fitting < self.items.len());
        if self.fitting < MIN_ITEMS || !is_full && used + item.size() <= used.next_multiple_of(PAGE_SIZE) {
            (self.fitting, self.size) = (self.fitting + 1, self.size + item.size());
        }
        self.items.push(item);
    }

    /// A full node, once enough items are left over for the next.
    fn take_full(&mut self) -> Option<Vec<Item>> {
        let rest =
            (self.items.len() >= self.fitting + MIN_ITEMS).then(|| self.items.split_off(self.fitting))?;
        let full = mem::take(self).items;
        rest.into_iter().for_each(|item| self.push(item));
        Some(full)
    }
}

impl Builder {
    /// The file is empty.
    pub fn new(file: File) -> Result<Self> {
        let mut file = Appender::new(file);
        file.write_all(&[0; 2 * PAGE_SIZE as usize])?;
        Ok(Self { file, pages: 2, levels: Vec::new(), buckets: Vec::new() })
    }

    /// Adds a record to the current bucket. Its key is after all earlier ones.
    pub fn push(&mut self, key: &[u8], value: &[u8]) -> Result<()> {
        self.add(0, Item { key: key.into(), value: value.into(), ..Item::default() })
    }

    /// Gives the records since the last bucket this name, which is after all earlier names.
    pub fn end_bucket(&mut self, name: &[u8]) -> Result<()> {
        let value = [self.end_tree()?, 0].map(u64::to_ne_bytes).concat();
        self.buckets.push(Item { key: name.into(), value, flags: IS_BUCKET, child: 0 });
        Ok(())
    }

    pub fn finish(mut self) -> Result<File> {
        mem::take(&mut self.buckets).into_iter().try_for_each(|bucket| self.add(0, bucket))?;
        let root = self.end_tree()?;
        let (meta, file) = (Meta::new(PAGE_SIZE, root, self.pages), self.file.finish()?);
        meta.write(&file)?;
        meta.next().write(&file)?;
        Ok(file)
    }

    fn add(&mut self, level: usize, item: Item) -> Result<()> {
        self.levels.resize_with(self.levels.len().max(level + 1), Level::default);
        self.levels[level].push(item);
        let Some(full) = self.levels[level].take_full() else { return Ok(()) };
        let parent = self.write(level, full)?;
        self.add(level + 1, parent)
    }

    /// Writes the unfinished nodes, and returns the root's page.
    fn end_tree(&mut self) -> Result<u64> {
        let mut level = 0;
        loop {
            let items = self.levels.get_mut(level).map(mem::take).unwrap_or_default().items;
            let parent = self.write(level, items)?;
            level += 1;
            if level >= self.levels.len() {
                self.levels.clear();
                return Ok(parent.child);
            }
            self.add(level, parent)?;
        }
    }

    /// Returns the item by which the node's parent refers to it.
    fn write(&mut self, level: usize, items: Vec<Item>) -> Result<Item> {
        let (child, bytes) = (self.pages, encode(self.pages, PAGE_SIZE, level == 0, &items)?);
        self.file.write_all(&bytes)?;
        self.pages += bytes.len() as u64 / PAGE_SIZE;
        let key = items.into_iter().next().map(|first| first.key).unwrap_or_default();
        Ok(Item { key, child, ..Item::default() })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::bolt::{Bolt, read::Node};

    fn assert_balanced(bolt: &mut Bolt, node: &Node) {
        assert!(node.is_leaf || node.elements.len() >= MIN_ITEMS);
        for element in node.elements.iter().filter(|_| !node.is_leaf) {
            let child = bolt.node(element.child).unwrap();
            assert_balanced(bolt, &child);
        }
    }

    #[test]
    fn every_number_of_records_reads_back_and_no_branch_has_one_child() {
        // With these keys a node holds four, so a few records make a deep tree.
        let key = |number: u32| [&number.to_be_bytes()[..], &[0; 900]].concat();
        for count in 0..300 {
            let mut builder = Builder::new(tempfile::tempfile().unwrap()).unwrap();
            (0..count).for_each(|number| builder.push(&key(number), &number.to_be_bytes()).unwrap());
            builder.end_bucket(b"key").unwrap();
            let (mut bolt, mut found) = (Bolt::open(builder.finish().unwrap()).unwrap(), Vec::new());
            bolt.walk_bucket(b"key", |_, value| {
                found.push(u32::from_be_bytes(value.try_into().unwrap()));
                Ok(())
            })
            .unwrap();
            assert_eq!(found, Vec::from_iter(0..count));
            let root = bolt.node(bolt.meta.root).unwrap();
            let bucket = bolt.bucket(&root.elements[0].value).unwrap();
            assert_balanced(&mut bolt, &bucket);
        }
    }
}
