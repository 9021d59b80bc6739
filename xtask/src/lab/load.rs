//! Loads images onto the nodes, which cannot pull any.
//!
//! An archive is put in each node's inbox. The node imports it at once, or at its next boot.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
    time::{SystemTime, UNIX_EPOCH},
};

use anyhow::{Context, Result, bail};
use sha2::{Digest, Sha256};

use super::{EtcdRelease, Lab, config::Host};
use crate::{
    images::Image,
    shell::{Run, outside, progress, wait_for},
    tools::{self, conda, debian, patroni},
};

/// On every node. Has no entrypoint, and every applet on `PATH`.
pub const BUSYBOX: &str = "lab.test/busybox:1";
pub(super) const PAUSE: &str = "lab.test/pause:1";
pub(super) const PAUSE_PROGRAM: &str = "/pause";
const ETCD_REPOSITORIES: [&str; 2] = ["gcr.io/etcd-development/etcd", "quay.io/coreos/etcd"];

impl Lab {
    /// Imports an image archive on every node.
    pub fn load(&self, archive: impl AsRef<Path>) -> Result<()> {
        let archive = archive.as_ref();
        let copy = tempfile::NamedTempFile::new_in(&self.dir)?;
        fs::copy(archive, &copy).with_context(|| format!("cannot read {}", archive.display()))?;
        self.deliver(copy.path()).with_context(|| format!("cannot load {}", archive.display()))
    }

    /// Loads a release under the official images' names, and returns its version, such as `3.6.17`.
    pub fn load_etcd(&self, release: EtcdRelease) -> Result<String> {
        let version = release.version()?;
        tools::once(&self.dir.join("loaded"), &format!("etcd-{version}"), |_| {
            progress(format_args!("Loading etcd {version}"));
            let [first, second] = ETCD_REPOSITORIES.map(|repository| format!("{repository}:v{version}"));
            self.load_image(&etcd_image(release)?, &[&first, &second]).map(drop)
        })?;
        Ok(version)
    }

    /// Loads a release under its digest in `repository`, which may have a registry port, and
    /// returns the reference: `registry.test:5000/etcd@sha256:…`.
    pub fn load_etcd_by_digest(&self, release: EtcdRelease, repository: &str) -> Result<String> {
        let key = format!("etcd-{}-{:.16x}", release.version()?, Sha256::digest(repository));
        let entry = tools::once(&self.dir.join("loaded"), &key, |dir| {
            let digest = self.load_image(&etcd_image(release)?, &[&format!("{repository}@")])?;
            Ok(fs::write(dir.join("reference"), format!("{repository}@{digest}"))?)
        })?;
        Ok(fs::read_to_string(entry.join("reference"))?)
    }

    /// Loads Patroni and PostgreSQL, under the name that `deploy/examples/patroni.yaml` uses.
    pub fn load_patroni(&self) -> Result<()> {
        let name = format!("registry.example.com/patroni:{}", patroni::VERSION);
        tools::once(&self.dir.join("loaded"), "patroni", |dir| {
            self.load_image(&patroni_image(dir)?, &[&name]).map(drop)
        })
        .map(drop)
    }

    /// Loads the lab's own kube-apiserver under the official image's name. Unlike that image, it has a shell.
    pub fn load_api_server(&self) -> Result<()> {
        let name = format!("registry.k8s.io/kube-apiserver:v{}", conda::KUBERNETES);
        tools::once(&self.dir.join("loaded"), "kube-apiserver", |_| {
            let program = self.tools.kubernetes.join("bin/kube-apiserver");
            // It needs the dynamic loader but no library, so ldd lists nothing for it.
            let base = busybox_image()?.libraries_of(Path::new("/bin/sh"))?;
            let image = base.program(&program, "/usr/local/bin/kube-apiserver")?;
            self.load_image(&image, &[&name]).map(drop)
        })
        .map(drop)
    }

    /// Loads an image under `names`, and returns its digest.
    pub fn load_image(&self, image: &Image, names: &[&str]) -> Result<String> {
        let scratch = tempfile::tempdir_in(&self.dir)?;
        let archive = scratch.path().join("image.tar");
        let digest = image.write(names, &archive)?;
        self.deliver(&archive)?;
        Ok(digest)
    }

