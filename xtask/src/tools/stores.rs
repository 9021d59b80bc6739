//! Emulators of the clouds' storage services, and an HTTP proxy.

use std::{env, path::PathBuf, process::Command};

use anyhow::{Context, Result};

use super::go::{Code, Module};
use super::{cached, conda, debian};
use crate::shell::{Run, outside, progress};

const AZURITE: &str = "3.37.0";
const FAKE_GCS: &str = "v1.56.1";

/// Microsoft's emulator of Azure Blob Storage.
pub fn azurite() -> Result<Command> {
    let node = conda::tool("nodejs=22", "node")?;
    let dir = cached(&format!("azurite-{AZURITE}"), |dir| {
        progress(format_args!("Fetching Azurite {AZURITE} from npm"));
        let bin = node.parent().context("node is in no directory")?;
        let inherited = env::var_os("PATH").unwrap_or_default();
        let path = env::join_paths([bin.into()].into_iter().chain(env::split_paths(&inherited)))?;
        outside(bin.join("npm"))
            .env("PATH", path)
            .args(["install", "--ignore-scripts", "--no-audit", "--no-fund", "--prefix"])
            .arg(dir)
            .arg(format!("azurite@{AZURITE}"))
            .read()
            .map(drop)
    })?;
    let mut azurite = Command::new(node);
    azurite.arg(dir.join("node_modules/.bin/azurite-blob")).arg("--disableTelemetry");
    Ok(azurite)
}

/// An emulator of Google Cloud Storage.
pub fn fake_gcs_server() -> Result<PathBuf> {
    const MODULE: &str = "github.com/fsouza/fake-gcs-server";
    let dir = cached(&format!("fake-gcs-server-{FAKE_GCS}"), |dir| {
        progress(format_args!("Building fake-gcs-server {FAKE_GCS} (once)"));
        let module = Module::new(dir)?;
        module.go().args(["get", "-tool", &format!("{MODULE}@{FAKE_GCS}")]).read()?;
        module.build(&dir.join("fake-gcs-server"), Code::Unoptimised).arg(MODULE).read().map(drop)
    })?;
    Ok(dir.join("fake-gcs-server"))
}

pub fn tinyproxy() -> Result<PathBuf> {
    Ok(debian::unpack("bookworm", &["tinyproxy-bin"])?.join("usr/bin/tinyproxy"))
}
