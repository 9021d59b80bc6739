//! Runs the real planners against a model of Kubernetes and etcd. `docs/simulation.md` describes it.
//!
//! A seed decides everything, so any schedule can be replayed.

/// Adds a line to the trace, which is formatted only if there is one.
macro_rules! note {
    ($sim:expr, $($line:tt)*) => {
        if $sim.trace.is_some() {
            let line = format!("{:>4}s {}", $sim.now, format_args!($($line)*));
            $sim.trace.iter_mut().for_each(|trace| trace.push(line.clone()));
        }
    };
}

mod check;
mod describe;
mod drivers;
mod faults;
mod model;
mod rng;
mod sabotage;
mod schedule;

use std::{num::NonZero, ops::Range, panic::resume_unwind, thread};

pub use check::{Ending, Promise, Violation};
pub use sabotage::Safeguard;
pub use schedule::{Outcome, Simulator};

/// Runs a schedule for each seed, on every core.
pub fn run_all(seeds: Range<u64>, without: Option<Safeguard>) -> Vec<Outcome> {
    let cores = thread::available_parallelism().map_or(1, NonZero::get);
    let share = |core| {
        let simulator = Simulator::new(without);
        seeds.clone().skip(core).step_by(cores).map(|seed| simulator.run(seed)).collect::<Vec<_>>()
    };
    let mut outcomes: Vec<_> = thread::scope(|scope| {
        let threads: Vec<_> = (0..cores).map(|core| scope.spawn(move || share(core))).collect();
        threads.into_iter().flat_map(|thread| thread.join().unwrap_or_else(|e| resume_unwind(e))).collect()
    });
    outcomes.sort_by_key(|outcome| outcome.seed);
    outcomes
}