    pub(super) fn load_base_images(&self) -> Result<()> {
        let pause = Image::default().program(&base_files()?.join("usr/bin/catatonit"), PAUSE_PROGRAM)?;
        self.load_image(&pause.entrypoint(&[PAUSE_PROGRAM, "-P"]), &[PAUSE])?;
        self.load_image(&busybox_image()?, &[BUSYBOX]).map(drop)
    }

    pub(super) fn inbox(&self, node: Host) -> PathBuf {
        self.disk(node).join("inbox")
    }

    fn deliver(&self, archive: &Path) -> Result<()> {
        // Named by time, so that the later of two images with the same tag wins.
        let now = SystemTime::now().duration_since(UNIX_EPOCH)?.as_nanos();
        let name = format!("{now}-{}.tar", rustix::thread::gettid().as_raw_nonzero());
        self.config.node_hosts().try_for_each(|node| fs::hard_link(archive, self.inbox(node).join(&name)))?;
        for node in self.config.node_hosts() {
            let pending = self.inbox(node).join(&name);
            wait_for(format_args!("{node} to import an image"), 300, || {
                Ok((!pending.exists() || !self.is_on(node)).then_some(()))
            })?;
            if let Ok(error) = fs::read_to_string(pending.with_extension("error")) {
                bail!("{node} refused the image: {error}");
            }
        }
        Ok(())
    }
}

/// Run by a node: empties its inbox, leaving a note for each archive that containerd refuses.
pub(super) fn import_pending(inbox: &Path) -> Result<()> {
    let mut archives: Vec<_> = fs::read_dir(inbox)?.flatten().map(|entry| entry.path()).collect();
    archives.retain(|path| path.extension().is_some_and(|extension| extension == "tar"));
    archives.sort();
    for archive in archives {
        if let Err(error) =
            Command::new("ctr").args(["--namespace=k8s.io", "images", "import"]).arg(&archive).read()
        {
            fs::write(archive.with_extension("error"), format!("{error:#}"))?;
        }
        fs::remove_file(archive)?;
    }
    Ok(())
}

fn base_files() -> Result<PathBuf> {
    debian::unpack("bookworm", &["busybox-static", "catatonit"])
}

fn busybox_image() -> Result<Image> {
    let program = base_files()?.join("bin/busybox");
    let mut busybox = Image::default().program(&program, "/bin/busybox")?.cmd(&["sh"]);
    for applet in outside(program).arg("--list").read()?.lines().filter(|name| *name != "busybox") {
        busybox = busybox.link(&format!("/bin/{applet}"), "busybox");
    }
    Ok(busybox)
}

/// A conda prefix cannot be moved, so its files keep their paths. `scratch` must last until the image is written.
fn patroni_image(scratch: &Path) -> Result<Image> {
    // initdb refuses a user that has no name. The ID is that of the official PostgreSQL image.
    let passwd = scratch.join("passwd");
    fs::write(&passwd, "postgres:x:999:999::/tmp:/bin/sh\n")?;
    let (prefix, mut image) = (patroni::prefix()?, busybox_image()?.file(&passwd, "/etc/passwd"));
    for name in patroni::PROGRAMS {
        let program = prefix.join("bin").join(name);
        image = image.file(&program, &program).libraries_of(&program)?;
        image = image.link(&format!("/usr/local/bin/{name}"), &program);
    }
    patroni::FILES
        .into_iter()
        .try_fold(image, |image, path| image.in_place(&prefix.join(path), &patroni::UNUSED))
}

/// The same layout as the official image: no shell and no entrypoint.
fn etcd_image(release: EtcdRelease) -> Result<Image> {
    let dir = release.binaries()?;
    // A restore runs the agent in this image. Unlike a release, a debug build of it needs the same libraries as this
    // program, whose file cargo may have replaced by now.
    let base = Image::default().libraries_of(Path::new(&format!("/proc/{}/exe", std::process::id())))?;
    ["etcd", "etcdctl", "etcdutl"]
        .into_iter()
        .filter(|name| dir.join(name).exists())
        .try_fold(base.cmd(&["/usr/local/bin/etcd"]), |image, name| {
            image.program(&dir.join(name), &format!("/usr/local/bin/{name}"))
        })
}
