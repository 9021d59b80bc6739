//! Real etcd builds, one for each supported release.

use std::path::PathBuf;

use anyhow::{Context, Result};

use super::{
    cached, debian,
    go::{Code, Module},
};
use crate::shell::{Run, outside, progress};

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum EtcdRelease {
    /// Debian bookworm's
    #[value(name = "3.4")]
    V3_4,
    /// Debian trixie's, an earlier patch than `3.5`
    #[value(name = "3.5-old")]
    V3_5Old,
    /// Debian forky's
    #[value(name = "3.5")]
    V3_5,
    /// 3.6.17, built from source
    #[value(name = "3.6")]
    V3_6,
    /// 3.7.4, built from source
    #[value(name = "3.7")]
    V3_7,
}

impl EtcdRelease {
    /// What an `EtcdCluster` runs unless it says otherwise.
    pub const DEFAULT: Self = Self::V3_6;
    pub const ALL: [Self; 5] = [Self::V3_4, Self::V3_5Old, Self::V3_5, Self::V3_6, Self::V3_7];

    /// A directory with `etcd`, `etcdctl` and, after 3.4, `etcdutl`.
    pub fn binaries(self) -> Result<PathBuf> {
        let packaged = |suite| Ok(debian::unpack(suite, &["etcd-server", "etcd-client"])?.join("usr/bin"));
        match self {
            Self::V3_4 => packaged("bookworm"),
            Self::V3_5Old => packaged("trixie"),
            Self::V3_5 => packaged("forky"),
            Self::V3_6 => build("3.6.17", Code::Optimised),
            Self::V3_7 => build("3.7.4", Code::Unoptimised),
        }
    }

    /// The exact version, such as `3.6.17`.
    pub fn version(self) -> Result<String> {
        let banner = outside(self.binaries()?.join("etcd")).arg("--version").read()?;
        let version = banner.lines().find_map(|line| line.strip_prefix("etcd Version: "));
        Ok(version.context("etcd did not state its version")?.to_owned())
    }
}

/// etcd's modules have `replace` directives, which `go install` refuses; as tools of a scratch
/// module they build.
fn build(version: &str, code: Code) -> Result<PathBuf> {
    const PROGRAMS: [(&str, &str); 3] = [("server", "etcd"), ("etcdctl", "etcdctl"), ("etcdutl", "etcdutl")];
    cached(&format!("etcd-{version}"), |dir| {
        progress(format_args!("Building etcd {version} (a few minutes, once)"));
        let module = Module::new(dir)?;
        let tools = PROGRAMS.map(|(name, _)| format!("go.etcd.io/etcd/{name}/v3@v{version}"));
        module.go().args(["get", "-tool"]).args(tools).read()?;
        for (name, program) in PROGRAMS {
            module.build(&dir.join(program), code).arg(format!("go.etcd.io/etcd/{name}/v3")).read()?;
        }
        Ok(())
    })
}
