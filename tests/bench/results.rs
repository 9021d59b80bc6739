//! Timings over repeated runs, beside the floor and their targets.

use std::time::Duration;

use anyhow::Result;
use tokio::time::Instant;

use crate::report::{print_table, with_verdict};

#[derive(Clone, Copy)]
pub struct Measurement {
    name: &'static str,
    /// No run may take longer.
    seconds: Option<u64>,
    /// The limit for the median, divided by the floor's.
    times_floor: Option<f64>,
}

impl Measurement {
    pub const fn of(name: &'static str) -> Self {
        Self { name, seconds: None, times_floor: None }
    }

    pub const fn within(self, seconds: u64) -> Self {
        Self { seconds: Some(seconds), ..self }
    }

    pub const fn times_floor(self, ratio: f64) -> Self {
        Self { times_floor: Some(ratio), ..self }
    }
}

#[derive(Clone, Copy, Debug)]
pub enum By {
    Quorate,
    Script,
}

/// For each measurement, the samples by Quorate and by the script.
#[derive(Default)]
pub struct Results(Vec<(Measurement, [Vec<f64>; 2])>);

impl Results {
    pub fn add(&mut self, measurement: Measurement, by: By, sample: Duration) {
        eprintln!("{}, by {by:?}: {:.2} s", measurement.name, sample.as_secs_f64());
        let at = self.0.iter().position(|(known, _)| known.name == measurement.name).unwrap_or_else(|| {
            self.0.push((measurement, Default::default()));
            self.0.len() - 1
        });
        let samples = &mut self.0[at].1[by as usize];
        samples.push(sample.as_secs_f64());
        samples.sort_by(f64::total_cmp);
    }

    pub async fn time(
        &mut self,
        measurement: Measurement,
        by: By,
        work: impl Future<Output = Result<()>>,
    ) -> Result<()> {
        let start = Instant::now();
        work.await.map(|()| self.add(measurement, by, start.elapsed()))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Prints a table, and returns whether every target was met.
    pub fn report(&self) -> bool {
        let (mut rows, mut all_met) = (Vec::new(), true);
        let median = |sorted: &[f64]| sorted.get(sorted.len() / 2).copied();
        for (Measurement { name, seconds, times_floor }, [ours, floor]) in &self.0 {
            let ratio = median(ours).zip(median(floor)).map(|(ours, floor)| ours / floor);
            let targets = [
                times_floor.map(|limit| (format!("{limit} times"), ratio.is_some_and(|it| it <= limit))),
                seconds.map(|limit| (format!("{limit} s"), ours.iter().all(|it| *it <= limit as f64))),
            ];
            all_met &= targets.iter().flatten().all(|(_, is_met)| *is_met);
            let targets: Vec<_> =
                targets.into_iter().flatten().map(|(it, met)| with_verdict(it, met)).collect();
            let times = [median(ours), ours.last().copied(), median(floor), floor.last().copied()];
            let mut row = vec![(*name).to_owned()];
            row.extend(times.map(|it| it.map(|it| format!("{it:.2} s")).unwrap_or_default()));
            row.extend([ratio.map(|it| format!("{it:.2}")).unwrap_or_default(), targets.join("; ")]);
            rows.push(row);
        }
        print_table(&["Measurement", "Median", "Worst", "Floor", "Its worst", "Ratio", "Target"], rows);
        all_met
    }
}
