use bytes::Bytes;
use futures::stream::BoxStream;

use crate::agent::report::{Cause, Fault};

/// A [`Fault`] that does not yet name the operation and the file.
#[derive(Clone, Debug, PartialEq)]
pub struct StoreError(pub Cause, pub String);

impl std::fmt::Display for StoreError {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str(&self.1)
    }
}

impl std::error::Error for StoreError {}

impl StoreError {
    pub fn exists() -> Self {
        Self(Cause::Exists, "a file of that name is already there".into())
    }

    pub fn missing() -> Self {
        Self(Cause::Missing, "there is no such file".into())
    }
}

/// A file's content, whose reading can fail at any point.
pub type Chunks = BoxStream<'static, Result<Bytes, StoreError>>;

/// The folders in a folder, and the files with their sizes.
pub type Entries = (Vec<String>, Vec<(String, u64)>);

pub fn refused(why: impl Into<String>) -> StoreError {
    StoreError(Cause::Refused, why.into())
}

pub fn fault(verb: &str, uri: &str, StoreError(cause, why): StoreError) -> Fault {
    Fault::new(cause, format!("Cannot {verb} {uri}: {why}"))
}
