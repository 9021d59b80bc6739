//! Which snapshots `spec.backup.retention` keeps.

use k8s_openapi::jiff::Timestamp;
use quorate_core::snapshot::Retention;

const HOUR: i64 = 3600;
const DAY: i64 = 24 * HOUR;
/// 1 January 1970 was a Thursday.
const SINCE_MONDAY: i64 = 3 * DAY;

/// For each of `times`, which are newest first: whether the hourly, daily or weekly tier keeps it.
pub fn in_tiers(retention: &Retention, times: &[Timestamp]) -> Vec<bool> {
    let mut kept = vec![false; times.len()];
    for (count, length) in [(retention.hourly, HOUR), (retention.daily, DAY), (retention.weekly, 7 * DAY)] {
        let period = |index: usize| (times[index].as_second() + SINCE_MONDAY).div_euclid(length);
        let last_of_each =
            (0..times.len()).filter(|index| *index == 0 || period(*index) != period(index - 1));
        last_of_each.take(count.unwrap_or(0) as usize).for_each(|index| kept[index] = true);
    }
    kept
}
