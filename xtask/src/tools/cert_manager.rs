//! cert-manager's own controllers and CRDs, from its Go module.

use std::{fs, path::PathBuf};

use anyhow::Result;
use sha2::{Digest, Sha256};

use super::{
    cached,
    go::{Code, Module},
};
use crate::shell::{Run, progress};

const MODULE: &str = "github.com/cert-manager/cert-manager";
const VERSION: &str = "v1.21.3";
const MAIN: &str = include_str!("../../../tests/cert-manager/main.go");
const KINDS: [&str; 4] = ["certificates", "certificaterequests", "issuers", "clusterissuers"];

/// A directory with the program `cert-manager`, and its CRDs in `crds`.
pub fn files() -> Result<PathBuf> {
    cached(&format!("cert-manager-{VERSION}-{:.8x}", Sha256::digest(MAIN)), |dir| {
        progress(format_args!("Building cert-manager {VERSION} (a few minutes, once)"));
        let module = Module::new(dir)?;
        fs::write(module.dir.path().join("main.go"), MAIN)?;
        module.go().args(["get", &format!("{MODULE}@{VERSION}")]).read()?;
        module.build(&dir.join("cert-manager"), Code::Unoptimised).arg(".").read()?;

        let source = PathBuf::from(module.go().args(["list", "-m", "-f={{.Dir}}", MODULE]).read()?);
        fs::create_dir(dir.join("crds"))?;
        for file in KINDS.map(|kind| format!("cert-manager.io_{kind}.yaml")) {
            fs::write(dir.join("crds").join(&file), fs::read(source.join("deploy/crds").join(&file))?)?;
        }
        Ok(())
    })
}
