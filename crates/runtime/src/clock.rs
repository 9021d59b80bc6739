use k8s_openapi::jiff::Timestamp;
use tokio::time::Instant;

/// The time, as a driver reads it. The simulations have a clock of their own.
pub trait Clock {
    /// For times that are stored in objects.
    fn now(&self) -> Timestamp;

    /// For times that stay in this process.
    fn instant(&self) -> Instant;
}

#[derive(Clone, Copy)]
pub struct SystemClock;

impl Clock for SystemClock {
    fn now(&self) -> Timestamp {
        Timestamp::now()
    }

    fn instant(&self) -> Instant {
        Instant::now()
    }
}
