//! One file, in a bucket or on a claim. It appears whole or not at all, and never in another's place.

mod claim;
mod endpoint;
mod s3;

use std::path::Path;

pub use claim::Spool;
use quorate_core::snapshot::Location;
use quorate_etcd::{Summary, Verifier};

use super::{Cause, Fault};

pub struct Store {
    uri: String,
    backend: Backend,
}

enum Backend {
    S3(s3::Object),
    Claim(claim::File),
}

/// A [`Fault`] that does not yet say what was being done.
struct Trouble(Cause, String);

impl Trouble {
    fn exists() -> Self {
        Self(Cause::Exists, "a file of that name is already there".into())
    }
}

impl Store {
    pub fn open(location: &Location, mount: &Path) -> Result<Self, Fault> {
        let (uri, path) = (location.uri(), location.path());
        let refused = |why: &str| Err(Trouble(Cause::Refused, why.into()));
        let backend = match (&location.s3, &location.pvc) {
            _ if path.is_empty() => refused("it names no file"),
            _ if path.split('/').any(|part| part == "..") => refused("its path has .. in it"),
            (Some(s3), None) => s3::Object::open(s3, &path).map(Backend::S3),
            (None, Some(_)) => Ok(Backend::Claim(claim::File(mount.join(path)))),
            _ => refused("a location has exactly one of s3 and pvc"),
        };
        Ok(Self { backend: backend.map_err(|trouble| fault("use", &uri, trouble))?, uri })
    }

    /// Reads the file through, gives each piece to `keep`, and checks that it is a sound snapshot.
    pub async fn verify(&self, keep: impl FnMut(&[u8]) -> Result<(), Fault>) -> Result<Summary, Fault> {
        self.verify_if(|_| Ok(()), keep).await
    }

    /// The same, unless `admit` refuses the file's size, which it is given before anything is read.
    pub async fn verify_if(
        &self,
        admit: impl FnOnce(u64) -> Result<(), Fault>,
        mut keep: impl FnMut(&[u8]) -> Result<(), Fault>,
    ) -> Result<Summary, Fault> {
        let unread = |trouble| fault("read", &self.uri, trouble);
        let flawed = |flaw| Fault::new(Cause::Invalid, format!("The file {} {flaw}", self.uri));
        let mut verifier = Verifier::default();
        let mut take = |bytes: &[u8]| verifier.update(bytes).map_err(flawed).and_then(|()| keep(bytes));
        match &self.backend {
            Backend::S3(object) => {
                let (size, mut reader) = object.read().await.map_err(unread)?;
                admit(size)?;
                while let Some(bytes) = reader.chunk().await.map_err(unread)? {
                    take(bytes.as_ref())?;
                }
            }
            Backend::Claim(file) => {
                let (size, mut reader) = file.read().await.map_err(unread)?;
                admit(size)?;
                while let Some(bytes) = reader.chunk().await.map_err(unread)? {
                    take(bytes)?;
                }
            }
        }
        verifier.finish().map_err(flawed)
    }

    pub async fn create(&self) -> Result<Upload<'_>, Fault> {
        let sink = match &self.backend {
            Backend::S3(object) => object.create().await.map(Sink::S3),
            Backend::Claim(file) => file.create().map(Sink::Claim),
        };
        Ok(Upload { uri: &self.uri, sink: sink.map_err(|trouble| fault("write", &self.uri, trouble))? })
    }

    /// Succeeds if the file is not there.
    pub async fn remove(&self) -> Result<(), Fault> {
        let removed = match &self.backend {
            Backend::S3(object) => object.remove().await,
            Backend::Claim(file) => file.remove(),
        };
        removed.map_err(|trouble| fault("remove", &self.uri, trouble))
    }

    /// Removes what a writer that was killed has left, where that can be found.
    pub fn remove_partial(&self) {
        if let Backend::Claim(file) = &self.backend {
            file.remove_partial();
        }
    }
}

/// A file that nobody can see yet.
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
            Sink::Claim(spool) => spool.write(bytes).map_err(Trouble::from),
        };
        written.map_err(|trouble| fault("write", self.uri, trouble))
    }

    pub async fn publish(self) -> Result<(), Fault> {
        let published = match self.sink {
            Sink::S3(upload) => upload.publish().await,
            Sink::Claim(spool) => spool.publish().map_err(Trouble::from),
        };
        published.map_err(|trouble| fault("write", self.uri, trouble))
    }

    pub async fn abandon(self) {
        if let Sink::S3(upload) = self.sink {
            upload.abandon().await;
        }
    }
}

fn fault(verb: &str, uri: &str, Trouble(cause, why): Trouble) -> Fault {
    Fault::new(cause, format!("Cannot {verb} {uri}: {why}"))
}
