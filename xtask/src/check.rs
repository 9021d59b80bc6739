//! `cargo xtask test`: every linter, then every test.

use std::{path::PathBuf, process::Command};

use anyhow::{Context, Result, ensure};

use crate::{
    images::Profile,
    lab::{Config, EtcdRelease, IpFamily, Lab},
    shell::{Run, progress},
    tools::conda,
    workspace,
};

/// Most of a test's time goes to waiting, so more of them run at once than there are cores.
const SIDE_BY_SIDE: &str = "--test-threads=5";
const ONE_BY_ONE: &str = "--test-threads=1";

/// With a `filter`, runs only the tests on the lab whose names contain it.
pub fn run(filter: Option<&str>) -> Result<()> {
    crate::tools::system::require_root()?;
    if filter.is_none() {
        lint()?;
        progress("Unit tests and the simulation");
        workspace::cargo().args(["test", "--workspace", "--locked"]).run()?;
    }
    let tests =
        workspace::executables(workspace::cargo().args(["test", "--workspace", "--locked", "--no-run"]))?;
    let suite = |name: &str, args: &[&str]| -> Result<Suite> {
        Suite::new(
            tests.get(name).with_context(|| format!("cargo built no {name} tests"))?.clone(),
            args,
            filter,
        )
    };
    let e2e = |prefix: &str| suite("e2e", &[prefix]);
    let main = [
        (suite("e2e", &["--skip=alone::", "--skip=ipv6::"])?, SIDE_BY_SIDE),
        (suite("lab", &[])?, SIDE_BY_SIDE),
        (suite("push", &[])?, SIDE_BY_SIDE),
        (e2e("alone::")?, ONE_BY_ONE),
    ];
    let ipv6 = [(e2e("ipv6::")?, ONE_BY_ONE)];
    ensure!(
        main.iter().chain(&ipv6).any(|(suite, _)| !suite.tests.is_empty()),
        "no test has that in its name"
    );

    on_lab(Config::named("test"), &main)?;
    let other = Config {
        nodes: 1,
        ip_family: IpFamily::V6,
        domain: "corp.example".into(),
        ..Config::named("test-ipv6")
    };
    on_lab(other, &ipv6)
}

fn lint() -> Result<()> {
    progress("rustfmt and clippy");
    workspace::cargo().args(["fmt", "--all", "--check"]).run()?;
    workspace::cargo()
        .args(["clippy", "--workspace", "--all-targets", "--locked", "--", "-D", "warnings"])
        .run()?;

    progress("shellcheck, actionlint and helm lint");
    let shellcheck = conda::tool("shellcheck", "shellcheck")?;
    let in_root = |program: PathBuf| {
        let mut command = Command::new(program);
        command.current_dir(workspace::root());
        command
    };
    in_root(shellcheck.clone()).arg(".ci/run").run()?;
    in_root(conda::tool("actionlint", "actionlint")?)
        .arg("-shellcheck")
        .arg(shellcheck)
        .arg(".github/workflows/ci.yaml")
        .run()?;
    in_root(conda::kubernetes()?.join("bin/helm"))
        .args(["lint", "--strict", "--kube-version=1.34.0", "deploy/helm/quorate"])
        .run()
}

/// Some of one program's tests that need a lab.
struct Suite {
    program: PathBuf,
    tests: Vec<String>,
}

impl Suite {
    fn new(program: PathBuf, selection: &[&str], filter: Option<&str>) -> Result<Self> {
        let list = Command::new(&program).args(["--ignored", "--list"]).args(selection).read()?;
        let names = list.lines().filter_map(|line| line.strip_suffix(": test"));
        let tests =
            names.filter(|name| filter.is_none_or(|filter| name.contains(filter))).map(Into::into).collect();
        Ok(Self { program, tests })
    }
}

fn on_lab(config: Config, suites: &[(Suite, &str)]) -> Result<()> {
    let suites: Vec<_> = suites.iter().filter(|(suite, _)| !suite.tests.is_empty()).collect();
    if suites.is_empty() {
        return Ok(());
    }
    // Built first, so that no compiler competes with the tests.
    EtcdRelease::ALL.into_iter().try_for_each(|release| release.binaries().map(drop))?;
    Lab::scratch(config, Profile::Dev, |lab| {
        suites.iter().try_for_each(|(suite, threads)| {
            lab.command(&suite.program).args(["--ignored", "--exact", threads]).args(&suite.tests).run()
        })
    })
}
