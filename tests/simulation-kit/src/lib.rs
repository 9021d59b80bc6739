//! What the simulations share. `docs/simulation.md` describes them.
//!
//! Time is in whole seconds, and a seed decides everything, so any schedule can be replayed.

mod caches;
mod client;
mod rng;
mod runner;
mod server;
mod time;
mod worker;

pub use caches::Caches;
pub use client::{Client, World, run};
pub use rng::Rng;
pub use runner::{
    Outcome, Simulator, Violation, assert_found, assert_promises_kept, assert_repeatable, main, run_all,
};
pub use server::{Rules, Server, name, uid};
pub use time::{instant, timestamp};
pub use worker::Worker;

/// Adds a line to `$sim.trace`, an `Option<Vec<String>>`. The line is formatted only if there is a trace.
#[macro_export]
macro_rules! note {
    ($sim:expr, $($line:tt)*) => {
        if $sim.trace.is_some() {
            let line = format!("{:>4}s {}", $sim.now, format_args!($($line)*));
            $sim.trace.get_or_insert_default().push(line);
        }
    };
}
