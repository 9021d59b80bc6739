//! Parses `--to`: a revision, a time, or a duration ago.

use anyhow::{Context, Result, ensure};
use k8s_openapi::jiff::{SignedDuration, Span, SpanRelativeTo, Timestamp, civil};
use quorate_core::snapshot::BackupTarget;

use crate::text;

/// The API server gives its time in whole seconds, and with a delay.
const CLOCK_TOLERANCE: SignedDuration = SignedDuration::from_secs(5);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Point {
    Revision(i64),
    Time(Timestamp),
    Ago(SignedDuration),
}

impl Point {
    pub fn parse(text: &str) -> Result<Self, &'static str> {
        let text = text.trim();
        if !text.is_empty() && text.bytes().all(|it| it.is_ascii_digit()) {
            let revision = text.parse().ok().filter(|it| *it > 0);
            return revision.map(Self::Revision).ok_or("a revision is a 64-bit number from 1 up");
        }
        // `date` and most logs put a space before the zone.
        let joined = text.replace(" UTC", "Z").replace(" Z", "Z").replace(" +", "+").replace(" -", "-");
        if let Ok(time) = joined.parse() {
            return Ok(Self::Time(time));
        }
        // jiff would read 15:04:05 as a duration.
        if text.contains(':') || text.parse::<civil::Date>().is_ok() {
            return Err("a time needs a date, a time of day and a zone, as in 2027-01-02T15:04:05Z or \
                        \"2027-01-02 16:04:05 +01:00\"");
        }
        let span = text.parse::<Span>().ok().filter(|_| !text.starts_with('+'));
        let ago = span.and_then(|span| span.abs().to_duration(SpanRelativeTo::days_are_24_hours()).ok());
        ago.map(Self::Ago)
            .ok_or("expected a revision, a time such as 2027-01-02T15:04:05Z, or a duration ago such as 10m")
    }

    pub fn target(self, now: Timestamp) -> Result<BackupTarget> {
        let mut target = BackupTarget::default();
        match self {
            Self::Revision(revision) => target.revision = Some(revision),
            Self::Ago(ago) => target.time = Some(now.checked_sub(ago).ok().context("--to is too long ago")?),
            Self::Time(time) => {
                let is_past = time.duration_since(now) <= CLOCK_TOLERANCE;
                ensure!(is_past, "{time} is in the future; the time now is {}", text::time(now));
                target.time = Some(time);
            }
        }
        Ok(target)
    }

    /// With no point, the target is the backup's latest.
    pub fn target_or_latest(point: Option<Self>, now: Timestamp) -> Result<BackupTarget> {
        point.map_or(Ok(BackupTarget::default()), |point| point.target(now))
    }
}
