//! `cargo xtask chaos`. The program itself is in `tests/chaos`, beside the helpers that it shares.

use std::{env, path::PathBuf, process::Command};

use anyhow::{Context, Result};

use crate::{
    images::{self, Profile},
    lab::{CURRENT, Config, Lab},
    shell::Run,
    workspace,
};

#[derive(clap::Parser)]
pub struct Options {
    /// Chooses the schedule of edits and faults
    #[arg(long, default_value_t = 1)]
    pub seed: u64,
    /// How long the schedule runs, such as 10 or 0.5
    #[arg(long, default_value_t = 5.0, value_parser = minutes)]
    pub minutes: f64,
    /// Run the fixed 15 s schedule that `cargo xtask test` uses
    #[arg(long, conflicts_with_all = ["seed", "minutes"])]
    pub smoke: bool,
    /// Run a short schedule with this flaw, which the checks must find
    #[arg(long, conflicts_with_all = ["seed", "minutes", "smoke", "brokers"])]
    pub flaw: Option<Flaw>,
    /// Start on the last release, and upgrade to this checkout after the first minute
    #[arg(long, conflicts_with_all = ["smoke", "flaw", "brokers"])]
    pub upgrade: bool,
    /// Run only a Redpanda cluster, with no power cuts and no outages of the API server
    #[arg(long, conflicts_with_all = ["smoke", "keep", "list", "judge"])]
    pub brokers: bool,
    /// Keep the history and the logs even if the run passes
    #[arg(long)]
    pub keep: bool,
    /// Print the schedule, and run nothing
    #[arg(long)]
    pub list: bool,
    /// Check the history that an earlier run left in this directory, and run nothing
    #[arg(long, value_name = "DIR", conflicts_with_all = ["seed", "minutes", "smoke", "keep", "list"])]
    pub judge: Option<PathBuf>,
}

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum Flaw {
    /// The clients' reads are serializable, and one member is cut off
    StaleReads,
    /// A snapshot is restored without raising its revision
    NoRevisionBump,
}

/// The chart's values for a run.
pub const VALUES: &str = "--set=brokerController.enabled=true,brokerClusterController.enabled=true";

fn minutes(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|minutes| (0.25..=240.0).contains(minutes)).ok_or("expected 0.25 to 240")
}

pub fn run(options: &Options) -> Result<()> {
    let built = workspace::executables(workspace::cargo().args(["build", "--bin", "quorate-chaos"]))?;
    let program = built.get("quorate-chaos").context("cargo built no chaos program")?;
    // It takes the same options, which come after `xtask chaos`.
    let args = || env::args_os().skip(2);
    if options.list || options.judge.is_some() || env::var_os(CURRENT).is_some() {
        return Command::new(program).args(args()).run();
    }
    crate::tools::system::require_root()?;
    let images = images::build(Profile::Dev)?;
    crate::tools::porcupine::checker()?;
    Lab::scratch(Config::named("chaos"), &images, &[VALUES], |lab| lab.command(program).args(args()).run())
}
