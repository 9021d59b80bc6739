//! What the lab needs from the machine itself.

use anyhow::{Context, Result, ensure};

use crate::shell::{Run, outside, progress, which};

/// Programs, each with the Debian package that has it.
const PROGRAMS: [(&str, &str); 9] = [
    ("ip", "iproute2"),
    ("nft", "nftables"),
    ("losetup", "mount"),
    ("mount", "mount"),
    ("mkfs.xfs", "xfsprogs"),
    ("xfs_growfs", "xfsprogs"),
    ("nsenter", "util-linux"),
    ("setsid", "util-linux"),
    ("unshare", "util-linux"),
];

pub(super) fn install_missing_programs() -> Result<()> {
    let mut missing: Vec<_> =
        PROGRAMS.iter().filter(|(name, _)| which(name).is_none()).map(|p| p.1).collect();
    missing.dedup();
    if !missing.is_empty() {
        install(&missing)?;
    }
    Ok(())
}

pub(crate) fn require_root() -> Result<()> {
    super::ensure_allowed("root")?;
    ensure!(cfg!(target_os = "linux"), "the lab needs Linux: it is built from namespaces and cgroups");
    ensure!(
        rustix::process::geteuid().is_root(),
        "the lab needs root to run kubelets. Try `sudo -E env PATH=\"$PATH\" cargo xtask ...`"
    );
    Ok(())
}

pub(crate) fn require_namespaces() -> Result<()> {
    outside("unshare")
        .args(["--net", "--mount", "--pid", "--fork", "true"])
        .read()
        .map(drop)
        .context("the lab cannot create namespaces. In a container, it needs a privileged one")
}

pub(super) fn install(packages: &[&str]) -> Result<()> {
    let list = packages.join(" ");
    ensure!(
        which("apt-get").is_some() && rustix::process::geteuid().is_root(),
        "install these packages, or run as root on a machine with apt-get: {list}"
    );
    progress(format_args!("Installing {list} with apt-get"));
    outside("apt-get").args(["-qq", "update"]).read()?;
    outside("apt-get")
        .args(["-qq", "install", "--yes", "--no-install-recommends"])
        .args(packages)
        .env("DEBIAN_FRONTEND", "noninteractive")
        .read()
        .map(drop)
}
