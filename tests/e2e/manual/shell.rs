//! A block of commands, as one script for bash.

use std::process::Output;

use anyhow::{Result, bail, ensure};

/// Stands in for the programs that the manual calls, and acts by `$mode`.
const PRELUDE: &str = include_str!("prelude.sh");
const MODES: [&str; 3] = ["run", "dry", "parse"];

#[derive(Default)]
pub struct Script {
    given: Vec<String>,
    commands: Vec<String>,
    then: Vec<String>,
    shows: Vec<String>,
    fails: bool,
}

impl Script {
    pub fn new(mark: &str, commands: &[String]) -> Result<Self> {
        let mut lines = mark.lines().map(str::trim);
        let modes: Vec<_> = lines.next().unwrap_or_default().split(',').map(str::trim).collect();
        ensure!(modes.iter().all(|mode| MODES.contains(mode)), "{modes:?} are not all among {MODES:?}");
        ensure!(
            [1, commands.len()].contains(&modes.len()),
            "{} modes for {} commands",
            modes.len(),
            commands.len()
        );
        let commands = commands.iter().zip(modes.iter().cycle());
        let commands = commands.map(|(command, mode)| format!("use {mode}\n{command}")).collect();

        let mut script = Self { commands, ..Self::default() };
        for line in lines {
            let (key, value) = line.split_once(": ").unwrap_or((line, ""));
            match key {
                "given" => script.given.push(value.into()),
                "then" => script.then.push(value.into()),
                "shows" | "fails" => script.shows.push(value.into()),
                _ => bail!("`{key}` is none of given, then, shows and fails"),
            }
            script.fails |= key == "fails";
        }
        Ok(script)
    }

    /// `bash` runs the text that it is given.
    pub fn run(&self, bash: impl Fn(&str) -> Result<Output>) -> Result<()> {
        let part = |lines: &[String]| -> Result<(bool, String)> {
            if lines.is_empty() {
                return Ok((true, String::new()));
            }
            let output = bash(&format!("{PRELUDE}\n{}", lines.join("\n")))?;
            Ok((
                output.status.success(),
                String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into(),
            ))
        };
        let (succeeded, output) = part(&self.given)?;
        ensure!(succeeded, "`given` failed: {output}");
        // `then` may put things back, so it runs whatever has happened.
        let ((succeeded, output), (then_succeeded, then_output)) = (part(&self.commands)?, part(&self.then)?);
        ensure!(succeeded != self.fails, "it {}: {output}", if succeeded { "succeeded" } else { "failed" });
        let words = |text: &str| text.split_whitespace().collect::<Vec<_>>().join(" ");
        for text in &self.shows {
            ensure!(words(&output).contains(&words(text)), "it did not show {text:?}: {output}");
        }
        ensure!(then_succeeded, "`then` failed: {then_output}");
        Ok(())
    }
}
