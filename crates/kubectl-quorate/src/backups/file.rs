//! A snapshot's file, which appears only once it is whole.

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use quorate_etcd::{Flaw, Summary, Verifier};
use tempfile::NamedTempFile;

pub struct SnapshotFile {
    path: PathBuf,
    /// Only its owner can read it, and it is removed when dropped.
    partial: NamedTempFile,
    verifier: Verifier,
}

impl SnapshotFile {
    pub fn create(path: &Path) -> Result<Self> {
        ensure!(path.symlink_metadata().is_err(), "{} exists, and is not overwritten", path.display());
        let folder = path.parent().filter(|it| !it.as_os_str().is_empty()).unwrap_or(Path::new("."));
        let partial = tempfile::Builder::new().prefix(".quorate-").suffix(".part").tempfile_in(folder);
        let partial = partial.with_context(|| format!("cannot write in {}", folder.display()))?;
        Ok(Self { path: path.into(), partial, verifier: Verifier::default() })
    }

    pub fn write(&mut self, bytes: &[u8]) -> Result<()> {
        self.verifier.update(bytes).map_err(flawed)?;
        self.partial.write_all(bytes).with_context(|| format!("cannot write {}", self.path.display()))
    }

    pub fn finish(self) -> Result<Summary> {
        let summary = self.verifier.finish().map_err(flawed)?;
        let failed = || format!("cannot write {}", self.path.display());
        self.partial.as_file().sync_all().with_context(failed)?;
        self.partial.persist_noclobber(&self.path).map_err(|failure| failure.error).with_context(failed)?;
        Ok(summary)
    }
}

fn flawed(flaw: Flaw) -> anyhow::Error {
    anyhow!("nothing was saved, because what the agent sent {flaw}")
}
