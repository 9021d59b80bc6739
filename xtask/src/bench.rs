//! `cargo xtask bench`. The measurements themselves are in `tests/bench`, beside the helpers they share.

use anyhow::{Context, Result};

use crate::{
    images,
    lab::{Config, Lab},
    shell::Run,
    workspace,
};

/// The variable that tells the benchmark where the fleet's simulator is.
pub const SIMULATOR: &str = "QUORATE_FLEET_SIMULATOR";
/// These parts share a lab.
pub const SINGLE: [&str; 9] =
    ["create", "outages", "operate", "replace", "recover", "guard", "snapshot", "backup", "migrate"];
/// Each of these needs a fresh lab. `fleet` selects both.
pub const FLEET: [&str; 2] = ["fleet-real", "fleet-simulated"];
/// These two take so long that they run only when they are named.
pub const SIZE: &str = "size";
pub const LARGE_FLEET: &str = "fleet-5000";
/// This needs a management lab and a remote one.
pub const REMOTE: &str = "remote";

pub fn parts() -> Vec<&'static str> {
    SINGLE.into_iter().chain(["fleet"]).chain(FLEET).chain([SIZE, LARGE_FLEET, REMOTE]).collect()
}

pub fn run(runs: u8, part: Option<&str>) -> Result<()> {
    crate::tools::system::require_root()?;
    let bench = workspace::executables(workspace::cargo().args([
        "build",
        "--workspace",
        "--bin=quorate-bench",
        "--bin=kubectl-quorate",
    ]))?;
    let bench = bench.get("quorate-bench").context("cargo built no benchmark")?;
    let (built, simulator) = images::build_for_bench()?;
    for image in built.iter().filter(|image| image.is_shipped()) {
        println!("{}: {:.1} MiB", image.tag, image.archive.metadata()?.len() as f64 / f64::from(1 << 20));
    }
    let labs = match part {
        None => [None].into_iter().chain(FLEET.map(Some)).chain([Some(REMOTE)]).collect(),
        Some("fleet") => FLEET.map(Some).into(),
        part => vec![part],
    };
    let measure = |part: Option<&str>| {
        let nodes = if matches!(part, Some("fleet-simulated" | LARGE_FLEET)) { 1 } else { 3 };
        let (config, values) =
            (Config { nodes, ..Config::named("bench") }, ["--set=admissionGuard.replicas=2"]);
        let run =
            |lab: &Lab| lab.command(bench).env(SIMULATOR, &simulator).arg(runs.to_string()).args(part).run();
        match part {
            Some(REMOTE) => Lab::scratch_pair(config, &built, &values, |management, _| run(management)),
            _ => Lab::scratch(config, &built, &values, run),
        }
    };
    // Take the other measurements even if one misses its target.
    labs.into_iter().map(measure).collect::<Vec<_>>().into_iter().collect()
}
