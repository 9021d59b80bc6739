//! Runs the steps of a plan. All choices were made by the planner.

mod backoff;
mod etcd;
mod journal;
mod objects;
mod redpanda;
mod step;
mod verify;

pub use journal::save;
pub use step::execute;
pub use verify::PodsReplaced;
