//! Each volume is a file system of its own, in a sparse file on a loop device.
//!
//! They are mounted in the control plane's mount namespace, which shares them with the nodes and not with the
//! machine. So they outlast a node's power, and the kernel frees every mount and loop device when the lab's last
//! process ends, however it ends.
//!
//! They are XFS because growing a mounted ext4 takes CAP_SYS_RESOURCE, which some CI machines withhold from root.

use std::{
    fs::{self, DirBuilder, File},
    os::{
        fd::AsFd,
        unix::fs::{DirBuilderExt, MetadataExt},
    },
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result};
use rustix::{
    fs::CWD,
    io::Errno,
    mount::{
        MountFlags, MountPropagationFlags, MoveMountFlags, OpenTreeFlags, UnmountFlags, mount, mount_bind,
        mount_change, move_mount, open_tree, unmount,
    },
    thread::{LinkNameSpaceType, move_into_link_name_space},
};

use super::{Lab, config::Host};
use crate::shell::Run;

/// A smaller claim gets this much, since the file system needs some room for itself.
const SMALLEST: u64 = 32 << 20;
/// The XFS log is the only part that uses disk space from the start, and by default it is 64 MiB. `--unsupported`
/// allows a smaller one, and file systems under 300 MiB.
const FORMAT: [&str; 6] = ["-q", "--unsupported", "-l", "size=8m", "-m", "reflink=0,rmapbt=0"];
/// By default XFS preallocates space past the end of a growing file, which would distort what tests measure.
const OPTIONS: &str = "loop,allocsize=64k";

impl Lab {
    /// The root of a provisioned PersistentVolume, for any process on the machine. The path leads through
    /// `/proc`, so it must not be canonicalized.
    pub fn volume_path(&self, volume: &str) -> PathBuf {
        let pid = self.init(Host::CONTROL_PLANE).map_or(0, |init| init.pid);
        format!("/proc/{pid}/root{}", self.mount_point(volume).display()).into()
    }

    /// Where the lab's hosts see a volume.
    pub(super) fn mount_point(&self, volume: &str) -> PathBuf {
        self.volumes().join(volume)
    }

    /// Run by the control plane as it boots.
    pub(super) fn share_volumes(&self) -> Result<()> {
        // A container's own /dev would not show the loop devices that are added later.
        match mount("devtmpfs", "/dev", "devtmpfs", MountFlags::empty(), None) {
            // The kernel's is there already.
            Err(Errno::BUSY) => {}
            mounted => mounted?,
        }
        mount_bind(self.volumes(), self.volumes())?;
        Ok(mount_change(self.volumes(), MountPropagationFlags::SHARED)?)
    }

    /// Run by a node as it boots, while it has one thread and the machine's `/proc`. A copy of a shared mount
    /// receives what is mounted under the original later.
    pub(super) fn attach_volumes(&self) -> Result<()> {
        let control_plane = self.init(Host::CONTROL_PLANE).context("the control plane is not running")?;
        let theirs = File::open(format!("/proc/{}/ns/mnt", control_plane.pid))?;
        let ours = File::open("/proc/self/ns/mnt")?;
        let enter =
            |namespace: &File| move_into_link_name_space(namespace.as_fd(), Some(LinkNameSpaceType::Mount));
        enter(&theirs)?;
        let flags =
            OpenTreeFlags::OPEN_TREE_CLONE | OpenTreeFlags::AT_RECURSIVE | OpenTreeFlags::OPEN_TREE_CLOEXEC;
        let copy = open_tree(CWD, self.volumes(), flags)?;
        enter(&ours)?;
        Ok(move_mount(copy, "", CWD, self.volumes(), MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH)?)
    }

    /// Formats and mounts a volume, unless that has been done.
    pub(super) fn create_volume(&self, volume: &str, bytes: u64) -> Result<()> {
        let (image, root) = (self.image(volume), self.mount_point(volume));
        fs::create_dir_all(&root)?;
        if !self.is_mounted(&root)? {
            File::create(&image)?.set_len(bytes.max(SMALLEST))?;
            Command::new("mkfs.xfs").args(FORMAT).arg(&image).read()?;
            Command::new("mount").args(["-t", "xfs", "-o", OPTIONS]).arg(&image).arg(&root).read()?;
        }
        // Most real volumes are ext4, whose root is never empty.
        Ok(DirBuilder::new().recursive(true).mode(0o700).create(root.join("lost+found"))?)
    }

    /// Grows a volume while it is in use.
    pub(super) fn grow_volume(&self, volume: &str, bytes: u64) -> Result<()> {
        let (image, root) = (File::options().write(true).open(self.image(volume))?, self.mount_point(volume));
        image.set_len(bytes.max(image.metadata()?.len()))?;
        let device = format!("/dev/loop{}", rustix::fs::minor(fs::metadata(&root)?.dev()));
        Command::new("losetup").args(["--set-capacity", &device]).read()?;
        Command::new("xfs_growfs").arg("-d").arg(root).read().map(drop)
    }

    /// Deletes whatever exists of a volume. Its loop device goes with its last mount.
    pub(super) fn delete_volume(&self, volume: &str) -> Result<()> {
        let (image, root) = (self.image(volume), self.mount_point(volume));
        if root.exists() {
            if self.is_mounted(&root)? {
                unmount(&root, UnmountFlags::DETACH)?;
            }
            fs::remove_dir(root)?;
        }
        if image.exists() {
            fs::remove_file(image)?;
        }
        Ok(())
    }

    fn volumes(&self) -> PathBuf {
        self.dir.join("volumes")
    }

    fn image(&self, volume: &str) -> PathBuf {
        self.volumes().join(format!("{volume}.img"))
    }

    fn is_mounted(&self, root: &Path) -> Result<bool> {
        Ok(fs::metadata(root)?.dev() != fs::metadata(self.volumes())?.dev())
    }
}
