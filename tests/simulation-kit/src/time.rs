use std::{sync::LazyLock, time::Duration};

use k8s_openapi::jiff::Timestamp;
use tokio::time::Instant;

static ORIGIN: LazyLock<Instant> = LazyLock::new(Instant::now);

pub fn timestamp(second: i64) -> Timestamp {
    Timestamp::from_second(second).unwrap_or_default()
}

pub fn instant(second: i64) -> Instant {
    *ORIGIN + Duration::from_secs(second.unsigned_abs())
}
