//! Checks the files of a stopped etcd member, and raises a database's revision.
//!
//! Files are read a few pages at a time, and nothing in them is trusted.

mod bolt;
mod check;
mod data_dir;
mod database;
mod error;
mod proto;
mod reader;
mod revision;
mod snap;
mod wal;

pub use check::{Contents, check};
pub use data_dir::{DataDir, Fingerprint, if_present};
pub use error::Error;
pub use revision::{raise_member_revision, raise_snapshot_revision};
