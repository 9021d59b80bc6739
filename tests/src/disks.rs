//! Things that happen to members' volumes.

use std::{
    fs,
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result};
use k8s_openapi::api::core::v1::PersistentVolumeClaim;
use quorate_core::names;
use xtask::shell::Run;

use crate::Cluster;

impl Cluster {
    /// The directory that holds a member's data.
    pub async fn data_dir(&self, member: &str) -> Result<PathBuf> {
        let claim = self.ns.api::<PersistentVolumeClaim>().get(&names::claim(member)).await?;
        let volume = claim.spec.and_then(|spec| spec.volume_name).context("the claim has no volume")?;
        Ok(self.ns.lab.volume_path(&volume).join("etcd"))
    }

    pub async fn wipe(&self, members: &[&str]) -> Result<()> {
        self.tamper(members, |dir| Ok(fs::remove_dir_all(dir)?)).await
    }

    /// Overwrites the start of a member's database.
    pub async fn corrupt(&self, member: &str) -> Result<()> {
        let scribble = |dir: &Path| {
            Ok(fs::OpenOptions::new()
                .write(true)
                .open(dir.join("member/snap/db"))?
                .write_all_at(&[0xAB; 16384], 0)?)
        };
        self.tamper(&[member], scribble).await
    }

    /// Swaps a member's data for a copy of `source`.
    pub async fn transplant(&self, member: &str, source: &Path) -> Result<()> {
        let copy = |dir: &Path| {
            fs::remove_dir_all(dir)?;
            Command::new("cp").arg("--archive").arg(source).arg(dir).run()
        };
        self.tamper(&[member], copy).await
    }

    /// Changes members' files while they are frozen, and then has them start on the result.
    async fn tamper(&self, members: &[&str], change: impl Fn(&Path) -> Result<()>) -> Result<()> {
        let mut frozen = Vec::new();
        for member in members {
            let pod = self.pod(member).await?;
            frozen.push((self.ns.lab.freeze(&pod)?, pod, self.data_dir(member).await?));
        }
        frozen.iter().try_for_each(|(_, pod, dir)| change(dir).and_then(|()| self.ns.lab.kill(pod)))
    }
}
