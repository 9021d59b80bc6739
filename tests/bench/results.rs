//! Timings over repeated runs, and their targets.

use std::time::Duration;

use crate::report::{print_table, with_verdict};

/// One quantity, over every run.
struct Series {
    name: &'static str,
    /// No run may take longer.
    limit: Option<Duration>,
    samples: Vec<Duration>,
}

#[derive(Default)]
pub struct Results {
    series: Vec<Series>,
    /// A name, a ratio of two medians, and its limit.
    ratios: Vec<(&'static str, f64, f64)>,
}

impl Results {
    pub fn add(&mut self, name: &'static str, limit_seconds: Option<u64>, sample: Duration) {
        eprintln!("{name}: {:.2} s", sample.as_secs_f64());
        match self.series.iter_mut().find(|series| series.name == name) {
            Some(series) => series.samples.push(sample),
            None => self.series.push(Series {
                name,
                limit: limit_seconds.map(Duration::from_secs),
                samples: vec![sample],
            }),
        }
    }

    pub fn add_ratio(&mut self, name: &'static str, [over, under]: [&str; 2], limit: f64) {
        self.ratios.push((name, self.median(over) / self.median(under), limit));
    }

    pub fn is_empty(&self) -> bool {
        self.series.is_empty()
    }

    fn median(&self, name: &str) -> f64 {
        let mut samples = self
            .series
            .iter()
            .find(|series| series.name == name)
            .map(|s| s.samples.clone())
            .unwrap_or_default();
        samples.sort();
        samples.get(samples.len() / 2).map_or(f64::NAN, Duration::as_secs_f64)
    }

    /// Prints a table, and returns whether every target was met.
    pub fn report(&self) -> bool {
        let (mut rows, mut all_met) = (Vec::new(), true);
        let mut target = |figure: String, is_met: bool| {
            all_met &= is_met;
            with_verdict(figure, is_met)
        };
        for Series { name, limit, samples } in &self.series {
            let worst = samples.iter().max().copied().unwrap_or_default();
            let target = limit.map(|limit| target(format!("{} s", limit.as_secs()), worst <= limit));
            let [median, worst] = [self.median(name), worst.as_secs_f64()].map(|it| format!("{it:.2} s"));
            rows.push([(*name).into(), median, worst, target.unwrap_or_default()]);
        }
        for &(name, ratio, limit) in &self.ratios {
            rows.push([
                name.into(),
                format!("{ratio:.2}"),
                String::new(),
                target(limit.to_string(), ratio <= limit),
            ]);
        }
        print_table(&["Measurement", "Median", "Worst", "Target"], rows);
        all_met
    }
}
