//! Waiting between attempts, with backoff and a deadline.

use std::time::Duration;

use anyhow::Result;
use tokio::time::{Instant, sleep};

pub struct Backoff {
    until: Instant,
    pause: Duration,
}

impl Backoff {
    pub fn new(limit: Duration) -> Self {
        Self { until: Instant::now() + limit, pause: Duration::from_millis(50) }
    }

    /// Sleeps before the next attempt. After the deadline, it fails with `cause` instead.
    pub async fn wait(&mut self, cause: anyhow::Error) -> Result<()> {
        if Instant::now() >= self.until {
            return Err(cause.context("gave up waiting"));
        }
        sleep(self.pause).await;
        self.pause = self.pause.mul_f32(1.2).min(Duration::from_secs(1));
        Ok(())
    }
}
