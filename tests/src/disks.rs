//! Damages members' volumes.

use std::{
    fs,
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result, ensure};
use k8s_openapi::api::core::v1::PersistentVolumeClaim;
use quorate_core::names;
use xtask::shell::Run;

use crate::{Cluster, eventually};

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
        let overwrite = |dir: &Path| {
            Ok(fs::OpenOptions::new()
                .write(true)
                .open(dir.join("member/snap/db"))?
                .write_all_at(&[0xAB; 16384], 0)?)
        };
        self.tamper(&[member], overwrite).await
    }

    /// Waits until a member has committed some text to its database file.
    pub async fn on_disk(&self, member: &str, text: &str) -> Result<()> {
        eventually(&format!("{text:?} to be on disk"), async || {
            let bytes = fs::read(self.data_dir(member).await?.join("member/snap/db"))?;
            ensure!(bytes.windows(text.len()).any(|window| window == text.as_bytes()));
            Ok(())
        })
        .await
    }

    /// Swaps some text in a member's database file for other text, as a failing disk might. etcd goes on running.
    pub async fn change_on_disk(&self, member: &str, from: &str, to: &str) -> Result<()> {
        let path = self.data_dir(member).await?.join("member/snap/db");
        let (bytes, file) = (fs::read(&path)?, fs::OpenOptions::new().write(true).open(&path)?);
        let mut places =
            bytes.windows(from.len()).enumerate().filter(|(_, window)| *window == from.as_bytes());
        Ok(places.try_for_each(|(at, _)| file.write_all_at(to.as_bytes(), at as u64))?)
    }

    /// Fills a member's volume with an unrelated file, until only `left` bytes are free.
    pub async fn fill_volume(&self, member: &str, left: u64) -> Result<()> {
        let filler = self.data_dir(member).await?.with_file_name("filler");
        let volume = rustix::fs::statvfs(self.data_dir(member).await?)?;
        let length = volume.f_bavail * volume.f_frsize - left;
        Command::new("fallocate").arg(format!("--length={length}")).arg(filler).run()
    }

    /// Swaps a member's data for a copy of `source`.
    pub async fn replace_data(&self, member: &str, source: &Path) -> Result<()> {
        let copy = |dir: &Path| {
            fs::remove_dir_all(dir)?;
            Command::new("cp").arg("--archive").arg(source).arg(dir).run()
        };
        self.tamper(&[member], copy).await
    }

    /// Changes members' files while they are frozen, and then has them start on the result.
    pub async fn tamper(&self, members: &[&str], change: impl Fn(&Path) -> Result<()>) -> Result<()> {
        let mut frozen = Vec::new();
        for member in members {
            let pod = self.pod(member).await?;
            frozen.push((self.ns.lab.freeze(&pod)?, pod, self.data_dir(member).await?));
        }
        frozen.iter().try_for_each(|(_, pod, dir)| change(dir).and_then(|()| self.ns.lab.kill(pod)))
    }
}
