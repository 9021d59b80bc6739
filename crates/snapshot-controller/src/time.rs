//! Time arithmetic that cannot overflow.

use std::time::Duration;

use k8s_openapi::jiff::Timestamp;

/// The time left, if `time` has yet to come.
pub fn until(time: Timestamp, now: Timestamp) -> Option<Duration> {
    (time > now).then(|| time.duration_since(now).unsigned_abs())
}

pub fn after(time: Timestamp, pause: Duration) -> Timestamp {
    time.checked_add(pause).unwrap_or(Timestamp::MAX)
}

/// In whole milliseconds, as times are in the names of files.
pub fn now() -> Timestamp {
    Timestamp::from_millisecond(Timestamp::now().as_millisecond()).unwrap_or_default()
}
