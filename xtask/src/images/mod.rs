//! The container images of the controllers, and of the stand-in for Redpanda.

mod archive;
mod registry;

use std::{
    collections::BTreeMap,
    env,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result};

pub use self::{
    archive::Image,
    registry::{Registry, skopeo},
};
use crate::{
    shell::{Run, progress},
    workspace::{self, VERSION},
};

/// Each is the package and program `quorate-<component>`.
pub const COMPONENTS: [&str; 7] = [
    "cluster-controller",
    "member-controller",
    "snapshot-controller",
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
    /// What `cargo build` makes anyway, with this machine's libraries. Goes to `target/debug/images`.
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
}

impl Built {
    pub fn is_shipped(&self) -> bool {
        COMPONENTS.contains(&self.component)
    }
}

/// Builds every component and the stand-in, and writes their archives.
pub fn build(profile: Profile) -> Result<Vec<Built>> {
    Ok(build_with(profile, &[])?.0)
}

/// The release images, and the fleet's simulator, which unoptimised would take the cores that it is measured on.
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
            // Encoded, because the repository's path may hold a space.
            cargo.env(
                "CARGO_ENCODED_RUSTFLAGS",
                release_flags(&env::var("RUSTFLAGS").unwrap_or_default()).join("\x1f"),
            );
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

fn release_flags(theirs: &str) -> Vec<String> {
    let mut flags: Vec<_> = theirs.split_whitespace().map(String::from).collect();
    flags.push("-Ctarget-feature=+crt-static".into());
    // The script only saves memory, and mold and gold cannot read it.
    if !["-fuse-ld=", "--ld-path=", "linker="].iter().any(|choice| theirs.contains(choice)) {
        flags.push(format!("-Clink-arg=-T{}", workspace::root().join("xtask/src/images/rare.ld").display()));
    }
    // This saves each program 400 KiB that it would read at its start. With an older glibc it would crash there.
    if glibc_minor().is_some_and(|minor| minor >= 36) {
        flags.push("-Clink-arg=-Wl,-z,pack-relative-relocs".into());
    }
    flags
}

fn glibc_minor() -> Option<u32> {
    Command::new("getconf").arg("GNU_LIBC_VERSION").read().ok()?.strip_prefix("glibc 2.")?.parse().ok()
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
    Ok(Built { component, tag, digest, archive })
}

pub fn tag(component: &str) -> String {
    format!("quorate/{component}:{VERSION}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_link_script_is_left_out_for_a_linker_of_the_users_choice() {
        let has_script = |theirs| release_flags(theirs).iter().any(|flag| flag.ends_with("rare.ld"));
        assert!(has_script("") && has_script("-C target-cpu=native"));
        assert!(!has_script("-C link-arg=-fuse-ld=mold") && !has_script("-Clinker=clang"));
    }
}
