//! Reads pages and nodes, and checks their bounds.

use std::fs::File;

use super::layout::{BRANCH, BUCKET_HEADER, ELEMENT, IS_BUCKET, LEAF, MAX_KEY, PAGE_HEADER};
use super::meta::Meta;
use crate::error::{Result, damaged};
use crate::reader::{Reader, Span};

pub struct Bolt {
    pub(super) reader: Reader,
    pub(super) meta: Meta,
}

pub struct Node {
    pub is_leaf: bool,
    /// None for an inline bucket.
    pub pages: Span,
    pub elements: Vec<Element>,
}

/// A branch's element has a child, and a leaf's has flags and a value.
pub struct Element {
    pub key: Span,
    pub value: Span,
    pub flags: u32,
    pub child: u64,
}

impl Bolt {
    pub fn open(file: File) -> Result<Self> {
        let mut reader = Reader::new(file)?;
        Ok(Self { meta: Meta::current(&mut reader)?, reader })
    }

    /// The page's type, and the IDs of it and its overflow pages.
    pub(super) fn page(&mut self, id: u64) -> Result<(u16, Span)> {
        let in_file = self.reader.size / self.meta.page_size;
        if !(2..self.meta.pages).contains(&id) {
            return damaged(format!("page {id} is out of range"));
        }
        if id >= in_file {
            return damaged("the file is truncated");
        }
        let at = id * self.meta.page_size;
        if u64::from_ne_bytes(self.reader.array(at)?) != id {
            return damaged(format!("page {id} has the wrong ID"));
        }
        let end = id + 1 + u64::from(u32::from_ne_bytes(self.reader.array(at + 12)?));
        if end > self.meta.pages {
            return damaged(format!("page {id} overflows the database"));
        }
        if end > in_file {
            return damaged("the file is truncated");
        }
        Ok((u16::from_ne_bytes(self.reader.array(at + 8)?), id..end))
    }

    pub(super) fn node(&mut self, id: u64) -> Result<Node> {
        let (_, pages) = self.page(id)?;
        let span = pages.start * self.meta.page_size..pages.end * self.meta.page_size;
        self.parse(span, pages).map_err(|error| error.at(format_args!("page {id}")))
    }

    /// The root of the bucket that is stored as this value.
    pub(super) fn bucket(&mut self, value: &Span) -> Result<Node> {
        if value.end - value.start < BUCKET_HEADER {
            return damaged("a bucket's header is cut short");
        }
        match u64::from_ne_bytes(self.reader.array(value.start)?) {
            0 => {
                let node = self.parse(value.start + BUCKET_HEADER..value.end, 0..0)?;
                if !node.is_leaf || node.elements.iter().any(|element| element.flags & IS_BUCKET != 0) {
                    return damaged("an inline bucket refers to other pages");
                }
                Ok(node)
            }
            root => self.node(root),
        }
    }

    fn parse(&mut self, span: Span, pages: Span) -> Result<Node> {
        if span.end - span.start < PAGE_HEADER {
            return damaged("its header is cut short");
        }
        let count = u64::from(u16::from_ne_bytes(self.reader.array(span.start + 10)?));
        let is_leaf = match u16::from_ne_bytes(self.reader.array(span.start + 8)?) {
            LEAF => true,
            BRANCH if count > 0 => false,
            _ => return damaged("it is neither a branch nor a leaf"),
        };
        let mut used = span.start + PAGE_HEADER + count * ELEMENT;
        if used > span.end {
            return damaged("its elements do not fit");
        }
        let mut elements = Vec::new();
        for at in (0..count).map(|index| span.start + PAGE_HEADER + index * ELEMENT) {
            let mut word = |index: u64| self.reader.array(at + 4 * index).map(u32::from_ne_bytes);
            let (flags, offset, key_size, value_size, child) = if is_leaf {
                (word(0)?, word(1)?, word(2)?, word(3)?, 0)
            } else {
                (0, word(0)?, word(1)?, 0, u64::from_ne_bytes(self.reader.array(at + 8)?))
            };
            let key = at + u64::from(offset)..at + u64::from(offset) + u64::from(key_size);
            let value = key.end..key.end + u64::from(value_size);
            // bbolt lays elements out in order. Demanding that keeps the work linear in the file's size.
            if key.start < used || value.end > span.end || u64::from(key_size) > MAX_KEY {
                return damaged("its elements do not fit");
            }
            used = value.end;
            elements.push(Element { key, value, flags, child });
        }
        Ok(Node { is_leaf, pages, elements })
    }
}
