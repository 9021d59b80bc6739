//! bbolt's file format: two meta pages, and a copy-on-write B+tree of buckets. Numbers are in the machine's
//! byte order.

mod layout;
mod meta;
mod read;
mod walk;
mod write;

pub use read::Bolt;
