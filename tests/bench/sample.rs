//! Runs of the agent as a program, for the parts that time it.

use std::process::{Command, Stdio};
use std::{fs, thread, time::Duration};

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use tokio::task::block_in_place;

/// The time in seconds and, for a program, its peak resident memory in MiB.
pub type Sample = (f64, Option<f64>);

pub fn on_claim() -> Value {
    json!({"pvc": {"claimName": "backups"}})
}

/// Runs a program, and returns the kernel's high-water mark for it as of its last 5 ms, in MiB.
pub fn peak_of(command: &mut Command) -> Result<f64> {
    let child = command.stdout(Stdio::null()).stderr(Stdio::piped()).spawn()?;
    let status = format!("/proc/{}/status", child.id());
    let read = move || -> Option<f64> {
        let status = fs::read_to_string(&status).ok()?;
        status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.strip_suffix("kB"))?.trim().parse().ok()
    };
    let watcher = thread::spawn(move || {
        std::iter::from_fn(read).inspect(|_| thread::sleep(Duration::from_millis(5))).last()
    });
    let output = block_in_place(|| child.wait_with_output())?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    Ok(watcher.join().ok().flatten().unwrap_or(f64::NAN) / 1024.0)
}

pub fn median(samples: &[Sample]) -> f64 {
    let mut times: Vec<_> = samples.iter().map(|(time, _)| *time).collect();
    times.sort_by(f64::total_cmp);
    times.get(times.len() / 2).copied().unwrap_or(f64::NAN)
}

pub fn highest_peak(samples: &[Sample]) -> Option<f64> {
    samples.iter().filter_map(|(_, peak)| *peak).reduce(f64::max)
}
