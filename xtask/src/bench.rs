//! `cargo xtask bench`. The measurements themselves are in `tests/bench`, beside the helpers they share.

use anyhow::{Context, Result};

use crate::{
    images::{self, Profile},
    lab::{Config, Lab},
    shell::Run,
    workspace,
};

pub fn run(runs: u8, part: Option<&str>) -> Result<()> {
    crate::tools::system::require_root()?;
    let bench = workspace::executables(workspace::cargo().args(["build", "--bin", "quorate-bench"]))?;
    let bench = bench.get("quorate-bench").context("cargo built no benchmark")?;
    let built = images::build(Profile::Release)?;
    Lab::scratch(Config::named("bench"), &built, &["--set=admissionGuard.replicas=2"], |lab| {
        for image in built.iter().filter(|image| image.is_shipped()) {
            println!("{}: {:.1} MiB", image.tag, image.archive.metadata()?.len() as f64 / f64::from(1 << 20));
        }
        lab.command(bench).arg(runs.to_string()).args(part).run()
    })
}
