//! Visits every record, and checks the tree on the way, as bbolt does when it rebuilds its freelist.

use super::layout::{FREELIST, IS_BUCKET, MAX_DEPTH};
use super::read::{Bolt, Node};
use crate::error::{Result, damaged};
use crate::reader::{Reader, Span};

struct Walk<'a, F> {
    bolt: &'a mut Bolt,
    /// A bit for each page.
    seen: Vec<u64>,
    /// Whether to go into a bucket.
    enter: &'a mut dyn FnMut(&[u8]) -> bool,
    visit: F,
}

/// A node's keys are from the first, and before the second.
type Bounds<'a> = (Option<&'a [u8]>, Option<&'a [u8]>);

impl Bolt {
    /// Gives each record's bucket, key and value. A bucket's records come in the order of their keys.
    pub fn walk(&mut self, visit: impl FnMut(&mut Reader, &[u8], Span, Span) -> Result<()>) -> Result<()> {
        self.walk_some(&mut |_| true, visit)
    }

    /// Gives the key and value of each record in one bucket, in order. etcd has no bucket inside another.
    pub fn walk_bucket(
        &mut self,
        name: &[u8],
        mut visit: impl FnMut(&[u8], &[u8]) -> Result<()>,
    ) -> Result<()> {
        self.walk_some(&mut |bucket| bucket == name, |reader, bucket, key, value| {
            let (key, value) = reader.bytes(key.start..value.end)?.split_at((key.end - key.start) as usize);
            if bucket == name { visit(key, value) } else { Ok(()) }
        })
    }

    /// In order.
    pub fn bucket_names(&mut self) -> Result<Vec<Vec<u8>>> {
        let mut names = Vec::new();
        let mut collect = |name: &[u8]| {
            names.push(name.to_vec());
            false
        };
        self.walk_some(&mut collect, |_, _, _, _| Ok(()))?;
        Ok(names)
    }

    fn walk_some(
        &mut self,
        enter: &mut dyn FnMut(&[u8]) -> bool,
        visit: impl FnMut(&mut Reader, &[u8], Span, Span) -> Result<()>,
    ) -> Result<()> {
        let root = self.node(self.meta.root)?;
        let mut walk = Walk { bolt: self, seen: Vec::new(), enter, visit };
        if let Some(id) = walk.bolt.meta.freelist {
            let (FREELIST, pages) = walk.bolt.page(id)? else {
                return damaged(format!("page {id} is not a freelist"));
            };
            walk.mark(pages)?;
        }
        walk.tree(&root, b"", (None, None), 0)
    }
}

impl<F: FnMut(&mut Reader, &[u8], Span, Span) -> Result<()>> Walk<'_, F> {
    fn mark(&mut self, pages: Span) -> Result<()> {
        for id in pages {
            let (index, bit) = ((id / 64) as usize, 1 << (id % 64));
            self.seen.resize(self.seen.len().max(index + 1), 0);
            if self.seen[index] & bit != 0 {
                return damaged(format!("page {id} is used twice"));
            }
            self.seen[index] |= bit;
        }
        Ok(())
    }

    fn key(&mut self, node: &Node, index: usize) -> Result<Option<Vec<u8>>> {
        let Some(element) = node.elements.get(index) else { return Ok(None) };
        Ok(Some(self.bolt.reader.bytes(element.key.clone())?.to_vec()))
    }

    fn tree(&mut self, node: &Node, bucket: &[u8], (low, high): Bounds, depth: usize) -> Result<()> {
        if depth > MAX_DEPTH {
            return damaged("the tree is too deep");
        }
        self.mark(node.pages.clone())?;
        let mut next = self.key(node, 0)?;
        for (index, element) in node.elements.iter().enumerate() {
            let key = std::mem::replace(&mut next, self.key(node, index + 1)?).unwrap_or_default();
            let limit = next.as_deref().or(high);
            if low.is_some_and(|low| *key < *low) || limit.is_some_and(|limit| *key >= *limit) {
                return damaged("keys are out of order");
            }
            if !node.is_leaf {
                let child = self.bolt.node(element.child)?;
                self.tree(&child, bucket, (Some(&key), limit), depth + 1)?;
            } else if element.flags & IS_BUCKET != 0 {
                if !(self.enter)(&key) {
                    continue;
                }
                let name = key.get(..32).unwrap_or(&key).escape_ascii();
                let root = self.bolt.bucket(&element.value);
                let walked = root.and_then(|root| self.tree(&root, &key, (None, None), depth + 1));
                walked.map_err(|error| error.at(format_args!("bucket {name}")))?;
            } else {
                (self.visit)(&mut self.bolt.reader, bucket, element.key.clone(), element.value.clone())?;
            }
        }
        Ok(())
    }
}
