//! Files on a mounted volume.

use std::fs::{self, Permissions};
use std::io::{self, BufWriter, ErrorKind, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::thread::{self, JoinHandle};

use futures::TryStreamExt;
use quorate_etcd_storage::if_present;
use tempfile::{NamedTempFile, TempPath};
use tokio_util::io::ReaderStream;

use super::error::{Chunks, Entries, StoreError, refused};
use crate::agent::report::Cause;

const BUFFER: usize = 1 << 20;
/// Pages that have yet to reach the disk count against the container's memory.
const SYNC_EVERY: usize = 16 << 20;

impl From<io::Error> for StoreError {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            ErrorKind::StorageFull | ErrorKind::QuotaExceeded => {
                Self(Cause::Full, "the volume is full".into())
            }
            ErrorKind::AlreadyExists => Self::exists(),
            ErrorKind::NotFound => Self::missing(),
            ErrorKind::IsADirectory => refused("it is a folder, not a file"),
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

pub(super) fn partial(path: &Path) -> PathBuf {
    path.with_file_name(format!(".{}.partial", path.file_name().unwrap_or_default().display()))
}

/// A hidden file that is renamed once it is complete and synced. Dropping it removes it.
pub struct Spool {
    file: BufWriter<NamedTempFile>,
    path: PathBuf,
    unsynced: usize,
    syncing: Option<JoinHandle<io::Result<()>>>,
}

impl Spool {
    pub fn create(path: &Path) -> io::Result<Self> {
        let hidden = partial(path);
        // A writer that was killed may have left one.
        _ = fs::remove_file(&hidden);
        let file =
            NamedTempFile::from_parts(fs::File::create_new(&hidden)?, TempPath::try_from_path(hidden)?);
        // A restore reads it as the member's user, which may be another. Some file systems have no modes.
        _ = file.as_file().set_permissions(Permissions::from_mode(0o644));
        let file = BufWriter::with_capacity(BUFFER, file);
        Ok(Self { file, path: path.into(), unsynced: 0, syncing: None })
    }

    pub fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.file.write_all(bytes)?;
        self.unsynced += bytes.len();
        if self.unsynced >= SYNC_EVERY {
            self.await_sync()?;
            let file = self.file.get_ref().as_file().try_clone()?;
            (self.unsynced, self.syncing) =
                (0, Some(thread::Builder::new().spawn(move || file.sync_data())?));
        }
        Ok(())
    }

    /// Fails if the name is taken.
    pub(super) fn publish(mut self) -> io::Result<()> {
        self.await_sync()?;
        let file = self.file.into_inner()?;
        file.as_file().sync_all()?;
        file.persist_noclobber(&self.path)?;
        fs::File::open(folder(&self.path))?.sync_all()
    }

    /// For a scratch copy, which needs no sync.
    pub fn replace(mut self) -> io::Result<()> {
        self.await_sync()?;
        Ok(self.file.into_inner()?.persist(&self.path).map(drop)?)
    }

    fn await_sync(&mut self) -> io::Result<()> {
        self.syncing.take().map_or(Ok(()), |sync| sync.join().map_err(|_| ErrorKind::Other)?)
    }
}
