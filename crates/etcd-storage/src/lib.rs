//! Checks the files of a stopped etcd member, and raises a database's revision.
//!
//! Files are read a few pages at a time, and nothing in them is trusted.

mod bolt;
mod check;
mod data_dir;
mod database;
mod proto;
mod reader;
mod revision;
mod snap;
mod wal;

use std::io;

pub use check::{Contents, check};
pub use data_dir::{DataDir, Fingerprint};
pub use revision::{raise_member_revision, raise_snapshot_revision};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The text names the file and the fault, and is the same for as long as the fault is.
    #[error("{0}")]
    Damaged(String),
    /// This says nothing about what the files hold.
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("the database is locked: etcd is still running")]
    Locked,
    #[error(
        "the write-ahead log records no raft snapshot, so a new member would replay the log from its start \
         and get other revisions. Run etcd once with --snapshot-count=1 first"
    )]
    NoSnapshot,
    #[error("the revision would be out of range")]
    OutOfRange,
}

impl Error {
    /// Says where the damage is.
    fn at(self, place: impl std::fmt::Display) -> Self {
        match self {
            Self::Damaged(fault) => Self::Damaged(format!("{place}: {fault}")),
            other => other,
        }
    }
}

type Result<T> = std::result::Result<T, Error>;

fn damaged<T>(fault: impl Into<String>) -> Result<T> {
    Err(Error::Damaged(fault.into()))
}

/// For damage that etcd passes over. An I/O error is still an error.
fn unless_damaged<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(Error::Damaged(_)) => Ok(None),
        other => other.map(Some),
    }
}
