//! Whether the time of an operation grows faster than the database.

use anyhow::Result;
use quorate_tests::large::{self, OPERATIONS};

use crate::report::{print_table, with_verdict};

const SMALL: i64 = 1_000_000_000;
const TIMES: u8 = 4;

pub async fn measure() -> Result<bool> {
    let (small, large) = (large::run(SMALL).await?, large::run(SMALL * i64::from(TIMES)).await?);
    let mut all_met = true;
    let rows = OPERATIONS.iter().zip(small.iter().zip(large)).map(|(name, (small, large))| {
        let ratio = large.div_duration_f64(*small);
        all_met &= ratio <= TIMES.into();
        let [small, large] = [*small, large].map(|it| format!("{:.0} s", it.as_secs_f64()));
        [(*name).into(), small, large, format!("{ratio:.1}"), with_verdict(TIMES, ratio <= TIMES.into())]
    });
    print_table(&["Operation", "1 GB", "4 GB", "Ratio", "Target"], rows);
    Ok(all_met)
}
