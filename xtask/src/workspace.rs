//! The Cargo workspace: where it is, and building its programs.

use std::{
    collections::BTreeMap,
    env,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::shell::{Run, outside_in};

pub const VERSION: &str = env!("CARGO_PKG_VERSION");

pub fn root() -> &'static Path {
    let xtask = Path::new(env!("CARGO_MANIFEST_DIR"));
    xtask.parent().unwrap_or(xtask)
}

/// Cargo, in the workspace's root and with the machine's network.
pub fn cargo() -> Command {
    let mut command = outside_in(root(), env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    forget_package(&mut command);
    command
}

/// Build scripts watch the variables that `cargo run` sets, so passing them on causes rebuilds.
pub(crate) fn forget_package(command: &mut Command) {
    const PREFIXES: [&str; 5] =
        ["CARGO_PKG_", "CARGO_MANIFEST_", "CARGO_BIN_", "CARGO_CRATE_", "CARGO_PRIMARY_PACKAGE"];
    for (name, _) in env::vars_os() {
        if PREFIXES.iter().any(|prefix| name.to_string_lossy().starts_with(prefix)) {
            command.env_remove(name);
        }
    }
}

pub fn target_dir() -> Result<PathBuf> {
    let metadata: Value =
        serde_json::from_str(&cargo().args(["metadata", "--no-deps", "--format-version=1"]).read()?)?;
    Ok(metadata["target_directory"].as_str().context("cargo named no target directory")?.into())
}

/// The target triple of this machine.
pub(crate) fn host_triple() -> Result<String> {
    let version = cargo().arg("-vV").read()?;
    Ok(version
        .lines()
        .find_map(|line| line.strip_prefix("host: "))
        .context("cargo named no host")?
        .to_owned())
}

/// Runs a `cargo build` command and returns its programs by name.
pub(crate) fn executables(build: &mut Command) -> Result<BTreeMap<String, PathBuf>> {
    let output = build.arg("--message-format=json-render-diagnostics").stderr(Stdio::inherit()).output()?;
    ensure!(output.status.success(), "cargo build failed");
    let messages = serde_json::Deserializer::from_slice(&output.stdout).into_iter::<Value>();
    Ok(messages
        .map_while(Result::ok)
        .filter_map(|m| Some((m["target"]["name"].as_str()?.to_owned(), m["executable"].as_str()?.into())))
        .collect())
}

/// The `xtask` program, which is not the running one when a test calls this library.
pub(crate) fn xtask() -> Result<PathBuf> {
    if env::current_exe()?.file_name().is_some_and(|name| name == "xtask") {
        // Unlike its path, this still names the running file after a rebuild.
        return Ok(format!("/proc/{}/exe", std::process::id()).into());
    }
    executables(cargo().args(["build", "--quiet", "--bin", "xtask"]))?
        .remove("xtask")
        .context("cargo built no xtask")
}
