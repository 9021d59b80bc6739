use std::io;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The text names the file and the fault, and is stable between checks.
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
    pub(crate) fn at(self, place: impl std::fmt::Display) -> Self {
        match self {
            Self::Damaged(fault) => Self::Damaged(format!("{place}: {fault}")),
            other => other,
        }
    }
}

pub type Result<T> = std::result::Result<T, Error>;

pub fn damaged<T>(fault: impl Into<String>) -> Result<T> {
    Err(Error::Damaged(fault.into()))
}

/// For damage that etcd ignores. An I/O error is still an error.
pub fn unless_damaged<T>(result: Result<T>) -> Result<Option<T>> {
    match result {
        Err(Error::Damaged(_)) => Ok(None),
        other => other.map(Some),
    }
}
