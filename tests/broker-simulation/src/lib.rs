//! Runs the real broker planners against a model of Kubernetes and Redpanda. `docs/simulation.md` describes it.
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
mod person;
#[path = "../../simulation/src/rng.rs"]
mod rng;
mod sabotage;
mod schedule;

pub use check::{Ending, Promise, Violation};
pub use faults::Fault;
pub use sabotage::Safeguard;
pub use schedule::{Outcome, Simulator};
