//! One file, in a bucket or on a claim. It appears complete or not at all, and never overwrites another file.

mod claim;
mod endpoint;
mod error;
mod s3;

use std::fs;
use std::path::{Path, PathBuf};

pub use claim::Spool;
use error::{StoreError, fault, refused};
use futures::TryStreamExt;
use quorate_core::snapshot::Location;
use quorate_etcd::{Summary, Verifier};
use quorate_etcd_storage::if_present;

use super::report::{Cause, Fault};

pub struct Store {
    uri: String,
    backend: Backend,
}

enum Backend {
    S3(s3::Object),
    Claim(PathBuf),
}

impl Store {
    pub fn open(location: &Location, mount: &Path) -> Result<Self, Fault> {
        let (uri, path) = (location.uri(), location.path());
        let backend = match (&location.s3, &location.pvc) {
            _ if path.is_empty() => Err(refused("it names no file")),
            _ if path.split('/').any(|part| part == "..") => Err(refused("its path has .. in it")),
            (Some(s3), None) => s3::Object::open(s3, &path).map(Backend::S3),
            (None, Some(_)) => Ok(Backend::Claim(mount.join(path))),
            _ => Err(refused("a location has exactly one of s3 and pvc")),
        };
        Ok(Self { backend: backend.map_err(|error| fault("use", &uri, error))?, uri })
    }

    /// Reads the whole file, passes each chunk to `keep`, and checks that it is a valid snapshot.
    /// First, `admit` may refuse the file's size.
    pub async fn verify(
        &self,
        admit: impl FnOnce(u64) -> Result<(), Fault>,
        mut keep: impl FnMut(&[u8]) -> Result<(), Fault>,
    ) -> Result<Summary, Fault> {
        let read_failed = |error| fault("read", &self.uri, error);
        let invalid = |flaw| Fault::new(Cause::Invalid, format!("The file {} {flaw}", self.uri));
        let (size, mut chunks) = match &self.backend {
            Backend::S3(object) => object.read().await.map_err(read_failed)?,
            Backend::Claim(path) => claim::read(path).await.map_err(read_failed)?,
        };
        admit(size)?;
        let mut verifier = Verifier::default();
        while let Some(bytes) = chunks.try_next().await.map_err(read_failed)? {
            verifier.update(&bytes).map_err(invalid)?;
            keep(&bytes)?;
        }
        verifier.finish().map_err(invalid)
    }

    pub async fn create(&self) -> Result<Upload<'_>, Fault> {
        let sink = match &self.backend {
            Backend::S3(object) => object.create().await.map(Sink::S3),
            Backend::Claim(path) => claim::create(path).map(Sink::Claim),
        };
        Ok(Upload { uri: &self.uri, sink: sink.map_err(|error| fault("write", &self.uri, error))? })
    }

    /// Succeeds if the file is not there.
    pub async fn remove(&self) -> Result<(), Fault> {
        let removed = match &self.backend {
            Backend::S3(object) => object.remove().await,
            Backend::Claim(path) => if_present(fs::remove_file(path)).map(drop).map_err(StoreError::from),
        };
        removed.map_err(|error| fault("remove", &self.uri, error))
    }

    /// Removes a killed writer's partial file. A bucket's unfinished uploads are not found.
    pub fn remove_partial(&self) {
        if let Backend::Claim(path) = &self.backend {
            _ = fs::remove_file(claim::partial(path));
        }
    }
}

/// A file that is not visible until it is published.
pub struct Upload<'a> {
    uri: &'a str,
    sink: Sink<'a>,
}

enum Sink<'a> {
    S3(s3::Upload<'a>),
    Claim(Spool),
}

impl Upload<'_> {
    pub async fn write(&mut self, bytes: &[u8]) -> Result<(), Fault> {
        let written = match &mut self.sink {
            Sink::S3(upload) => upload.write(bytes).await,
            Sink::Claim(spool) => spool.write(bytes).map_err(StoreError::from),
        };
        written.map_err(|error| fault("write", self.uri, error))
    }

    pub async fn publish(self) -> Result<(), Fault> {
        let published = match self.sink {
            Sink::S3(upload) => upload.publish().await,
            Sink::Claim(spool) => spool.publish().map_err(StoreError::from),
        };
        published.map_err(|error| fault("write", self.uri, error))
    }

    pub async fn abandon(self) {
        if let Sink::S3(upload) = self.sink {
            upload.abandon().await;
        }
    }
}
