//! Running other programs, and waiting for their effects.

use std::{
    env,
    ffi::OsStr,
    fmt::Display,
    io::Write,
    path::{Path, PathBuf},
    process::{Command, Stdio},
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail, ensure};

/// The variable that names the lab that a process is inside.
pub const CURRENT: &str = "QUORATE_LAB";
/// Set inside a lab: a process that stayed in the machine's own namespaces.
pub(crate) const OUTSIDE_PID: &str = "QUORATE_OUTSIDE_PID";
const PROXY_VARIABLES: [&str; 6] =
    ["HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "http_proxy", "https_proxy", "all_proxy"];
/// The folders of system programs, which are not on every `PATH`.
pub(crate) const SYSTEM_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

/// Runs a command to its end, and fails unless it succeeds.
pub trait Run {
    /// Lets the user see the output.
    fn run(&mut self) -> Result<()>;
    /// Returns standard output, trimmed. Standard error becomes part of the error.
    fn read(&mut self) -> Result<String>;
    /// As [`Run::read`], with `input` on standard input.
    fn feed(&mut self, input: &str) -> Result<String>;
}

impl Run for Command {
    fn run(&mut self) -> Result<()> {
        let status = self.status().with_context(|| format!("cannot run `{}`", describe(self)))?;
        ensure!(status.success(), "`{}` failed ({status})", describe(self));
        Ok(())
    }

    fn read(&mut self) -> Result<String> {
        self.feed("")
    }

    fn feed(&mut self, input: &str) -> Result<String> {
        self.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = self.spawn().with_context(|| format!("cannot run `{}`", describe(self)))?;
        let stdin = child.stdin.take();
        let output = thread::scope(|scope| {
            // If the child stops reading, its exit status says why.
            scope.spawn(|| stdin.map(|mut stdin| stdin.write_all(input.as_bytes())));
            child.wait_with_output()
        })?;
        let stdout = String::from_utf8_lossy(&output.stdout);
        if !output.status.success() {
            let stderr = String::from_utf8_lossy(&output.stderr);
            let output_text = if stderr.trim().is_empty() { stdout.trim() } else { stderr.trim() };
            bail!("`{}` failed ({}): {output_text}", describe(self), output.status);
        }
        Ok(stdout.trim().to_owned())
    }
}

/// The command as a person would type it, without the wrappers that change namespaces.
fn describe(command: &Command) -> String {
    let words: Vec<_> =
        [command.get_program()].into_iter().chain(command.get_args()).map(OsStr::to_string_lossy).collect();
    let wrapped = command.get_program() == "nsenter";
    let start = words.iter().position(|word| wrapped && word == "--").map_or(0, |index| index + 1);
    // Quoting fails only for a NUL byte, which is allowed here.
    shlex::Quoter::new().allow_nul(true).join(words[start..].iter().map(AsRef::as_ref)).unwrap_or_default()
}

/// A command with the machine's own network, even when the caller is inside a lab.
pub fn outside(program: impl AsRef<OsStr>) -> Command {
    outside_in(Path::new("/"), program)
}

/// As [`outside`], in a working directory.
pub fn outside_in(dir: &Path, program: impl AsRef<OsStr>) -> Command {
    let Some(pid) = env::var_os(OUTSIDE_PID) else {
        let mut command = Command::new(program);
        command.current_dir(dir);
        return command;
    };
    let mut command = Command::new("nsenter");
    command
        .arg("--target")
        .arg(pid)
        .args(["--net", "--mount", "env", "--chdir"])
        .arg(dir)
        .arg("--")
        .arg(program);
    command.env_remove(OUTSIDE_PID).env_remove(CURRENT);
    for name in PROXY_VARIABLES {
        command.envs(env::var_os(format!("QUORATE_OUTSIDE_{name}")).map(|value| (name, value)));
    }
    command
}

/// No proxy is reachable from a lab. The settings are kept under other names for [`outside`].
pub(crate) fn hide_proxies(command: &mut Command) {
    for name in PROXY_VARIABLES {
        command
            .env_remove(name)
            .envs(env::var_os(name).map(|value| (format!("QUORATE_OUTSIDE_{name}"), value)));
    }
}

/// Looks for a program on `PATH` and in the system folders.
pub fn which(program: &str) -> Option<PathBuf> {
    let path = env::var_os("PATH").unwrap_or_default();
    env::split_paths(&path)
        .chain(env::split_paths(SYSTEM_PATH))
        .map(|dir| dir.join(program))
        .find(|p| p.is_file())
}

/// Polls until `check` yields a value. An error from it ends the wait.
pub fn wait_for<T>(
    what: impl Display,
    seconds: u64,
    mut check: impl FnMut() -> Result<Option<T>>,
) -> Result<T> {
    let deadline = Instant::now() + Duration::from_secs(seconds);
    let mut pause = Duration::from_millis(2);
    loop {
        if let Some(value) = check()? {
            return Ok(value);
        }
        ensure!(Instant::now() < deadline, "waited {seconds} s for {what}");
        thread::sleep(pause);
        pause = (pause * 2).min(Duration::from_millis(200));
    }
}

/// Repeats `attempt` until it succeeds. On a timeout, reports its last error.
pub fn retry<T>(what: impl Display, seconds: u64, mut attempt: impl FnMut() -> Result<T>) -> Result<T> {
    let mut last = None;
    let outcome = wait_for(what, seconds, || Ok(attempt().map_err(|error| last = Some(error)).ok()));
    outcome.map_err(|timeout| match last {
        Some(error) => error.context(timeout),
        None => timeout,
    })
}

/// Prints the step that is starting.
pub fn progress(step: impl Display) {
    eprintln!("==> {step}");
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failure_names_the_command_and_quotes_it() {
        let error =
            Command::new("sh").args(["-c", "cat >&2; exit 3"]).feed("no luck").unwrap_err().to_string();
        assert_eq!(error, "`sh -c 'cat >&2; exit 3'` failed (exit status: 3): no luck");
    }

    #[test]
    fn a_timeout_keeps_the_last_error() {
        let error = retry::<()>("rain", 0, || bail!("sunny")).unwrap_err();
        assert_eq!(format!("{error:#}"), "waited 0 s for rain: sunny");
    }
}
