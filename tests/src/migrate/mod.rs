//! Clusters to migrate, and a wrapper that runs `quorate-migrate`.

mod operators;
mod recorder;
mod source;
mod statefulsets;
mod tool;

pub use recorder::Recorder;
pub use source::Source;
pub use tool::{Output, Tool};
