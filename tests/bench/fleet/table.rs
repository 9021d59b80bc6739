//! The fleet benchmarks' figures and their targets.

use crate::report::{print_table, with_verdict};

#[derive(Default)]
pub struct Table {
    rows: Vec<[String; 3]>,
    has_missed: bool,
}

impl Table {
    /// Also prints the figure at once, because a run is long.
    pub fn add(&mut self, name: &str, value: f64, unit: &str, limit: Option<f64>) {
        let is_met = limit.is_none_or(|limit| value <= limit);
        let target = limit.map(|limit| with_verdict(format!("{limit:.1} {unit}"), is_met));
        let row = [name.into(), format!("{value:.1} {unit}"), target.unwrap_or_default()];
        eprintln!("{}", row.join(" | "));
        self.rows.push(row);
        self.has_missed |= !is_met;
    }

    /// Adds the number of `unwanted` items, whose target is zero.
    pub fn count(&mut self, name: &str, unwanted: &[String]) {
        unwanted.iter().take(10).for_each(|example| eprintln!("  {example}"));
        self.add(name, unwanted.len() as f64, "", Some(0.0));
    }

    /// Prints the table, and returns whether every target was met.
    pub fn report(self, title: &str) -> bool {
        print_table(&[title, "Measured", "Target"], self.rows);
        !self.has_missed
    }
}
