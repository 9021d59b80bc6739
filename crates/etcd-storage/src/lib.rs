//! Checks the files of a stopped etcd member, raises a database's revision, and adds changes to a snapshot.
//!
//! Files are read a few pages at a time, and nothing in them is trusted.

mod bolt;
mod check;
mod compaction;
mod data_dir;
mod database;
mod error;
mod proto;
mod reader;
mod records;
mod replay;
mod revision;
mod scratch;
mod snap;
mod snapshot;
mod wal;

pub use check::{Contents, check};
pub use data_dir::{DataDir, Fingerprint, if_present};
pub use error::Error;
pub use records::KeyValue;
pub use replay::Replay;
pub use revision::{raise_member_revision, raise_snapshot_revision};
pub use scratch::Appender;
pub use snapshot::{append_trailer, set_root_password, snapshot_revision};
