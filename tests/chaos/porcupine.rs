//! Runs the checker in `tests/linearizability`.

use std::{path::Path, process::Command};

use anyhow::Result;
use xtask::{shell::Run, tools::porcupine};

use crate::invariants::Register;

/// Returns the names of the registers that fail, and leaves a visualization of each in `dir`.
pub fn not_linearizable(registers: &[Register], dir: &Path) -> Result<Vec<String>> {
    let names = Command::new(porcupine::checker()?).arg(dir).feed(&serde_json::to_string(registers)?)?;
    Ok(names.lines().map(Into::into).collect())
}
