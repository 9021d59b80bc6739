//! The last release, built from this repository's history, for tests that upgrade from it.

use std::{fs, path::PathBuf, process::Command};

use anyhow::{Context, Result};

use crate::{
    images::{self, Built},
    lab::{Lab, NAMESPACE},
    shell::{Run, progress},
    workspace,
};

const COMMIT: &str = "aa4c35f";
/// The tag of its images, for the chart's `image.tag`.
pub const TAG: &str = "released";
const COMPONENTS: [&str; 6] = [
    "cluster-controller",
    "member-controller",
    "snapshot-controller",
    "admission-guard",
    "broker-controller",
    "broker-cluster-controller",
];

pub struct Released {
    pub chart: PathBuf,
    pub images: Vec<Built>,
}

impl Released {
    /// Replaces the lab's install with the release.
    pub fn install(&self, lab: &Lab, helm_args: &[&str]) -> Result<()> {
        self.images.iter().try_for_each(|image| lab.load(&image.archive))?;
        let mut helm = lab.command("helm");
        helm.args(["upgrade", "--install", "quorate"]).arg(&self.chart).args(helm_args);
        helm.args(["--namespace", NAMESPACE, "--wait", "--timeout=3m", &format!("--set=image.tag={TAG}")]);
        helm.read().map(drop)
    }
}

pub fn build() -> Result<Released> {
    progress(format_args!("Building the release at {COMMIT}"));
    // It gets a target directory of its own, because its crates have the names and versions of ours.
    let dir = workspace::target_dir()?.join("released").join(COMMIT);
    let (source, archive) = (dir.join("source"), dir.join("source.tar"));
    fs::create_dir_all(&source)?;
    let mut git = Command::new("git");
    git.current_dir(workspace::root()).args(["archive", COMMIT, "--output"]).arg(&archive).run()?;
    Command::new("tar").arg("--extract").arg("--file").arg(&archive).arg("--directory").arg(&source).run()?;

    let mut cargo = workspace::cargo();
    cargo.args(["build", "--locked", "--manifest-path"]).arg(source.join("Cargo.toml"));
    cargo.arg("--target-dir").arg(dir.join("target"));
    let programs =
        workspace::executables(cargo.args(COMPONENTS.map(|name| format!("--bin=quorate-{name}"))))?;
    let package = |component| {
        let program = programs.get(&format!("quorate-{component}")).context("cargo left a program out")?;
        images::package(component, TAG, program, &dir)
    };
    let images = COMPONENTS.into_iter().map(package).collect::<Result<_>>()?;
    Ok(Released { chart: source.join("deploy/helm/quorate"), images })
}
