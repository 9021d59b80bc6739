//! Third-party programs, fetched on first use into a cache that all checkouts share.

pub mod cert_manager;
pub mod conda;
pub mod debian;
pub mod etcd;
pub(crate) mod go;
pub mod patroni;
pub mod porcupine;
pub mod prometheus;
pub mod stores;
pub(crate) mod system;
pub(crate) mod toolset;

use std::{
    env,
    fs::{self, File, TryLockError},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};

use crate::shell::progress;

/// `cargo xtask check` sets this variable, so that a test fails if it needs a tool or a lab.
pub(crate) const FORBIDDEN: &str = "QUORATE_NO_TOOLS";

fn ensure_allowed(what: &str) -> Result<()> {
    ensure!(
        env::var_os(FORBIDDEN).is_none(),
        "this test needs {what}, so it cannot run in `cargo xtask check`. Mark it `#[ignore]` if it needs a lab, \
         or else add its target to NEED_TOOLS in xtask/src/check.rs"
    );
    Ok(())
}

/// Quorate's part of one of the user's XDG directories.
pub(crate) fn user_dir(variable: &str, under_home: &str) -> Result<PathBuf> {
    let chosen = env::var_os(variable).map(PathBuf::from).filter(|dir| dir.is_absolute());
    let base = chosen.or_else(|| Some(env::home_dir()?.join(under_home)));
    Ok(base.with_context(|| format!("set HOME or {variable}"))?.join("quorate"))
}

/// The cache entry `name`, which `fill` makes if it is not there.
pub(crate) fn cached(name: &str, fill: impl FnOnce(&Path) -> Result<()>) -> Result<PathBuf> {
    ensure_allowed(name)?;
    once(&user_dir("XDG_CACHE_HOME", ".cache")?, name, fill)
}

/// Fills `parent/name` once, across threads and processes. Conda prefixes cannot be moved, so
/// the entry is filled in place and counts only after a marker is written.
pub(crate) fn once(parent: &Path, name: &str, fill: impl FnOnce(&Path) -> Result<()>) -> Result<PathBuf> {
    let dir = parent.join(name);
    let marker = dir.join(".complete");
    if marker.exists() {
        return Ok(dir);
    }
    fs::create_dir_all(parent).with_context(|| format!("cannot create {}", parent.display()))?;
    let lock = File::create(parent.join(format!(".{name}.lock")))?;
    lock_exclusive(&lock, name)?;
    if !marker.exists() {
        if dir.exists() {
            fs::remove_dir_all(&dir)?;
        }
        fs::create_dir(&dir)?;
        fill(&dir)?;
        File::create(marker)?;
    }
    Ok(dir)
}

pub(crate) fn lock_exclusive(file: &File, what: &str) -> Result<()> {
    match file.try_lock() {
        Err(TryLockError::WouldBlock) => {
            progress(format_args!("Waiting for other work on {what}"));
            Ok(file.lock()?)
        }
        other => Ok(other?),
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicU32, Ordering};

    use super::*;

    #[test]
    fn a_failed_fill_is_discarded_and_parallel_callers_fill_once() {
        let cache = tempfile::tempdir().unwrap();
        let failed = once(cache.path(), "tool", |dir| {
            fs::write(dir.join("half"), "")?;
            anyhow::bail!("interrupted")
        });
        assert!(failed.is_err());

        let fills = AtomicU32::new(0);
        let fill = |_: &Path| {
            fills.fetch_add(1, Ordering::SeqCst);
            Ok(())
        };
        std::thread::scope(|scope| {
            for _ in 0..8 {
                scope.spawn(|| once(cache.path(), "tool", fill).unwrap());
            }
        });
        assert_eq!(fills.into_inner(), 1);
        assert!(!cache.path().join("tool/half").exists());
    }
}
