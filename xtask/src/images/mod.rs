//! The container images of the controllers, and of the stand-in for Redpanda.

mod archive;
mod registry;

use std::{
    collections::BTreeMap,
    env,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};

pub use self::{
    archive::Image,
    registry::{Registry, skopeo},
};
use crate::{
    shell::progress,
    workspace::{self, VERSION},
};

/// Each has a package and a program named `quorate-<component>`.
pub const COMPONENTS: [&str; 8] = [
    "cluster-controller",
    "member-controller",
    "snapshot-controller",
    "user-controller",
    "broker-controller",
    "broker-cluster-controller",
    "admission-guard",
    "migrate",
];
/// For tests only: it is not pushed, and the chart does not name it.
pub const STAND_IN: &str = "redpanda-stand-in";
const USER: u32 = 65532;
const REDPANDA_USER: u32 = 101;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Profile {
    /// The normal debug build, with this machine's libraries. Goes to `target/debug/images`.
    Dev,
    /// Optimised and statically linked. Goes to `target/images`.
    Release,
}

#[derive(Clone, Debug)]
pub struct Built {
    pub component: &'static str,
    pub tag: String,
    pub digest: String,
    pub archive: PathBuf,
    program: PathBuf,
}

impl Built {
    pub fn is_shipped(&self) -> bool {
        COMPONENTS.contains(&self.component)
    }

    /// The same program, in an archive in `dir` that has another version in its tag.
    pub fn retag(&self, version: &str, dir: &Path) -> Result<Self> {
        package(self.component, version, &self.program, dir)
    }
}

/// Builds every component and the stand-in, and writes their archives.
pub fn build(profile: Profile) -> Result<Vec<Built>> {
    Ok(build_with(profile, &[])?.0)
}

/// The release images and the fleet simulator. An unoptimised simulator would take CPU from the controllers.
pub fn build_for_bench() -> Result<(Vec<Built>, PathBuf)> {
    let (built, mut programs) = build_with(Profile::Release, &["fleet-simulator"])?;
    Ok((built, programs.remove("quorate-fleet-simulator").context("cargo built no simulator")?))
}

fn build_with(profile: Profile, others: &[&'static str]) -> Result<(Vec<Built>, BTreeMap<String, PathBuf>)> {
    let all = || COMPONENTS.into_iter().chain([STAND_IN]);
    progress("Building the controllers");
    let mut cargo = workspace::cargo();
    cargo.arg("build");
    let dir = match profile {
        Profile::Dev => {
            cargo.args(["--workspace", "--bins"]);
            "debug/images"
        }
        Profile::Release => {
            // Naming the target keeps the flags away from build scripts and procedural macros.
            cargo.args(["--release", "--target", &workspace::host_triple()?]);
            cargo.args(
                all().chain(others.iter().copied()).map(|component| format!("--package=quorate-{component}")),
            );
            let flags = env::var("RUSTFLAGS").unwrap_or_default();
            cargo.env("RUSTFLAGS", format!("{flags} -Ctarget-feature=+crt-static"));
            "images"
        }
    };
    let programs = workspace::executables(&mut cargo)?;
    let dir = workspace::target_dir()?.join(dir);
    let package = |component: &'static str| {
        let name = format!("quorate-{component}");
        let program = programs.get(&name).with_context(|| format!("cargo built no program {name}"))?;
        package(component, VERSION, program, &dir)
    };
    Ok((all().map(package).collect::<Result<_>>()?, programs))
}

/// Writes `<dir>/<component>.tar`, an image that runs `program` as an unprivileged user.
pub fn package(component: &'static str, version: &str, program: &Path, dir: &Path) -> Result<Built> {
    let path = format!("/usr/local/bin/quorate-{component}");
    let image = Image::default().program(program, &path)?;
    let image = match component {
        STAND_IN => {
            let image = image.link("/usr/bin/rpk", &path).link("/usr/bin/cp", &path);
            image.entrypoint(&["/usr/bin/rpk"]).user(REDPANDA_USER)
        }
        _ => image.entrypoint(&[&path]).user(USER),
    };
    let (tag, archive) = (format!("quorate/{component}:{version}"), dir.join(format!("{component}.tar")));
    let digest = image.write(&[&tag], &archive)?;
    Ok(Built { component, tag, digest, archive, program: program.into() })
}

pub fn tag(component: &str) -> String {
    format!("quorate/{component}:{VERSION}")
}
