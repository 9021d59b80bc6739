//! Adopts running etcd and Redpanda clusters in place.
//!
//! A command runs through these modules in order. `run` is the driver that calls them.
//!
//! 1. `observe` reads the Kubernetes objects and probes the members.
//! 2. [`facts`] works out how the cluster is set up, with no I/O.
//! 3. [`plan`] turns the facts into steps or refusals, with no I/O.
//! 4. `execute` runs the steps.
//! 5. `output` prints the result.
//!
//! Steps are plain data, defined in [`model`]. They are saved in a journal before the first one runs, so an
//! interrupted migration can resume even after its StatefulSet is gone.

mod cli;
mod client;
mod execute;
pub mod facts;
pub mod model;
mod observe;
mod output;
pub mod plan;
mod run;
mod watch;

pub use cli::main;
