//! The Cargo workspace: where it is, and building its programs.

use std::{
    collections::{BTreeMap, BTreeSet},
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

/// `cargo metadata` for the workspace's own packages.
pub fn metadata() -> Result<Value> {
    Ok(serde_json::from_str(&cargo().args(["metadata", "--no-deps", "--format-version=1"]).read()?)?)
}

pub fn target_dir() -> Result<PathBuf> {
    Ok(metadata()?["target_directory"].as_str().context("cargo named no target directory")?.into())
}

/// The `--test` flags for the integration tests that `is_wanted` accepts, given the package's and the target's name.
/// A flag selects every target of its name, and several packages have one named `plan`.
pub(crate) fn test_flags(is_wanted: impl Fn(&str, &str) -> bool) -> Result<BTreeSet<String>> {
    let (metadata, mut flags) = (metadata()?, BTreeSet::new());
    for package in metadata["packages"].as_array().context("cargo listed no packages")? {
        let tests = package["targets"].as_array().into_iter().flatten().filter(|it| it["kind"][0] == "test");
        let names = tests.filter_map(|target| package["name"].as_str().zip(target["name"].as_str()));
        flags.extend(
            names
                .filter(|(package, name)| is_wanted(package, name))
                .map(|(_, name)| format!("--test={name}")),
        );
    }
    Ok(flags)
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

/// Runs a `cargo build` command and returns its programs by name. The names must be unique.
pub(crate) fn executables(build: &mut Command) -> Result<BTreeMap<String, PathBuf>> {
    let output = build.arg("--message-format=json-render-diagnostics").stderr(Stdio::inherit()).output()?;
    ensure!(output.status.success(), "cargo build failed");
    let mut programs = BTreeMap::new();
    for message in
        serde_json::Deserializer::from_slice(&output.stdout).into_iter::<Value>().map_while(Result::ok)
    {
        if let (Some(name), Some(path)) = (message["target"]["name"].as_str(), message["executable"].as_str())
        {
            let other = programs.insert(name.to_owned(), PathBuf::from(path));
            ensure!(
                other.is_none_or(|other| other == Path::new(path)),
                "cargo built two programs named {name}"
            );
        }
    }
    Ok(programs)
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
