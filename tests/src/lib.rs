//! What the end-to-end tests and the benchmarks share. All of it runs inside a lab.

pub mod brokers;
mod cluster;
mod controllers;
mod disks;
mod impatient;
pub mod migrate;
mod namespace;
mod process;
mod recovery;
pub mod s3;
mod timeline;
pub mod tls;
mod writer;

use std::{
    sync::atomic::{AtomicBool, Ordering},
    time::Duration,
};

use anyhow::{Context, Result};
pub use cluster::{Cluster, address, etcd_at};
pub use controllers::{Controller, http_get};
pub use impatient::ImpatientClient;
pub use namespace::Namespace;
pub use process::Process;
pub use timeline::Timeline;
use tokio::time::{Instant, sleep};
pub use writer::{Writer, Written};

/// Generous, because tests share two cores. How fast things are is for the benchmarks to say.
const PATIENCE: Duration = Duration::from_secs(180);

static MEASURING: AtomicBool = AtomicBool::new(false);

/// For benchmarks: poll and write often enough to time things, and print no diagnostics.
pub fn start_measuring() {
    MEASURING.store(true, Ordering::Relaxed);
}

fn is_measuring() -> bool {
    MEASURING.load(Ordering::Relaxed)
}

/// Tests that run side by side would otherwise spend the cores on polling.
fn pace() -> Duration {
    Duration::from_millis(if is_measuring() { 25 } else { 400 })
}

/// Repeats `attempt` until it succeeds, and reports its last error if it never does.
pub async fn eventually<T>(what: &str, attempt: impl AsyncFnMut() -> Result<T>) -> Result<T> {
    within(PATIENCE, what, attempt).await
}

/// [`eventually`] for what is meant to take minutes.
pub async fn within<T>(
    patience: Duration,
    what: &str,
    mut attempt: impl AsyncFnMut() -> Result<T>,
) -> Result<T> {
    let deadline = Instant::now() + patience;
    loop {
        match attempt().await {
            Err(_) if Instant::now() < deadline => sleep(pace()).await,
            outcome => return outcome.with_context(|| format!("waited in vain for {what}")),
        }
    }
}
