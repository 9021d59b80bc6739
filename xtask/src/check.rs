//! `cargo xtask check`: the linters and tests that need only the Rust toolchain.

use std::process::Command;

use anyhow::Result;

use crate::{
    shell::{Run, progress},
    tools, workspace,
};

/// The test targets that run Helm, promtool, Lua, etcd or a storage server. Only `cargo xtask test` runs these.
const NEED_TOOLS: [&str; 4] = ["chart", "etcd_files", "parsers", "stores"];

pub fn run() -> Result<()> {
    progress("rustfmt and clippy");
    rustfmt()?;
    clippy()?;

    progress("Generated files, unit tests and simulations");
    let targets = workspace::test_flags(|_, name| !NEED_TOOLS.contains(&name))?;
    // The tests that need a lab are `#[ignore]`d. Any other test that asks for a tool or for root fails.
    cargo_test().env(tools::FORBIDDEN, "1").args(["--lib", "--bins"]).args(targets).run()?;

    progress("Doctests");
    cargo_test().env(tools::FORBIDDEN, "1").arg("--doc").run()
}

pub(crate) fn rustfmt() -> Result<()> {
    workspace::cargo().args(["fmt", "--all", "--check"]).run()
}

/// Unlike `cargo clippy`, this reuses the dependencies that are already built.
pub(crate) fn clippy() -> Result<()> {
    workspace::cargo()
        .args(["build", "--quiet", "--workspace", "--all-targets", "--locked"])
        .env("RUSTC_WORKSPACE_WRAPPER", workspace::root().join(".ci/clippy"))
        .run()
}

/// Always for the whole workspace, because `--package` would compile the dependencies again with other features.
pub(crate) fn cargo_test() -> Command {
    let mut cargo = workspace::cargo();
    cargo.args(["test", "--quiet", "--workspace", "--locked", "--no-fail-fast"]);
    cargo
}
