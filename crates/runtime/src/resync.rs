//! When an object gets a pass although nothing has changed.

use std::time::Duration;

use tokio::time::Instant;

pub const PERIOD: Duration = Duration::from_secs(60);
/// In a fleet, passes that find nothing to do are a large part of the idle cost.
pub const SETTLED_PERIOD: Duration = Duration::from_secs(300);

/// A random offset for one object's resyncs, so that a fleet's are spread evenly.
pub struct Jitter {
    start: Instant,
    offset_millis: u64,
}

impl Default for Jitter {
    fn default() -> Self {
        Self { start: Instant::now(), offset_millis: fastrand::u64(..) }
    }
}

impl Jitter {
    pub fn next_in(&self, period: Duration) -> Duration {
        let into = (self.start.elapsed().as_millis() + u128::from(self.offset_millis)) % period.as_millis();
        period - Duration::from_millis(into as u64)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn resyncs_are_spread_and_a_minute_apart() {
        let seconds: BTreeSet<_> = (0..1000).map(|_| Jitter::default().next_in(PERIOD).as_secs()).collect();
        assert!(seconds.len() > 50);
        let jitter = Jitter::default();
        tokio::time::sleep(jitter.next_in(PERIOD)).await;
        assert_eq!(jitter.next_in(PERIOD), PERIOD);
    }
}
