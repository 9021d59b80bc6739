//! Sources to migrate, and the tool that does it.

mod operators;
mod recorder;
mod source;
mod statefulsets;
mod tool;

pub use recorder::Recorder;
pub use source::Source;
pub use tool::{Ran, Tool};
