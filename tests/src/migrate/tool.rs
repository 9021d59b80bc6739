//! `quorate-migrate`, run as a user would run it.

use std::{fs, path::PathBuf};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::Namespace;

/// The exit code after `--crash-after`.
const KILLED: i32 = 137;

pub struct Tool<'a> {
    ns: &'a Namespace,
    program: PathBuf,
    /// Its working directory, where snapshots go.
    pub dir: PathBuf,
}

pub struct Output {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl<'a> Tool<'a> {
    /// Uses the debug build.
    pub fn new(ns: &'a Namespace) -> Result<Self> {
        Self::at(ns, xtask::workspace::target_dir()?.join("debug/quorate-migrate"))
    }

    pub fn at(ns: &'a Namespace, program: PathBuf) -> Result<Self> {
        let dir = ns.lab.dir().join("migrate").join(&ns.name);
        fs::create_dir_all(&dir)?;
        Ok(Self { ns, program, dir })
    }

    /// Runs it in the namespace. Arguments are split at spaces.
    pub fn run(&self, args: &str) -> Result<Output> {
        let mut command = self.ns.lab.command(&self.program);
        command.current_dir(&self.dir).args(args.split(' ')).args(["-n", &self.ns.name]);
        let output = tokio::task::block_in_place(|| command.output())?;
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        let code = output.status.code().context("it was killed")?;
        Ok(Output { code, stdout: text(&output.stdout), stderr: text(&output.stderr) })
    }

    /// Requires an exit code, and returns the JSON report on the first cluster.
    pub fn report(&self, args: &str, code: i32) -> Result<Value> {
        Ok(self.run(&format!("{args} -o json"))?.exited(code)?.json()?["clusters"][0].clone())
    }

    /// Runs a command to completion, killing it after each step but before the step is recorded, so every step runs
    /// twice. `between` runs after each kill. Returns the last report.
    pub fn killed_after_every_step(
        &self,
        args: &str,
        mut between: impl FnMut() -> Result<()>,
    ) -> Result<Value> {
        // The first run dies once it has written the journal, and the second after the first step.
        for kills in 0..200 {
            let after = if kills < 2 { 1 } else { 2 };
            let output = self.run(&format!("{args} --crash-after={after} -o json"))?;
            if output.code != KILLED {
                let report = output.exited(0)?.json()?["clusters"][0].clone();
                let steps = report["steps"].as_array().map_or(0, Vec::len);
                ensure!(kills == steps + 1, "it was killed {kills} times in {steps} steps");
                return Ok(report);
            }
            between()?;
        }
        anyhow::bail!("it makes no progress")
    }
}

impl Output {
    pub fn exited(self, code: i32) -> Result<Self> {
        ensure!(
            self.code == code,
            "it exited with {}, not {code}:\n{}\n{}",
            self.code,
            self.stdout,
            self.stderr
        );
        Ok(self)
    }

    pub fn json(&self) -> Result<Value> {
        Ok(serde_json::from_str(&self.stdout)?)
    }
}

impl Drop for Tool<'_> {
    fn drop(&mut self) {
        _ = fs::remove_dir_all(&self.dir);
    }
}
