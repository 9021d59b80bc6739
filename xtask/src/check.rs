//! `cargo xtask test`: every linter and every test.
//!
//! Tests that run one at a time mostly wait, so the second lab and all that needs no lab run beside them.

use std::{
    path::PathBuf,
    process::Command,
    thread::{self, ScopedJoinHandle},
};

use anyhow::{Context, Result, anyhow, ensure};

use crate::{
    images::{self, Built, Profile},
    lab::{Config, EtcdRelease, IpFamily, Lab},
    shell::{Run, progress},
    tools::{cert_manager, conda, go},
    workspace,
};

/// Most of a test's time goes to waiting, so more of them run at once than there are cores.
const SIDE_BY_SIDE: &str = "--test-threads=5";
const ONE_BY_ONE: &str = "--test-threads=1";
/// Every component, and two guards to race.
const EVERYTHING: &str =
    "--set=brokerController.enabled=true,brokerClusterController.enabled=true,admissionGuard.replicas=2";

/// With a `filter`, runs only the tests on the lab whose names contain it.
pub fn run(filter: Option<&str>) -> Result<()> {
    crate::tools::system::require_root()?;
    if filter.is_none() {
        quick_lint()?;
    }
    let tests = thread::scope(|scope| {
        let tools = scope.spawn(fetch_tools);
        let tests =
            workspace::executables(workspace::cargo().args(["test", "--workspace", "--locked", "--no-run"]));
        finish(tools).and(tests)
    })?;
    let suite = |name: &str, selection: &[&str], threads| {
        let program = tests.get(name).with_context(|| format!("cargo built no {name} tests"))?;
        Suite::new(program.clone(), selection, filter, threads)
    };
    let together = [
        suite("e2e", &["--skip=alone::", "--skip=ipv6::"], SIDE_BY_SIDE)?,
        suite("lab", &[], SIDE_BY_SIDE)?,
        suite("push", &[], SIDE_BY_SIDE)?,
    ];
    let (alone, ipv6) = (suite("e2e", &["alone::"], ONE_BY_ONE)?, suite("e2e", &["ipv6::"], ONE_BY_ONE)?);
    let needs_main = together.iter().chain([&alone]).any(|suite| !suite.tests.is_empty());
    ensure!(needs_main || !ipv6.tests.is_empty(), "no test has that in its name");

    let images = &images::build(Profile::Dev)?;
    thread::scope(|scope| {
        let mut beside = Vec::new();
        let mut start_the_rest = || {
            beside.push(scope.spawn(|| on_second_lab(images, &ipv6)));
            beside.extend(filter.is_none().then(|| scope.spawn(without_a_lab)));
        };
        let main = if needs_main {
            Lab::scratch(Config::named("test"), images, &[EVERYTHING], |lab| {
                // A run is long, so it goes on past a failure to find the others.
                let outcomes = together.each_ref().map(|suite| suite.run(lab));
                start_the_rest();
                outcomes.into_iter().chain([alone.run(lab)]).collect()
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
    conda::tool("minio-server", "minio")?;
    EtcdRelease::ALL.into_iter().try_for_each(|release| release.binaries().map(drop))
}

fn finish(work: ScopedJoinHandle<Result<()>>) -> Result<()> {
    work.join().map_err(|_| anyhow!("a thread panicked"))?
}

fn on_second_lab(images: &[Built], suite: &Suite) -> Result<()> {
    if suite.tests.is_empty() {
        return Ok(());
    }
    let config = Config {
        nodes: 1,
        ip_family: IpFamily::V6,
        domain: "corp.example".into(),
        ..Config::named("test-ipv6")
    };
    Lab::scratch(config, images, &[], |lab| suite.run(lab))
}

/// Runs at the lowest priority, so that it takes only the time that the labs leave.
fn without_a_lab() -> Result<()> {
    // On Linux a thread has a priority of its own, which the programs that it starts inherit.
    rustix::process::setpriority_process(Some(rustix::thread::gettid()), 19)?;
    cert_manager::files()?;
    workspace::cargo()
        .args(["clippy", "--quiet", "--workspace", "--all-targets", "--locked", "--", "-D", "warnings"])
        .run()?;
    progress("Clippy has passed; next, the unit tests and the simulations");
    workspace::cargo().args(["test", "--quiet", "--workspace", "--locked", "--no-fail-fast"]).run()
}

fn quick_lint() -> Result<()> {
    progress("rustfmt, gofmt, shellcheck, actionlint and helm lint");
    workspace::cargo().args(["fmt", "--all", "--check"]).run()?;
    let in_root = |program: PathBuf| {
        let mut command = Command::new(program);
        command.current_dir(workspace::root());
        command
    };
    let go_root = PathBuf::from(Command::new(go::compiler()?).args(["env", "GOROOT"]).read()?);
    let difference = in_root(go_root.join("bin/gofmt")).args(["-d", "tests/cert-manager"]).read()?;
    ensure!(difference.is_empty(), "gofmt would change:\n{difference}");

    let shellcheck = conda::tool("shellcheck", "shellcheck")?;
    in_root(shellcheck.clone()).arg(".ci/run").run()?;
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

/// Some of one program's tests that need a lab.
struct Suite {
    program: PathBuf,
    tests: Vec<String>,
    threads: &'static str,
}

impl Suite {
    fn new(
        program: PathBuf,
        selection: &[&str],
        filter: Option<&str>,
        threads: &'static str,
    ) -> Result<Self> {
        let list = Command::new(&program).args(["--ignored", "--list"]).args(selection).read()?;
        let names = list.lines().filter_map(|line| line.strip_suffix(": test"));
        let tests =
            names.filter(|name| filter.is_none_or(|filter| name.contains(filter))).map(Into::into).collect();
        Ok(Self { program, tests, threads })
    }

    fn run(&self, lab: &Lab) -> Result<()> {
        if self.tests.is_empty() {
            return Ok(());
        }
        let status = lab
            .command(&self.program)
            .args(["--ignored", "--exact", self.threads])
            .args(&self.tests)
            .status()?;
        ensure!(status.success(), "tests failed on the lab {}", lab.config().name);
        Ok(())
    }
}
