//! A folder of files, in a bucket or on a claim. A file appears complete or not at all, and never overwrites another.

mod azure;
mod bucket;
mod claim;
mod client;
mod credentials;
mod endpoint;
mod error;
mod gcs;
mod response;
mod s3;

use std::fs;
use std::path::{Path, PathBuf};

pub use bucket::Parts;
use bytes::Bytes;
use claim::Spool;
pub use claim::partial;
use error::{StoreError, fault, refused};
use futures::{TryStreamExt, stream::BoxStream};
use quorate_core::snapshot::Location;
use quorate_etcd_storage::if_present;

use super::report::Fault;

/// Files are named by their path in the location.
#[derive(Clone)]
pub struct Store {
    location: Location,
    backend: Backend,
}

#[derive(Clone)]
enum Backend {
    Bucket(bucket::Bucket),
    /// Where it is mounted.
    Claim(PathBuf),
}

/// A file that is being read, which can fail at any point.
pub struct Download {
    pub size: u64,
    pub chunks: BoxStream<'static, Result<Bytes, Fault>>,
}

/// What is directly in a folder, sorted by name.
#[derive(Default)]
pub struct Listing {
    pub folders: Vec<String>,
    /// Each with its size.
    pub files: Vec<(String, u64)>,
}

impl Store {
    pub fn open(location: &Location, mount: &Path) -> Result<Self, Fault> {
        let backend = match (&location.s3, &location.gcs, &location.azure, &location.pvc) {
            _ if location.path().split('/').any(|part| part == "..") => Err(refused("its path has .. in it")),
            (Some(it), None, None, None) => s3::open(it).map(Backend::Bucket),
            (None, Some(it), None, None) => gcs::open(it).map(Backend::Bucket),
            (None, None, Some(it), None) => azure::open(it).map(Backend::Bucket),
            (None, None, None, Some(_)) => Ok(Backend::Claim(mount.into())),
            _ => Err(refused("a location has exactly one of s3, gcs, azure and pvc")),
        };
        let backend = backend.map_err(|error| fault("use", &location.uri(), error))?;
        Ok(Self { location: location.clone(), backend })
    }

    /// The folder that a file is in, and the file's name.
    pub fn of_file(file: &Location, mount: &Path) -> Result<(Self, String), Fault> {
        let whole = Self::open(file, mount)?;
        let path = whole.path("")?;
        let (folder, name) = path.rsplit_once('/').unwrap_or(("", &path));
        Ok((Self { location: file.with_path(folder), ..whole }, name.into()))
    }

    /// A folder inside this one. It shares the connections.
    pub fn folder(&self, name: &str) -> Self {
        Self { location: self.location.join(name), backend: self.backend.clone() }
    }

    pub fn location(&self) -> &Location {
        &self.location
    }

    pub fn uri(&self, name: &str) -> String {
        self.location.join(name).uri()
    }

    /// The file's key, or its path in the claim.
    fn path(&self, name: &str) -> Result<String, Fault> {
        match self.location.join(name).path() {
            path if path.is_empty() => Err(fault("use", &self.uri(name), refused("it names no file"))),
            path if path.split('/').any(|part| part == "..") => {
                Err(fault("use", &self.uri(name), refused("its path has .. in it")))
            }
            path => Ok(path),
        }
    }

    /// Fails with [`Cause::Missing`](super::Cause::Missing) if there is no such file.
    pub async fn read(&self, name: &str) -> Result<Download, Fault> {
        let (path, uri) = (self.path(name)?, self.uri(name));
        let opened = match &self.backend {
            Backend::Bucket(bucket) => bucket.read(&path).await,
            Backend::Claim(mount) => claim::read(&mount.join(path)).await,
        };
        let (size, chunks) = opened.map_err(|error| fault("read", &uri, error))?;
        Ok(Download { size, chunks: Box::pin(chunks.map_err(move |error| fault("read", &uri, error))) })
    }

    /// A folder that does not exist is empty.
    pub async fn list(&self, folder: &str) -> Result<Listing, Fault> {
        let path = self.location.join(folder).path();
        let listed = match &self.backend {
            Backend::Bucket(bucket) => bucket.list(&path).await,
            Backend::Claim(mount) => claim::list(&mount.join(path)),
        };
        let (mut folders, mut files) = listed.map_err(|error| fault("list", &self.uri(folder), error))?;
        folders.sort();
        files.sort();
        Ok(Listing { folders, files })
    }

    /// Fails with [`Cause::Exists`](super::Cause::Exists), now or when the file is published, if the name is taken.
    pub async fn create(&self, name: &str, parts: Parts) -> Result<Upload, Fault> {
        let (path, uri) = (self.path(name)?, self.uri(name));
        let sink = match &self.backend {
            Backend::Bucket(bucket) => bucket.create(&path, parts).await.map(|it| Sink::Bucket(Box::new(it))),
            Backend::Claim(mount) => claim::create(&mount.join(path)).map(Sink::Claim),
        };
        Ok(Upload { sink: sink.map_err(|error| fault("write", &uri, error))?, uri })
    }

    /// Succeeds if the file is not there.
    pub async fn remove(&self, name: &str) -> Result<(), Fault> {
        let path = self.path(name)?;
        let removed = match &self.backend {
            Backend::Bucket(bucket) => bucket.remove(&path).await,
            Backend::Claim(mount) => {
                if_present(fs::remove_file(mount.join(path))).map(drop).map_err(StoreError::from)
            }
        };
        removed.map_err(|error| fault("remove", &self.uri(name), error))
    }

    /// Removes a killed writer's partial file. A bucket's unfinished uploads are not found.
    pub fn remove_partial(&self, name: &str) {
        if let (Backend::Claim(mount), Ok(path)) = (&self.backend, self.path(name)) {
            _ = fs::remove_file(claim::partial(&mount.join(path)));
        }
    }

    /// Removes a claim's folder if it is empty. A bucket has no folders of its own.
    pub fn remove_if_empty(&self, folder: &str) {
        if let (Backend::Claim(mount), Ok(path)) = (&self.backend, self.path(folder)) {
            _ = fs::remove_dir(mount.join(path));
        }
    }
}

/// A file that is not visible until it is published.
pub struct Upload {
    uri: String,
    sink: Sink,
}

enum Sink {
    Bucket(Box<bucket::Upload>),
    Claim(Spool),
}

impl Upload {
    pub async fn write(&mut self, bytes: &[u8]) -> Result<(), Fault> {
        let written = match &mut self.sink {
            Sink::Bucket(upload) => upload.write(bytes).await,
            Sink::Claim(spool) => spool.write(bytes).map_err(StoreError::from),
        };
        written.map_err(|error| fault("write", &self.uri, error))
    }

    pub async fn publish(self) -> Result<(), Fault> {
        let published = match self.sink {
            Sink::Bucket(upload) => upload.publish().await,
            Sink::Claim(spool) => spool.publish().map_err(StoreError::from),
        };
        published.map_err(|error| fault("write", &self.uri, error))
    }

    pub async fn abandon(self) {
        if let Sink::Bucket(upload) = self.sink {
            upload.abandon().await;
        }
    }
}
