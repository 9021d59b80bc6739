//! Files on a mounted volume.

use std::fs::{self, Permissions};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use futures::TryStreamExt;
use quorate_etcd_storage::{Appender, if_present};
use tempfile::TempPath;
use tokio_util::io::ReaderStream;

use super::error::{Chunks, Entries, StoreError, refused};
use crate::agent::report::Cause;

const BUFFER: usize = 1 << 20;

impl From<io::Error> for StoreError {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            ErrorKind::StorageFull | ErrorKind::QuotaExceeded => {
                Self(Cause::Full, "the volume is full".into())
            }
            ErrorKind::AlreadyExists => Self::exists(),
            ErrorKind::NotFound => Self::missing(),
            ErrorKind::IsADirectory => {
                refused("it is a folder, not a file. To restore a backup that is in it, add `backup: {}`")
            }
            ErrorKind::PermissionDenied
            | ErrorKind::ReadOnlyFilesystem
            | ErrorKind::NotADirectory
            | ErrorKind::InvalidFilename => refused(error.to_string()),
            _ => Self(Cause::Unavailable, error.to_string()),
        }
    }
}

/// The size, and the content.
pub(super) async fn read(path: &Path) -> Result<(u64, Chunks), StoreError> {
    let file = tokio::fs::File::open(path).await?;
    let size = file.metadata().await?.len();
    let buffer = size.clamp(1, BUFFER as u64) as usize;
    Ok((size, Box::pin(ReaderStream::with_capacity(file, buffer).err_into())))
}

pub(super) fn list(folder: &Path) -> Result<Entries, StoreError> {
    let (mut folders, mut files) = Entries::default();
    for entry in if_present(fs::read_dir(folder))?.into_iter().flatten() {
        let entry = entry?;
        // A file may be pruned meanwhile.
        match (entry.file_name().into_string(), if_present(fs::metadata(entry.path()))?) {
            (Ok(name), Some(metadata)) if metadata.is_dir() => folders.push(name),
            (Ok(name), Some(metadata)) => files.push((name, metadata.len())),
            _ => {}
        }
    }
    Ok((folders, files))
}

pub(super) fn create(path: &Path) -> Result<Spool, StoreError> {
    if path.symlink_metadata().is_ok() {
        return Err(StoreError::exists());
    }
    match fs::create_dir_all(folder(path)) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => Err(refused("its folder is a file")),
        created => Ok(created.and_then(|()| Spool::create(path))?),
    }
}

fn folder(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// The hidden name that a file has until it is complete.
pub fn partial(path: &Path) -> PathBuf {
    path.with_file_name(format!(".{}.partial", path.file_name().unwrap_or_default().display()))
}

/// A hidden file that is renamed once it is complete and synced. Dropping it removes it.
pub(super) struct Spool {
    file: Appender,
    hidden: TempPath,
    path: PathBuf,
}

impl Spool {
    fn create(path: &Path) -> io::Result<Self> {
        let hidden = partial(path);
        // A writer that was killed may have left one.
        _ = fs::remove_file(&hidden);
        let (file, hidden) = (fs::File::create_new(&hidden)?, TempPath::try_from_path(hidden)?);
        // A restore reads it as the member's user, which may be another. Some file systems have no modes.
        _ = file.set_permissions(Permissions::from_mode(0o644));
        Ok(Self { file: Appender::new(file), hidden, path: path.into() })
    }

    pub fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.file.write_all(bytes)
    }

    /// Fails if the name is taken.
    pub fn publish(self) -> io::Result<()> {
        self.file.finish()?.sync_all()?;
        self.hidden.persist_noclobber(&self.path)?;
        fs::File::open(folder(&self.path))?.sync_all()
    }
}
