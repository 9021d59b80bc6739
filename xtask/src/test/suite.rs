//! Tests that need a lab. Each runs in its own process, because the test harness can only run tests in name
//! order, one test target at a time.

use std::{
    fs,
    path::{Path, PathBuf},
    process::{Command, Stdio},
    sync::atomic::{AtomicUsize, Ordering},
    thread,
    time::Instant,
};

use anyhow::{Context, Result, ensure};

use crate::{
    lab::Lab,
    shell::{Run, progress},
};

/// Marks the tests that are too slow for every run.
const SLOW: &str = "full::";

#[derive(Default)]
pub struct Suite(Vec<Test>);

struct Test {
    program: PathBuf,
    name: String,
}

/// Comes before the name of a test that runs again, inside a remote lab.
pub const REPEATED: &str = "remote::full::again::";

impl Suite {
    /// Adds a program's ignored tests.
    pub fn add(&mut self, program: &Path) -> Result<()> {
        let list = Command::new(program).args(["--ignored", "--list"]).read()?;
        let names = list.lines().filter_map(|line| line.strip_suffix(": test"));
        self.0.extend(names.map(|name| Test { program: program.into(), name: name.into() }));
        Ok(())
    }

    /// Adds a [`REPEATED`] copy of the test whose name starts with each of these.
    pub fn repeat(&mut self, starts: &[&str]) -> Result<()> {
        for start in starts {
            let test = self.0.iter().find(|test| test.name.starts_with(start));
            let Test { program, name } = test.with_context(|| format!("there is no test {start}"))?;
            self.0.push(Test { program: program.clone(), name: format!("{REPEATED}{name}") });
        }
        Ok(())
    }

    /// Takes out the tests whose names contain `part`.
    pub fn take(&mut self, part: &str) -> Self {
        Self(self.0.extract_if(.., |test| test.name.contains(part)).collect())
    }

    /// Keeps the tests whose names contain a filter, or all if there is none. A slow test stays only under `full`, or
    /// for a filter that matches no quick test.
    pub fn select(&mut self, filters: &[String], full: bool) {
        let is_slow = |test: &Test| test.name.contains(SLOW);
        let is_for_slow =
            |filter: &&String| self.0.iter().all(|it| is_slow(it) || !it.name.contains(*filter));
        let for_slow: Vec<_> = filters.iter().filter(is_for_slow).collect();
        self.0.retain(|test| match is_slow(test) && !full {
            true => for_slow.iter().any(|filter| test.name.contains(*filter)),
            false => filters.is_empty() || filters.iter().any(|filter| test.name.contains(filter)),
        });
    }

    pub fn begin_with(&mut self, prefixes: &[&str]) {
        self.0.sort_by_key(|test| {
            prefixes.iter().position(|it| test.name.starts_with(it)).unwrap_or(usize::MAX)
        });
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn run(&self, lab: &Lab, at_once: usize) -> Result<()> {
        progress(format_args!("Running {} tests on the lab {:?}", self.0.len(), lab.config().name));
        let failed = self.failures(at_once, &|program| lab.command(program));
        let summary = String::from_iter(failed.iter().map(|(name, cause)| format!("\n{name}\n{cause}")));
        ensure!(failed.is_empty(), "these tests failed on the lab {}:{summary}", lab.config().name);
        Ok(())
    }

    /// Runs the tests, and returns the name and the cause of each failure.
    fn failures(&self, at_once: usize, command: &(impl Fn(&Path) -> Command + Sync)) -> Vec<(&str, String)> {
        let next = AtomicUsize::new(0);
        let work = || {
            let queue = std::iter::from_fn(|| self.0.get(next.fetch_add(1, Ordering::Relaxed)));
            queue
                .filter_map(|test| {
                    Some((&*test.name, cause(&test.report(command(&test.program)).err()?.to_string())))
                })
                .collect::<Vec<_>>()
        };
        thread::scope(|scope| {
            let workers: Vec<_> = (0..at_once).map(|_| scope.spawn(work)).collect();
            workers
                .into_iter()
                .flat_map(|worker| worker.join().unwrap_or(vec![("a thread panicked", String::new())]))
                .collect()
        })
    }
}

/// The first lines of a test's error or panic, to repeat at the end of a long log.
fn cause(output: &str) -> String {
    let lines =
        output.lines().skip_while(|line| !line.starts_with("Error: ") && !line.contains(" panicked at "));
    lines.take(5).map(|line| format!("    {line}\n")).collect()
}

impl Test {
    fn report(&self, command: Command) -> Result<()> {
        let began = Instant::now();
        let outcome = self.run(command);
        let (name, seconds) = (&self.name, began.elapsed().as_secs());
        match &outcome {
            Ok(()) => println!("test {name} ... ok ({seconds} s)"),
            Err(error) => println!("test {name} ... FAILED ({seconds} s)\n{error:#}"),
        }
        outcome
    }

    fn run(&self, mut command: Command) -> Result<()> {
        // With a pipe, we would wait for any process that the test leaves running.
        let log = tempfile::NamedTempFile::new()?;
        command.args(["--ignored", "--exact", self.name.trim_start_matches(REPEATED)]).stdin(Stdio::null());
        let status =
            command.stdout(log.as_file().try_clone()?).stderr(log.as_file().try_clone()?).status()?;
        let output = String::from_utf8_lossy(&fs::read(&log)?).into_owned();
        // The harness also succeeds when a name matches no test.
        ensure!(status.success() && output.contains("ok. 1 passed;"), "{status}\n{output}");
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn slow_tests_run_only_when_a_filter_names_them() {
        let left = |filters: &[&str], full| {
            let names = ["space::grows", "space::full::fills", "roll::rolls"];
            let mut suite = Suite(names.map(|name| Test { program: "sh".into(), name: name.into() }).into());
            suite.select(&Vec::from_iter(filters.iter().map(ToString::to_string)), full);
            Vec::from_iter(suite.0.into_iter().map(|test| test.name))
        };
        assert_eq!(left(&[], false), ["space::grows", "roll::rolls"]);
        assert_eq!(left(&["space::"], false), ["space::grows"]);
        assert_eq!(left(&["space::"], true), ["space::grows", "space::full::fills"]);
        assert_eq!(left(&["fills", "roll::"], false), ["space::full::fills", "roll::rolls"]);
    }

    #[test]
    fn every_test_runs_and_only_a_clear_pass_counts() {
        let names =
            ["a::passes", "b::fails", "b::is_unknown", "b::passes", "c::alone::fails", "c::crashes_after"];
        let mut suite = Suite(names.map(|name| Test { program: "sh".into(), name: name.into() }).into());
        let harness = |program: &Path| {
            let script = r#"case $2 in
                *passes) echo 'ok. 1 passed;' ;;
                *unknown) echo 'ok. 0 passed;' ;;
                *after) echo 'ok. 1 passed;'; exit 1 ;;
                *) echo 'The Pods at the end'; echo 'Error: no quorum'; exit 101 ;;
            esac"#;
            let mut command = Command::new(program);
            command.args(["-c", script]);
            command
        };
        assert_eq!(
            suite.take("alone::").failures(1, &harness),
            [("c::alone::fails", "    Error: no quorum\n".into())]
        );
        suite.begin_with(&["c::"]);
        let failed = Vec::from_iter(suite.failures(1, &harness).into_iter().map(|(name, _)| name));
        assert_eq!(failed, ["c::crashes_after", "b::fails", "b::is_unknown"]);
        assert_eq!(suite.failures(3, &harness).len(), 3);
    }
}
