//! bbolt's file format: two meta pages, and a copy-on-write B+tree of buckets. Numbers are in the machine's
//! byte order.

mod build;
mod layout;
mod meta;
mod node;
mod read;
mod walk;
mod write;

pub use build::Builder;
pub use read::Bolt;
