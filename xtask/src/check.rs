//! `cargo xtask test`: every linter and every test.
//!
//! Tests that run one at a time mostly wait, so the second lab and all that needs no lab run beside them.

mod suite;

use std::{
    path::PathBuf,
    process::Command,
    thread::{self, ScopedJoinHandle},
};

use anyhow::{Context, Result, anyhow, ensure};

use self::suite::Suite;
use crate::{
    argocd,
    images::{self, Built, Profile},
    lab::{Config, EtcdRelease, IpFamily, Lab},
    shell::{Run, progress},
    tools::{cert_manager, conda, go, prometheus, system},
    workspace,
};

/// Most of a test's time goes to waiting, so more of them run at once than there are cores. These fill two.
const SIDE_BY_SIDE: usize = 4;
/// The modules with the longest tests, which start first so that none is left running by itself at the end.
const LONGEST: [&str; 10] = [
    "corruption::",
    "disk::",
    "versions::",
    "space::",
    "manual::",
    "an_ipv6_lab",
    "migrate::",
    "secure::",
    "recover::",
    "restore::",
];
/// The test programs whose ignored tests need a lab.
const ON_A_LAB: [&str; 3] = ["e2e", "lab", "push"];
/// Every component, and two guards to race.
const EVERYTHING: &str =
    "--set=brokerController.enabled=true,brokerClusterController.enabled=true,admissionGuard.replicas=2";

/// With `filters`, runs only the tests on the lab whose names contain one. `full` adds the slow ones.
pub fn run(filters: &[String], full: bool) -> Result<()> {
    system::require_root()?;
    if filters.is_empty() {
        workspace::cargo().args(["fmt", "--all", "--check"]).run()?;
    }
    let programs = thread::scope(|scope| {
        let tools = scope
            .spawn(|| if filters.is_empty() { quick_lint() } else { Ok(()) }.and_then(|()| fetch_tools()));
        // The other tests are compiled when the labs leave time for that.
        let mut build = workspace::cargo();
        build.args(["build", "--workspace", "--locked", "--bins"]);
        let programs = workspace::executables(build.args(ON_A_LAB.map(|name| format!("--test={name}"))));
        finish(tools).and(programs)
    })?;
    let mut together = Suite::default();
    for name in ON_A_LAB {
        together.add(programs.get(name).with_context(|| format!("cargo built no {name} tests"))?)?;
    }
    together.select(filters, full);
    let (chaos, alone, ipv6) = (together.take("chaos::"), together.take("alone::"), together.take("ipv6::"));
    together.begin_with(&LONGEST);
    let needs_main = ![&together, &chaos, &alone].into_iter().all(Suite::is_empty);
    ensure!(needs_main || !ipv6.is_empty(), "no test has that in its name");

    let images = &images::build(Profile::Dev)?;
    thread::scope(|scope| {
        // If this fails, the test that needs it tries again and says why.
        let early =
            (full && filters.is_empty()).then(|| scope.spawn(|| drop(in_spare_time(cert_manager::files))));
        let mut beside = Vec::new();
        let mut start_the_rest = || {
            beside.push(scope.spawn(|| on_second_lab(images, &ipv6)));
            beside.extend(filters.is_empty().then(|| scope.spawn(|| in_spare_time(|| without_a_lab(full)))));
        };
        let main = if needs_main {
            Lab::scratch(crowded("test"), images, &[EVERYTHING], |lab| {
                // A run is long, so it goes on past a failure to find the others.
                let outcome = together.run(lab, SIDE_BY_SIDE);
                // It holds status to 5 s, so it has the cores to itself.
                drop(early.map(ScopedJoinHandle::join));
                let outcome = outcome.and(chaos.run(lab, 1));
                start_the_rest();
                outcome.and(alone.run(lab, 1))
            })
        } else {
            start_the_rest();
            Ok(())
        };
        let mut failures = [main].into_iter().chain(beside.into_iter().map(finish)).filter_map(Result::err);
        let first = failures.next();
        failures.for_each(|error| eprintln!("error: {error:#}"));
        first.map_or(Ok(()), Err)
    })
}

/// Beside the build, since much of it is waiting for downloads.
fn fetch_tools() -> Result<()> {
    system::Toolset::fetch()?;
    conda::tool("minio-server", "minio")?;
    prometheus::binaries()?;
    argocd::lua()?;
    EtcdRelease::ALL.into_iter().try_for_each(|release| release.binaries().map(drop))
}

fn finish(work: ScopedJoinHandle<Result<()>>) -> Result<()> {
    work.join().map_err(|_| anyhow!("a thread panicked"))?
}

fn crowded(name: &str) -> Config {
    Config { crowded: true, ..Config::named(name) }
}

fn on_second_lab(images: &[Built], suite: &Suite) -> Result<()> {
    if suite.is_empty() {
        return Ok(());
    }
    let config =
        Config { nodes: 1, ip_family: IpFamily::V6, domain: "corp.example".into(), ..crowded("test-ipv6") };
    Lab::scratch(config, images, &[], |lab| suite.run(lab, 1))
}

/// Gives this thread the lowest priority, so that `work` takes only the time that the labs leave.
fn in_spare_time<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    // On Linux a thread has a priority of its own, which the programs that it starts inherit.
    rustix::process::setpriority_process(Some(rustix::thread::gettid()), 19)?;
    work()
}

fn without_a_lab(full: bool) -> Result<()> {
    workspace::cargo()
        .args(["build", "--quiet", "--workspace", "--all-targets", "--locked"])
        .env("RUSTC_WORKSPACE_WRAPPER", workspace::root().join(".ci/clippy"))
        .run()?;
    progress("Clippy has passed; next, the unit tests and the simulations");
    let test = |args: &[&str]| {
        workspace::cargo().args(["test", "--quiet", "--workspace", "--locked"]).args(args).run()
    };
    test(&["--no-fail-fast"])?;
    if full { test(&["--test=schedules", "--", "--ignored"]) } else { Ok(()) }
}

fn quick_lint() -> Result<()> {
    progress("gofmt, shellcheck, actionlint and helm lint");
    let in_root = |program: PathBuf| {
        let mut command = Command::new(program);
        command.current_dir(workspace::root());
        command
    };
    let go_root = PathBuf::from(Command::new(go::compiler()?).args(["env", "GOROOT"]).read()?);
    let difference = in_root(go_root.join("bin/gofmt")).args(["-d", "tests/cert-manager"]).read()?;
    ensure!(difference.is_empty(), "gofmt would change:\n{difference}");

    let shellcheck = conda::tool("shellcheck", "shellcheck")?;
    in_root(shellcheck.clone()).args([".ci/run", ".ci/clippy", "tests/e2e/manual/prelude.sh"]).run()?;
    in_root(conda::tool("actionlint", "actionlint")?)
        .arg("-shellcheck")
        .arg(shellcheck)
        .arg(".github/workflows/ci.yaml")
        .run()?;
    in_root(conda::kubernetes()?.join("bin/helm"))
        .args(["lint", "--strict", "--kube-version=1.34.0", EVERYTHING, "deploy/helm/quorate"])
        .arg("--set=migrate.enabled=true,migrate.job.enabled=true")
        .run()
}
