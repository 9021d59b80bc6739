//! `cargo xtask fuzz`. The properties themselves are in `tests/fuzz`.

use std::{fs, process::Command, str::FromStr};

use anyhow::{Context, Result};
use clap::ValueEnum;

use crate::shell::{Run, progress};
use crate::workspace;

/// The variable that tells the fuzzer which parser to run.
pub const PARSER: &str = "QUORATE_FUZZ";
/// The inputs that are kept, in the fuzzer's working directory.
pub const CORPUS: &str = "corpus";
pub const MEMORY_MIB: u64 = 512;
const SECONDS_PER_INPUT: u32 = 5;

#[derive(Clone, Copy, Debug, ValueEnum)]
pub enum Parser {
    Snapshot,
    Bbolt,
    Changes,
    Journal,
}

impl FromStr for Parser {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        ValueEnum::from_str(name, true)
    }
}

pub fn run(only: Option<Parser>, seconds: u32) -> Result<()> {
    let mut build = workspace::cargo();
    build.args(["build", "--workspace", "--bin=quorate-fuzz", "--features=quorate-fuzz/libfuzzer"]);
    let built = workspace::executables(
        build.env("RUSTC_WORKSPACE_WRAPPER", workspace::root().join(".ci/instrument")),
    )?;
    let program = built.get("quorate-fuzz").context("cargo built no fuzzer")?;
    for parser in only.as_ref().map_or(Parser::value_variants(), std::slice::from_ref) {
        let name = format!("{parser:?}").to_lowercase();
        let dir = workspace::target_dir()?.join("fuzz").join(&name);
        fs::create_dir_all(dir.join(CORPUS))?;
        progress(format_args!("Fuzzing the {name} parser for {seconds} s"));
        let mut fuzzer = Command::new(program);
        // Each input is written to files and synced, which is slow on a disk.
        fuzzer.current_dir(&dir).env(PARSER, name).env("TMPDIR", "/dev/shm");
        fuzzer.args([format!("-rss_limit_mb={MEMORY_MIB}"), format!("-timeout={SECONDS_PER_INPUT}")]);
        fuzzer.args([
            &format!("-max_total_time={seconds}"),
            "-verbosity=0",
            "-print_funcs=0",
            "-print_final_stats=1",
            CORPUS,
        ]);
        fuzzer.run().with_context(|| format!("the input that failed is in {}", dir.display()))?;
    }
    Ok(())
}
