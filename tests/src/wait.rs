//! Polling until something holds.

use std::{
    sync::atomic::{AtomicBool, Ordering},
    time::Duration,
};

use anyhow::{Context, Result};
use tokio::time::{Instant, sleep};

/// Generous, because tests share two cores. The benchmarks check speed.
const TIMEOUT: Duration = Duration::from_secs(180);

static MEASURING: AtomicBool = AtomicBool::new(false);

/// For benchmarks: poll and write often enough to time things, and print no diagnostics.
pub fn start_measuring() {
    MEASURING.store(true, Ordering::Relaxed);
}

pub(crate) fn is_measuring() -> bool {
    MEASURING.load(Ordering::Relaxed)
}

/// Parallel tests poll slowly, to leave CPU for the lab.
pub(crate) fn poll_interval() -> Duration {
    Duration::from_millis(if is_measuring() { 25 } else { 400 })
}

/// Repeats `attempt` until it succeeds, and reports its last error if it never does.
pub async fn eventually<T>(what: &str, attempt: impl AsyncFnMut() -> Result<T>) -> Result<T> {
    within(TIMEOUT, what, attempt).await
}

/// [`eventually`] for what is meant to take minutes.
pub async fn within<T>(
    timeout: Duration,
    what: &str,
    mut attempt: impl AsyncFnMut() -> Result<T>,
) -> Result<T> {
    let deadline = Instant::now() + timeout;
    loop {
        match attempt().await {
            Err(_) if Instant::now() < deadline => sleep(poll_interval()).await,
            outcome => return outcome.with_context(|| format!("timed out waiting for {what}")),
        }
    }
}
