//! `cargo xtask test`: every linter and every test.
//!
//! The `alone::` tests run one at a time and mostly wait, so the IPv6 lab and the tests that need no lab run at the
//! same time as them.

mod suite;

use std::{
    path::PathBuf,
    process::Command,
    thread::{self, ScopedJoinHandle},
};

use anyhow::{Context, Result, anyhow, ensure};

use self::suite::{REPEATED, Suite};
use crate::{
    argocd, check,
    images::{self, Built, Profile},
    lab::{Config, EtcdRelease, IpFamily, Lab},
    shell::{Run, progress},
    tools::{cert_manager, conda, go, porcupine, prometheus, system, toolset::Toolset},
    workspace,
};

/// A test mostly waits, so more tests run at once than there are cores. Four keep two cores busy.
const PARALLEL_TESTS: usize = 4;
/// The modules with the longest tests, which start first so that none is left running by itself at the end.
const LONGEST: [&str; 13] = [
    "backup::",
    "surroundings::",
    "day2::",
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
/// These also run inside a remote lab, whose controllers are in a management lab. None looks for the controllers' Pods.
const AGAIN_REMOTELY: [&str; 13] = [
    "broker_cluster::roll::the_example",
    "snapshot::object::one_is_taken",
    "secure::user_secrets::a_users_secrets",
    "recover::recovery_uses_the_survivor",
    "recover::a_snapshot_replaces",
    "bootstrap::a_default_cluster",
    "roll::a_roll_takes_one_member",
    "roll::a_partition_between_followers",
    "replace::a_deleted_claim",
    "replace::a_damaged_member",
    "scale::three_grow_to_five",
    "status::a_lost_quorum_shows",
    "users::ownership::its_own_users",
];
/// The test targets whose ignored tests need a lab.
const LAB_TARGETS: [&str; 3] = ["e2e", "lab", "push"];
/// Every component, with two guard replicas so that tests can make them race.
const ALL_COMPONENTS: &str =
    "--set=brokerController.enabled=true,brokerClusterController.enabled=true,admissionGuard.replicas=2";

/// With `filters`, runs only the tests on the lab whose names contain one. `full` adds the slow ones.
pub fn run(filters: &[String], full: bool) -> Result<()> {
    system::require_root()?;
    if filters.is_empty() {
        check::rustfmt()?;
    }
    let programs = thread::scope(|scope| {
        let tools = scope.spawn(|| {
            if filters.is_empty() { lint_other_languages() } else { Ok(()) }.and_then(|()| fetch_tools())
        });
        // The other test targets are compiled later, at low priority.
        let mut build = workspace::cargo();
        build.args(["build", "--workspace", "--locked", "--bins"]);
        let programs = workspace::executables(build.args(LAB_TARGETS.map(|name| format!("--test={name}"))));
        join(tools).and(programs)
    })?;
    let mut parallel = Suite::default();
    for name in LAB_TARGETS {
        parallel.add(programs.get(name).with_context(|| format!("cargo built no {name} tests"))?)?;
    }
    parallel.repeat(&AGAIN_REMOTELY)?;
    parallel.select(filters, full);
    let remote = parallel.take("remote::full::");
    let (chaos, alone, ipv6) = (parallel.take("chaos::"), parallel.take("alone::"), parallel.take("ipv6::"));
    parallel.begin_with(&LONGEST);
    let needs_main = ![&parallel, &chaos, &alone].into_iter().all(Suite::is_empty);
    ensure!(needs_main || !ipv6.is_empty() || !remote.is_empty(), "no test has that in its name");

    let images = &images::build(Profile::Dev)?;
    let outcome = thread::scope(|scope| {
        // If this fails, the test that needs it tries again and says why.
        let cert_manager =
            (full && filters.is_empty()).then(|| scope.spawn(|| drop(at_low_priority(cert_manager::files))));
        let mut background = Vec::new();
        let mut start_the_rest = || {
            background.push(scope.spawn(|| on_second_lab(images, &ipv6)));
            background
                .extend(filters.is_empty().then(|| scope.spawn(|| at_low_priority(|| without_a_lab(full)))));
        };
        let main = if needs_main {
            Lab::scratch(lab_config("test"), images, &[ALL_COMPONENTS], |lab| {
                // A run is long, so it goes on past a failure to find the others.
                let outcome = parallel.run(lab, PARALLEL_TESTS);
                // The chaos test requires status to change within 5 s, so nothing else may use the cores.
                drop(cert_manager.map(ScopedJoinHandle::join));
                let outcome = outcome.and(chaos.run(lab, 1));
                start_the_rest();
                outcome.and(alone.run(lab, 1))
            })
        } else {
            start_the_rest();
            Ok(())
        };
        let mut failures = [main].into_iter().chain(background.into_iter().map(join)).filter_map(Result::err);
        let first = failures.next();
        failures.for_each(|error| eprintln!("error: {error:#}"));
        first.map_or(Ok(()), Err)
    });
    outcome.and(on_linked_labs(images, remote).inspect_err(|error| eprintln!("error: {error:#}")))
}

fn on_linked_labs(images: &[Built], mut suite: Suite) -> Result<()> {
    if suite.is_empty() {
        return Ok(());
    }
    // The disaster destroys the remote lab.
    let (again, last) = (suite.take(REPEATED), suite.take("disaster"));
    Lab::scratch_pair(lab_config("test-management"), images, &[ALL_COMPONENTS], |management, remote| {
        again.run(remote, PARALLEL_TESTS).and(suite.run(management, 1)).and(last.run(management, 1))
    })
}

/// Runs during the build, because it mostly waits for downloads.
fn fetch_tools() -> Result<()> {
    Toolset::fetch()?;
    conda::tool("minio-server", "minio")?;
    conda::tool("age", "age")?;
    prometheus::binaries()?;
    porcupine::checker()?;
    argocd::lua()?;
    EtcdRelease::ALL.into_iter().try_for_each(|release| release.binaries().map(drop))
}

fn join(work: ScopedJoinHandle<Result<()>>) -> Result<()> {
    work.join().map_err(|_| anyhow!("a thread panicked"))?
}

fn lab_config(name: &str) -> Config {
    Config { limit_threads: true, ..Config::named(name) }
}

fn on_second_lab(images: &[Built], suite: &Suite) -> Result<()> {
    if suite.is_empty() {
        return Ok(());
    }
    let config = Config {
        nodes: 1,
        ip_family: IpFamily::V6,
        domain: "corp.example".into(),
        ..lab_config("test-ipv6")
    };
    Lab::scratch(config, images, &[], |lab| suite.run(lab, 1))
}

/// Gives this thread the lowest priority, so that `work` uses only the CPU time that the labs do not need.
fn at_low_priority<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    // On Linux a thread has a priority of its own, which the programs that it starts inherit.
    rustix::process::setpriority_process(Some(rustix::thread::gettid()), 19)?;
    work()
}

