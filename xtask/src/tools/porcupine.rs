//! The linearizability checker: our model of an etcd key, around Porcupine.

use std::{fs, path::PathBuf};

use anyhow::Result;
use sha2::{Digest, Sha256};

use super::{
    cached,
    go::{Code, Module},
};
use crate::shell::Run;

const MODULE: &str = "github.com/anishathalye/porcupine@v1.3.1";
const MAIN: &str = include_str!("../../../tests/linearizability/main.go");

pub fn checker() -> Result<PathBuf> {
    let name = format!("porcupine-{:.8x}", Sha256::new_with_prefix(MODULE).chain_update(MAIN).finalize());
    let dir = cached(&name, |dir| {
        let module = Module::new(dir)?;
        fs::write(module.dir.path().join("main.go"), MAIN)?;
        module.go().args(["get", MODULE]).read()?;
        module.go().arg("vet").read()?;
        module.build(&dir.join("linearizability"), Code::Optimised).arg(".").read().map(drop)
    })?;
    Ok(dir.join("linearizability"))
}
