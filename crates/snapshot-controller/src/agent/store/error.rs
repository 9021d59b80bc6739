use crate::agent::report::{Cause, Fault};

/// A [`Fault`] that does not yet name the operation and the file.
pub struct StoreError(pub Cause, pub String);

impl StoreError {
    pub fn exists() -> Self {
        Self(Cause::Exists, "a file of that name is already there".into())
    }
}

pub fn fault(verb: &str, uri: &str, StoreError(cause, why): StoreError) -> Fault {
    Fault::new(cause, format!("Cannot {verb} {uri}: {why}"))
}
