//! Makes a verified local copy of a snapshot.

use std::fs::File;
use std::io::{self, BufRead, ErrorKind, Write};

use quorate_etcd::{Flaw, Verifier};
use quorate_etcd_storage::{Appender, Error, append_trailer, snapshot_revision};
use tokio::runtime::Handle;

use crate::agent::files::{Identities, Source};
use crate::agent::report::{Cause, Fault};
use crate::agent::store::Store;

/// What a restore reads with.
pub struct Reading<'a> {
    pub runtime: &'a Handle,
    pub store: &'a Store,
    pub identities: &'a Identities,
}

#[derive(Default)]
pub struct Checks<'a> {
    /// Of the file as it is stored.
    pub checksum: Option<&'a str>,
    /// A database without a SHA-256 trailer is accepted, if its pages are in order.
    pub allows_raw: bool,
    /// May refuse the size. It is asked first if the size is known, and otherwise as the copy grows.
    pub admit: Option<&'a dyn Fn(u64, bool) -> Result<(), Fault>>,
}

/// A failure to work on a local copy of `uri`.
pub fn local(uri: &str, error: impl Into<Error>) -> Fault {
    match error.into() {
        Error::Damaged(why) => Fault::new(Cause::Invalid, format!("The file {uri} is damaged: {why}")),
        Error::Io(error) if matches!(error.kind(), ErrorKind::StorageFull | ErrorKind::QuotaExceeded) => {
            Fault::new(Cause::Full, format!("There is no room on the node for a working copy of {uri}"))
        }
        error => Fault::new(Cause::Refused, format!("Cannot work on a copy of {uri}: {error}")),
    }
}

impl Reading<'_> {
    /// Writes an ordinary snapshot to the empty file `to`.
    pub fn copy(&self, name: &str, to: &File, checks: &Checks) -> Result<(), Fault> {
        let uri = &self.store.uri(name);
        let mut source =
            Source::new(self.runtime, uri.clone(), self.runtime.block_on(self.store.read(name))?);
        let take = |content: &mut dyn BufRead, size| write(uri, content, size, to, checks);
        let Some(expected) = checks.checksum else { return source.read(self.identities, take) };
        let ((), found) = source.read_with_checksum(self.identities, take)?;
        let digits = |checksum: &str| checksum.trim().to_lowercase().trim_start_matches("sha256:").to_owned();
        if digits(expected) != digits(&found) {
            return Err(Fault::new(
                Cause::Invalid,
                format!("The file {uri} has the checksum {found}, not {expected}"),
            ));
        }
        Ok(())
    }
}

/// The outer error is the content's.
fn write(
    uri: &str,
    content: &mut dyn BufRead,
    size: Option<u64>,
    to: &File,
    checks: &Checks,
) -> io::Result<Result<(), Fault>> {
    let mut read_error = None;
    let mut copy = || {
        let invalid = |flaw| Fault::new(Cause::Invalid, format!("The file {uri} {flaw}"));
        let admit = |size, is_whole| checks.admit.map_or(Ok(()), |admit| admit(size, is_whole));
        size.map_or(Ok(()), |size| admit(size, true))?;
        let handle = || to.try_clone().map_err(|error| local(uri, error));
        let (mut file, mut verifier, mut copied) = (Appender::new(handle()?), Verifier::default(), 0);
        while let Ok(bytes @ [_, ..]) = content.fill_buf().map_err(|error| read_error = Some(error)) {
            verifier.update(bytes).map_err(invalid)?;
            file.write_all(bytes).map_err(|error| local(uri, error))?;
            let length = bytes.len();
            content.consume(length);
            copied += length as u64;
            admit(copied, false)?;
        }
        file.finish().map_err(|error| local(uri, error))?;
        match verifier.finish() {
            Err(Flaw::Truncated) if checks.allows_raw && copied % 512 == 0 => snapshot_revision(handle()?)
                .and_then(|_| append_trailer(to))
                .map(drop)
                .map_err(|error| local(uri, error)),
            Err(flaw @ Flaw::Truncated) if copied % 512 == 0 => Err(Fault::new(
                Cause::Invalid,
                format!("The file {uri} {flaw}. For such a copy, set skipHashCheck"),
            )),
            verified => verified.map(drop).map_err(invalid),
        }
    };
    let outcome = copy();
    read_error.map_or(Ok(outcome), Err)
}
