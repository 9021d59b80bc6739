//! Cron expressions, in UTC.

use chrono::DateTime;
use croner::Cron;
use croner::parser::{CronParser, Year};
use k8s_openapi::jiff::Timestamp;

pub struct Schedule {
    cron: Cron,
    /// The latest time that has come.
    pub last: Timestamp,
    pub next: Timestamp,
}

impl Schedule {
    pub fn parse(text: &str, now: Timestamp) -> Result<Self, String> {
        // A CronJob takes `0/15` too.
        let parser = CronParser::builder().year(Year::Disallowed).sloppy_ranges(true).build();
        let cron =
            parser.parse(text.trim()).map_err(|error| error.to_string().trim_end_matches('.').to_owned())?;
        let never = || "no date matches it".to_owned();
        let next = following(&cron, now).ok_or_else(never)?;
        let last = DateTime::from_timestamp(now.as_second(), 0)
            .and_then(|now| cron.find_previous_occurrence(&now, true).ok());
        let last = last.and_then(|last| Timestamp::from_second(last.timestamp()).ok()).ok_or_else(never)?;
        Ok(Self { cron, last, next })
    }

    pub fn after(&self, time: Timestamp) -> Timestamp {
        following(&self.cron, time).unwrap_or(Timestamp::MAX)
    }
}

fn following(cron: &Cron, time: Timestamp) -> Option<Timestamp> {
    let next = cron.find_next_occurrence(&DateTime::from_timestamp(time.as_second(), 0)?, false).ok()?;
    Timestamp::from_second(next.timestamp()).ok()
}
