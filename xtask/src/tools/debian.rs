//! Debian packages of any suite, unpacked into the cache. The machine's own apt state is untouched.

use std::{
    env, fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};

use super::{cached, system};
use crate::shell::{Run, outside, outside_in, progress, which};

const KEYRING: &str = "/usr/share/keyrings/debian-archive-keyring.gpg";
const MIRROR: &str = "QUORATE_DEBIAN_MIRROR";

/// A directory with the files of `packages`, without their dependencies.
pub fn unpack(suite: &str, packages: &[&str]) -> Result<PathBuf> {
    cached(&format!("debian-{suite}-{}", packages.join("-")), |dir| {
        let mirror = mirror()?;
        if !Path::new(KEYRING).exists() {
            system::install(&["debian-archive-keyring"])?;
        }
        progress(format_args!("Fetching {} from Debian {suite}", packages.join(", ")));
        let scratch = tempfile::tempdir_in(dir)?;
        let work = scratch.path();
        fs::create_dir_all(work.join("lists/partial"))?;
        fs::create_dir(work.join("parts"))?;
        fs::write(work.join("sources.list"), format!("deb [signed-by={KEYRING}] {mirror} {suite} main\n"))?;
        let apt = || {
            let mut apt = outside_in(work, "apt-get");
            apt.args([
                "-qq",
                "-oAPT::Sandbox::User=root",
                "-oAcquire::Languages=none",
                "-oAcquire::Retries=3",
            ]);
            apt.arg("-oAcquire::IndexTargets::deb::DEP-11::DefaultEnabled=false");
            for (option, path) in [
                ("Etc::sourcelist", "sources.list"),
                ("Etc::sourceparts", "parts"),
                ("State::lists", "lists"),
                ("Cache", ""),
            ] {
                apt.arg(format!("-oDir::{option}={}", work.join(path).display()));
            }
            apt
        };
        apt().args(["update", "--error-on=any"]).read()?;
        apt().arg("download").args(packages).read()?;
        for entry in fs::read_dir(work)? {
            let path = entry?.path();
            if path.extension().is_some_and(|extension| extension == "deb") {
                outside("dpkg-deb").arg("--extract").arg(path).arg(dir).read()?;
            }
        }
        Ok(())
    })
}

/// The mirror that the user named, or else the one this machine uses.
fn mirror() -> Result<String> {
    which("apt-get").context("containerd and older etcd come from Debian's packages, which needs apt-get")?;
    if let Ok(mirror) = env::var(MIRROR) {
        return Ok(mirror);
    }
    let format = "$(RELEASE) $(REPO_URI)";
    let sources =
        outside("apt-get").args(["indextargets", "--no-release-info", "--format", format]).read()?;
    find_mirror(&sources).map(str::to_owned).with_context(|| {
        format!("apt has no Debian source on this machine. Set {MIRROR} to the URL of a Debian mirror")
    })
}

fn find_mirror(sources: &str) -> Option<&str> {
    const SUITES: [&str; 7] = ["bookworm", "trixie", "forky", "sid", "stable", "testing", "unstable"];
    let candidates =
        sources.lines().filter_map(|line| line.split_once(' ')).filter(|(s, _)| SUITES.contains(s));
    // Vendors name their suites after Debian's, but their archives lie deeper or elsewhere.
    candidates.map(|(_, uri)| uri).min_by_key(|uri| (!uri.contains("debian"), uri.matches('/').count()))
}

#[cfg(test)]
mod tests {
    use super::find_mirror;

    #[test]
    fn the_mirror_is_debians_own_archive() {
        let sources = "bookworm https://vendor.test/linux/debian/\nstable https://other.test/\n\
                       bookworm-security http://mirror.test/debian-security/\nbookworm http://mirror.test/debian/";
        assert_eq!(find_mirror(sources), Some("http://mirror.test/debian/"));
        assert_eq!(find_mirror("noble http://mirror.test/ubuntu/"), None);
    }
}
