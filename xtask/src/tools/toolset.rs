//! The programs that make up a lab.

use std::path::PathBuf;

use anyhow::Result;

use super::{conda, debian, etcd::EtcdRelease, system};

/// The folder of each program.
#[derive(Clone, Debug, serde::Deserialize, serde::Serialize)]
pub(crate) struct Toolset {
    pub kubernetes: PathBuf,
    pub containerd: PathBuf,
    pub etcd: PathBuf,
}

impl Toolset {
    pub fn fetch() -> Result<Self> {
        system::install_missing_programs()?;
        // Cheapest first, so that a missing package manager shows before the long build.
        Ok(Self {
            containerd: debian::unpack("trixie", &["containerd"])?.join("usr/bin"),
            kubernetes: conda::kubernetes()?,
            etcd: EtcdRelease::DEFAULT.binaries()?,
        })
    }
}
