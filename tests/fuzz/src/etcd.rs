//! A small snapshot from real etcd, with something in every bucket that Quorate reads.

use std::process::{Command, Stdio};
use std::{fs, path::Path, sync::LazyLock};

use anyhow::Result;
use xtask::lab::EtcdRelease;
use xtask::shell::{Run, retry};

/// A socket in the working directory, so that no port is needed.
const CLIENT: &str = "unix://client:0";
const PEER: &str = "unix://peer:0";

pub static SNAPSHOT: LazyLock<Vec<u8>> = LazyLock::new(|| take().unwrap());

fn take() -> Result<Vec<u8>> {
    let (bin, dir) = (EtcdRelease::DEFAULT.binaries()?, tempfile::tempdir()?);
    let mut etcd = Command::new(bin.join("etcd"));
    etcd.args([
        "--listen-client-urls",
        CLIENT,
        "--advertise-client-urls",
        CLIENT,
        "--listen-peer-urls",
        PEER,
    ]);
    let mut etcd = etcd.current_dir(&dir).stderr(Stdio::null()).spawn()?;
    let snapshot = fill_and_save(&bin, dir.path());
    etcd.kill().and_then(|()| etcd.wait())?;
    snapshot
}

fn fill_and_save(bin: &Path, dir: &Path) -> Result<Vec<u8>> {
    let etcdctl = |args: &str| {
        Command::new(bin.join("etcdctl"))
            .current_dir(dir)
            .args(["--endpoints", CLIENT])
            .args(args.split(' '))
            .read()
    };
    let granted = retry("etcd", 60, || etcdctl("lease grant 3600"))?;
    etcdctl(&format!("put leased value --lease={}", granted.split(' ').nth(1).unwrap_or_default()))?;
    // Enough for a branch, and for a page that overflows.
    for (serial, size) in [10, 900, 900, 900, 900, 900, 5000, 10].into_iter().enumerate() {
        etcdctl(&format!("put key/{} {}", serial % 6, "v".repeat(size)))?;
    }
    for args in
        ["del key/3", "compact 4", "user add root:password", "role add root", "defrag", "snapshot save db"]
    {
        etcdctl(args)?;
    }
    Ok(fs::read(dir.join("db"))?)
}
