//! Building Go programs as parts of a scratch module.

use std::{
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::Result;
use tempfile::TempDir;

use super::conda;
use crate::shell::{Run, outside, outside_in, which};

/// The minor version that cert-manager's module asks for.
const OLDEST: u32 = 26;

/// The machine's Go if it is recent enough, or else conda-forge's.
pub fn compiler() -> Result<PathBuf> {
    let recent = |go: &Path| {
        let version = outside(go).args(["env", "GOVERSION"]).read().ok()?;
        Some(version.split('.').nth(1)?.parse::<u32>().ok()? >= OLDEST)
    };
    which("go").filter(|go| recent(go) == Some(true)).map_or_else(|| conda::tool("go-nocgo", "go"), Ok)
}

#[derive(Clone, Copy)]
pub enum Code {
    Optimised,
    /// Compiles much faster. For programs that are not measured, and have little to do.
    Unoptimised,
}

pub struct Module {
    compiler: PathBuf,
    pub dir: TempDir,
}

impl Module {
    pub fn new(parent: &Path) -> Result<Self> {
        let module = Self { compiler: compiler()?, dir: tempfile::tempdir_in(parent)? };
        module.go().args(["mod", "init", "lab"]).read()?;
        Ok(module)
    }

    pub fn go(&self) -> Command {
        let mut go = outside_in(self.dir.path(), &self.compiler);
        // The compiler otherwise spends a third of its time collecting garbage.
        go.env("CGO_ENABLED", "0").env("GOWORK", "off").env("GOGC", "off").env("GOMEMLIMIT", "2GiB");
        go
    }

    /// `go build`, up to its package.
    pub fn build(&self, program: &Path, code: Code) -> Command {
        // The linker drops the debug information anyway, and one thread per package already keeps the cores busy.
        const FLAGS: &str = "-dwarf=false -c=1";
        let plain = match code {
            Code::Optimised => "",
            Code::Unoptimised => "-N -l ",
        };
        let mut go = self.go();
        go.args(["build", "-mod=mod", "-buildvcs=false", "-trimpath"]);
        // With the same flags each time, the standard library is compiled once.
        go.args([format!("-gcflags=all={plain}{FLAGS}"), format!("-gcflags=std={FLAGS}")]);
        go.args(["-ldflags=-s -w", "-o"]).arg(program);
        go
    }
}