/// Clippy, the doctests and every test that is not ignored, including those that need downloaded tools.
fn without_a_lab(full: bool) -> Result<()> {
    check::clippy()?;
    progress("Clippy has passed. Running the unit tests, the doctests and the simulations");
    check::cargo_test().run()?;
    if full {
        let simulations = workspace::test_flags(|package, _| package.ends_with("-simulation"))?;
        check::cargo_test().args(simulations).args(["--", "--ignored"]).run()?;
    }
    Ok(())
}

fn lint_other_languages() -> Result<()> {
    progress("gofmt, shellcheck, actionlint and helm lint");
    let in_root = |program: PathBuf| {
        let mut command = Command::new(program);
        command.current_dir(workspace::root());
        command
    };
    let go_root = PathBuf::from(Command::new(go::compiler()?).args(["env", "GOROOT"]).read()?);
    let difference = in_root(go_root.join("bin/gofmt"))
        .args(["-d", "tests/cert-manager", "tests/linearizability"])
        .read()?;
    ensure!(difference.is_empty(), "gofmt would change:\n{difference}");

    let shellcheck = conda::tool("shellcheck", "shellcheck")?;
    in_root(shellcheck.clone())
        .args([".ci/run", ".ci/clippy", ".ci/instrument", "tests/e2e/manual/prelude.sh"])
        .run()?;
    in_root(conda::tool("actionlint", "actionlint")?)
        .arg("-shellcheck")
        .arg(shellcheck)
        .args([".github/workflows/ci.yaml", ".github/workflows/redpanda.yaml"])
        .run()?;
    in_root(conda::kubernetes()?.join("bin/helm"))
        .args(["lint", "--strict", "--kube-version=1.34.0", ALL_COMPONENTS, "deploy/helm/quorate"])
        .arg("--set=migrate.enabled=true,migrate.job.enabled=true")
        .run()
}
