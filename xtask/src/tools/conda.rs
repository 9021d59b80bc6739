//! Programs from conda-forge.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::cached;
use crate::shell::{Run, outside, progress, which};

pub(crate) const KUBERNETES: &str = "1.34.3";

/// The path of `program` from `package`, which may carry a version (`shellcheck=0.10`).
pub fn tool(package: &str, program: &str) -> Result<PathBuf> {
    let name = package.replace(|c: char| !c.is_ascii_alphanumeric() && c != '.', "-");
    let path = prefix(&name, &[package])?.join("bin").join(program);
    ensure!(path.exists(), "conda-forge's {package} has no program {program}");
    Ok(path)
}

/// A prefix with Kubernetes, Helm, CoreDNS, runc and the CNI plugins.
pub fn kubernetes() -> Result<PathBuf> {
    let [server, node, client] =
        ["server", "node", "client"].map(|part| format!("kubernetes-{part}={KUBERNETES}"));
    let packages = [&server, &node, &client, "kubernetes-helm", "cni-plugins", "coredns", "runc"];
    prefix(&format!("kubernetes-{KUBERNETES}"), &packages)
}

fn installer() -> Result<PathBuf> {
    ["micromamba", "mamba", "conda"].into_iter().find_map(which).context(
        "tools come from conda-forge, which needs micromamba, mamba or conda on PATH. \
         Install one (micromamba is a single file); under sudo, keep PATH with `sudo env PATH=\"$PATH\" ...`",
    )
}

fn prefix(name: &str, packages: &[&str]) -> Result<PathBuf> {
    Ok(cached(&format!("conda-{name}"), |dir| create(&dir.join("prefix"), packages))?.join("prefix"))
}

pub(super) fn create(prefix: &Path, packages: &[&str]) -> Result<()> {
    let installer = installer()?;
    progress(format_args!("Fetching {} from conda-forge", packages.join(", ")));
    outside(installer)
        .args(["create", "--yes", "--quiet", "--override-channels", "--channel", "conda-forge", "--prefix"])
        .arg(prefix)
        .args(packages)
        .read()
        .map(drop)
}
